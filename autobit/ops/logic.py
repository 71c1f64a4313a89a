"""Logical and bitwise ops."""

__all__: list[str] = []


class Methods:
    pass
