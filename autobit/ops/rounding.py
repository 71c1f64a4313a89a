"""Magnitudes, signs, rounding and remainders."""

__all__: list[str] = []


class Methods:
    pass
