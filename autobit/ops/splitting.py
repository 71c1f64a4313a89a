"""One tensor split into several views."""

__all__: list[str] = []


class Methods:
    pass
