"""Tensors as HTML, for notebooks."""
