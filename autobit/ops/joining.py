"""Several tensors joined into one."""

__all__: list[str] = []


class Methods:
    pass
