"""The dtypes that no tensor can have, where pickles from release 0.1.0 look for them."""

from autobit.core.absent_dtypes import bfloat16, chalf, complex32

__all__ = ["bfloat16", "chalf", "complex32"]
