"""Vendor libraries that autobit does not use. Their switches can be set, and have no effect."""

from autobit.compat.backends import cuda, cudnn

__all__ = ["cuda", "cudnn"]
