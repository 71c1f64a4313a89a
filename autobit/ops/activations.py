"""Activation functions."""

__all__: list[str] = []


class Methods:
    pass
