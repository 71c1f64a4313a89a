"""Running sums and products."""

__all__: list[str] = []


class Methods:
    pass
