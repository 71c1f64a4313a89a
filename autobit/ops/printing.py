"""A tensor as text."""

__all__: list[str] = []


class Methods:
    pass
