"""Gathers and scatters along one dimension, and through masks."""

__all__: list[str] = []


class Methods:
    pass
