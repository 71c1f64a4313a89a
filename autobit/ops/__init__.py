"""The ops, a folder a family.

Each file lists its public functions in `__all__`, and binds its methods in a class `Methods`,
from which `Tensor` inherits.
"""
