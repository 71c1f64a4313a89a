"""Ops that users define, from NumPy and Numba kernels."""

from autobit.library.custom import CustomOpDef, custom_op
from autobit.library.definition import UserOp, register_op
from autobit.library.dispatch_keys import fallthrough_kernel
from autobit.library.registration import (
    Library,
    define,
    get_ctx,
    impl,
    impl_abstract,
    register_autocast,
    register_autograd,
    register_fake,
    register_kernel,
    register_vmap,
)
from autobit.library.schemas import infer_schema

__all__ = [
    "CustomOpDef",
    "Library",
    "UserOp",
    "custom_op",
    "define",
    "fallthrough_kernel",
    "get_ctx",
    "impl",
    "impl_abstract",
    "infer_schema",
    "register_autocast",
    "register_autograd",
    "register_fake",
    "register_kernel",
    "register_op",
    "register_vmap",
]
