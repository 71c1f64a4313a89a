"""Matrix products."""

__all__: list[str] = []


class Methods:
    pass
