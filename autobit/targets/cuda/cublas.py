"""Large matrix products on cuBLAS. A transpose, conjugated or not, is a flag; a sign is a factor.

cuBLAS counts by columns, so it is asked for the transposed product.
"""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from autobit.bits import is_conjugated, is_negated
from autobit.core import gpu
from autobit.core.layout import Layout, Shape, broadcast_strides
from autobit.core.symbols import sample_of
from autobit.ir.loops import merge_dims

_AS_IT_IS, _TRANSPOSED, _ADJOINT = range(3)
# In multiply-adds. A smaller product is a kernel of ours, in the graph and with its epilogue.
LEAST_WORK = 1 << 25
_MOST = 2**31 - 1  # its sizes are ints


class Matrices(NamedTuple):
    """In elements."""

    flag: int
    pitch: int
    step: int  # from one of the batch to the next


def takes(a: Layout, b: Layout) -> bool:
    rows, columns = (
        math.prod(map(sample_of, x)) for x in (a.shape[:-1], b.shape[:-2] + b.shape[-1:])
    )
    work = max(rows * sample_of(b.shape[-1]), columns * sample_of(a.shape[-2])) * sample_of(
        a.shape[-1]
    )
    return a.kind in "fc" and work >= LEAST_WORK and max(map(sample_of, (a.size, b.size))) <= _MOST


def broadcast(layout: Layout, shape: Shape) -> Layout:
    return layout.replace(shape=shape, strides=broadcast_strides(layout, shape))


def matrices_of(x: Layout, batch: Shape) -> Matrices | None:
    """How cuBLAS reads this operand, if it can."""
    (rows, columns), size = x.shape[-2:], x.itemsize
    *outer, by_row, by_column = broadcast(x, (*batch, rows, columns)).strides
    counts, steps = merge_dims(batch, [tuple(outer)], None)
    if len(counts) > 1 or any(n % size for n in (*steps, by_row, by_column)):
        return None
    conjugates = is_conjugated(x.bits)
    for flag, along, across, width, height in [
        (_AS_IT_IS, by_column, by_row, columns, rows),
        (_ADJOINT if conjugates else _TRANSPOSED, by_row, by_column, rows, columns),
    ][conjugates:]:
        pitch = across // size if height > 1 else width
        if (along == size or width == 1) and width <= pitch <= _MOST:
            return Matrices(flag, pitch, steps[0] // size)
    return None


def multiply(a: tuple[Any, Layout], b: tuple[Any, Layout], out: Any) -> None:
    """Each operand is an array and its layout with the bits. `out` is row-major."""
    (*batch, rows, columns), depth = out.layout.shape, a[1].shape[-1]
    left, right = (matrices_of(x, tuple(batch)) for _, x in (a, b))
    assert left is not None and right is not None
    sign = -1 if is_negated(a[1].bits) != is_negated(b[1].bits) else 1
    gpu.driver().gemm(
        out.layout.dtype,
        *(right.flag, left.flag, columns, rows, depth, sign),
        *(b[0].address, right.pitch, right.step, a[0].address, left.pitch, left.step),
        *(out.address, columns, rows * columns, math.prod(batch)),
    )
