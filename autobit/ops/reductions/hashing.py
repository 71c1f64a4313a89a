"""A hash of the values of a tensor."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.shapes import Dims, reduced_shape
from autobit.ops.copies.padding import pad
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.reductions.sums import reduced_dims

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["hash_tensor"]


@numpy_keywords
def hash_tensor(
    input: Tensor, dim: Dims | None = None, *, keepdim: bool = False, mode: int = 0, out: Out = None
) -> Tensor:
    """The xor of the elements' bits in int64 or float64, over some dimensions or all, as uint64."""
    op = "hash_tensor"
    layout, dims = layout_of(op, input), reduced_dims(op, input, dim)
    if mode != 0:
        raise RuntimeError(f"{op}: mode is {mode}; pass 0, the only one")
    if layout.kind == "c":
        raise NotImplementedError(f"{op}: got {input._dtype}; hash its view_as_real")
    wide = input.detach().to(dtypes.float64 if layout.kind == "f" else dtypes.int64)
    shape, count = (
        reduced_shape(layout.shape, dims, keepdim),
        math.prod(layout.shape[d] for d in dims),
    )
    rows = wide.movedim(dims, tuple(range(len(dims)))).reshape(count, math.prod(shape))
    rows = pad(rows, (0, 0, 0, 2 ** count.bit_length() - count)).view(dtypes.int64)
    while len(rows) > 1:
        first, second = rows.chunk(2)
        rows = first ^ second
    return deliver(op, rows.reshape(shape).to(dtypes.uint64), out)


class Methods:
    hash_tensor = hash_tensor
