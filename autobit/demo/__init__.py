"""A first example: `classifier.py` is the part to copy."""
