"""Copies that repeat, flip, roll or mask elements."""

__all__: list[str] = []


class Methods:
    pass
