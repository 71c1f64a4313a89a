"""A first example: `classifier.py` is the part to copy."""

__capture__ = "user"  # see Note [What a package reads]
