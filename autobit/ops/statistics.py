"""Means, variances and norms."""

__all__: list[str] = []


class Methods:
    pass
