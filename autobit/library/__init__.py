"""Ops that users define, from NumPy and Numba kernels."""

import typing as _typing

from autobit.library.custom import CustomOpDef, custom_op, register_autograd, register_fake
from autobit.library.definition import UserOp, register_op

__all__ = [
    "CustomOpDef",
    "UserOp",
    "custom_op",
    "register_autograd",
    "register_fake",
    "register_op",
]

_ABSENT = "Library define get_ctx impl opcheck register_kernel register_vmap triton_op"


def __getattr__(name: str) -> _typing.NoReturn:
    problem = f"module {__name__!r} has no attribute {name!r}"
    if name in _ABSENT.split():
        problem += "; define ops with register_op or custom_op, and test them with testing.op_tests"
    raise AttributeError(problem)
