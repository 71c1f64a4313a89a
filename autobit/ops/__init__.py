"""The ops, one family a file.

Each family lists its public functions in `__all__`, and binds its methods in a class `Methods`,
from which `Tensor` inherits.
"""
