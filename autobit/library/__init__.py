"""Ops that users define, from NumPy and Numba kernels."""

import typing as _typing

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

_ABSENT = "opcheck triton_op wrap_triton"


def __getattr__(name: str) -> _typing.NoReturn:
    problem = f"module {__name__!r} has no attribute {name!r}"
    if name in _ABSENT.split():
        problem += "; define ops with register_op or custom_op, and test them with testing.op_tests"
    raise AttributeError(problem)
