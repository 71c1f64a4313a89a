"""Vendor libraries that autobit does not use. Their switches can be set, and have no effect."""

from autobit.compat.backends import cuda, cudnn, mkl, mkldnn, mps, openmp

__all__ = ["cuda", "cudnn", "mkl", "mkldnn", "mps", "openmp"]
