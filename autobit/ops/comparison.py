"""Comparisons and tests of values."""

__all__: list[str] = []


class Methods:
    pass
