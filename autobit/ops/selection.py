"""Ops that pick one of their operands, element by element."""

__all__: list[str] = []


class Methods:
    pass
