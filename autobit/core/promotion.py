"""PyTorch's type promotion.

Operands come in three ranks: tensors with dimensions, 0-dim tensors, Python numbers. A lower rank
changes the result only when it is of a higher category (bool, integer, floating, complex).
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from functools import reduce
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.dtypes import BOOL, COMPLEX, FLOATING, INTEGER, dtype
from autobit.core.layout import Layout

NUMBER_TYPES = (bool, int, float, complex, np.bool_, np.number)
WIDE_UNSIGNED = dtypes.uint16, dtypes.uint32, dtypes.uint64


def promote_types(type1: dtype, type2: dtype) -> dtype:
    """The dtype in which tensors of these two dtypes meet."""
    low, high = sorted((type1, type2), key=lambda d: d._category)
    if low is high:
        return high
    if not high.is_floating_point and (low in WIDE_UNSIGNED or high in WIDE_UNSIGNED):
        raise RuntimeError(
            f"promotion of {type1} with {type2} is not supported: uint16, uint32 and uint64 meet "
            "only floats and themselves; convert one operand with .to(dtype)"
        )
    if low._category < FLOATING <= high._category:
        return high
    if low._is_narrow and high._is_narrow:
        return dtypes.float32
    return dtypes.FROM_NUMPY[np.promote_types(low._numpy, high._numpy)]


def can_cast(from_: dtype, to: dtype) -> bool:
    """Whether a result of one dtype may be written to a tensor of the other."""
    return from_._category <= to._category


def category_of_number(op: str, number: object) -> int:
    if isinstance(number, (bool, np.bool_)):
        return BOOL
    if isinstance(number, (int, np.integer)):
        return INTEGER
    if isinstance(number, (float, np.floating)):
        return FLOATING
    if isinstance(number, (complex, np.complexfloating)):
        return COMPLEX
    raise TypeError(
        f"{op}: expected a tensor or a number, got {type(number).__name__}; "
        "convert it with autobit.as_tensor"
    )


def common_dtype(op: str, operands: Iterable[object]) -> dtype:
    """The dtype in which these tensors, or their layouts, and numbers meet."""
    ranks: tuple[list[dtype], ...] = ([], [], [])
    for operand in operands:
        if isinstance(operand, TensorBase):
            ranks[operand._layout.ndim == 0].append(operand._dtype)
        elif type(operand) is Layout:
            ranks[operand.ndim == 0].append(dtypes.FROM_NUMPY[operand.dtype])
        else:
            ranks[2].append(dtypes.default_of(category_of_number(op, operand)))
    return reduce(_lift, [reduce(promote_types, rank) for rank in ranks if rank])


def meet_in_uint64(op: str, values: Sequence[Any]) -> bool:
    """Whether these layouts and integers must. A Python int outside uint64 is refused later."""
    if not any(type(x) is Layout and x.dtype == np.uint64 for x in values):
        return False
    for x in values:
        if not isinstance(x, int) and x.dtype.kind == "i":
            raise RuntimeError(
                f"{op}: no dtype holds both uint64 and {x.dtype}; convert one with .to(dtype), "
                "or pass a Python int"
            )
    return True


def _lift(strong: dtype, weak: dtype) -> dtype:
    if weak._category <= strong._category:
        return strong
    return strong.to_complex() if strong.is_floating_point else weak


def result_type(tensor1: object, tensor2: object) -> dtype:
    """The dtype of an arithmetic op on two tensors or numbers."""
    return common_dtype("result_type", (tensor1, tensor2))
