"""Dropout."""

from __future__ import annotations

import numpy as np

from autobit.core import dtypes
from autobit.core.base import array_of
from autobit.ops.pointwise import ANY, Pointwise
from autobit.ops.random import rand
from autobit.ops.writes import InPlace, compute
from autobit.tape.nodes import next_turn
from autobit.tensor import Tensor

__all__ = ["dropout"]

DROPOUT: Pointwise = Pointwise(
    "dropout",
    lambda x, keep, scale: np.where(keep != 0, x * scale.real, 0),
    ANY,
    lambda grad, keep, scale: DROPOUT(grad, keep, scale),
    None,
    None,
)


def check_probability(op: str, p: float) -> None:
    if not 0 <= p <= 1:
        raise ValueError(f"{op}: the dropout probability is {p}; pass one between 0 and 1")


def dropout(input: Tensor, p: float = 0.5, training: bool = True, inplace: bool = False) -> Tensor:
    """Zero each element with probability `p`, and scale the others by `1 / (1 - p)`.

    The two parts of a complex value are kept or dropped together.
    """
    shape = array_of("dropout", input).shape
    check_probability("dropout", p)
    if not (training and p):
        return input
    if not dtypes.is_inexact(input._dtype):
        raise RuntimeError(f"dropout: cannot scale {input._dtype}; convert it with .float()")
    keep = rand(shape, dtype=dtypes.float32) >= float(p)
    out = InPlace("dropout", input, next_turn()) if inplace else None
    return compute(DROPOUT, out, input, keep, 1 / (1 - float(p)) if p < 1 else 0.0)
