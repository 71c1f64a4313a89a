"""Random tensors."""

__all__: list[str] = []


class Methods:
    pass
