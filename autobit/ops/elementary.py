"""Powers, exponentials, logarithms and trigonometry."""

__all__: list[str] = []


class Methods:
    pass
