"""The largest and smallest elements, and where they are."""

__all__: list[str] = []


class Methods:
    pass
