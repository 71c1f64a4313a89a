"""Sorting."""

__all__: list[str] = []


class Methods:
    pass
