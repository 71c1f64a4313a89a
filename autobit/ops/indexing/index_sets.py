"""Lists of positions, and of the choices that can be made from vectors."""

from __future__ import annotations

import itertools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Unpack

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.layout import Array, Shape, allocate
from autobit.core.shapes import as_int, as_ints, as_shape
from autobit.dispatch import Factory
from autobit.ops.copies.joining import meshgrid, stack
from autobit.ops.copies.writes import Out, check_fits, deliver
from autobit.ops.creation.options import Creation, Options
from autobit.ops.indexing.primitives import INDEX, as_int64, as_result
from autobit.ops.indexing.subscripts import FIRST_NONZERO
from autobit.ops.shape_rules import indices_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "cartesian_prod",
    "combinations",
    "nonzero_static",
    "tril_indices",
    "triu_indices",
    "unravel_index",
]


def _left_of_diagonals(stop: int, width: int) -> int:
    """The sum of `min(n, width)` over `range(stop)`."""
    rising = min(max(stop, 0), width)
    return rising * (rising - 1) // 2 + max(stop - width, 0) * width


def _triangle_shape(height: int, width: int, offset: int, lower: bool) -> Shape:
    shift = offset + lower
    left = _left_of_diagonals(height + shift, width) - _left_of_diagonals(shift, width)
    return 2, left if lower else height * width - left


def _triangle(*, height: int, width: int, offset: int, lower: bool) -> Array:
    result = allocate(_triangle_shape(height, width, offset, lower), np.dtype(np.int64))
    if not result.size:
        return result
    # Only the rows that hold a position, since there may be any number of others.
    rows = np.arange(max(-offset, 0), height) if lower else np.arange(min(height, width - offset))
    edges = np.clip(rows + offset + lower, 0, width)
    counts = edges if lower else width - edges
    # Each row's run of columns ends at the diagonal, or else at the matrix's edge.
    shifts = (edges if lower else width) - counts.cumsum()
    result[0], result[1] = rows.repeat(counts), np.arange(result.shape[1]) + shifts.repeat(counts)
    return result


def _choices_shape(size: int, r: int, repeats: bool) -> Shape:
    count = min(math.comb(size + r - 1 if repeats else size, r), 2**63)  # or too long to print
    return count, r


def _choices(*, size: int, r: int, repeats: bool) -> Array:
    choose = itertools.combinations_with_replacement if repeats else itertools.combinations
    result = allocate(_choices_shape(size, r, repeats), np.dtype(np.int64))
    result.reshape(-1)[:] = np.fromiter(
        itertools.chain.from_iterable(choose(range(size), r)), np.int64
    )
    return result


TRIANGLE_INDICES = Factory(
    "triangle_indices", _triangle, (), shape=lambda **sizes: indices_of(_triangle_shape(**sizes))
)
CHOICES = Factory(
    "choices", _choices, (), shape=lambda **sizes: indices_of(_choices_shape(**sizes))
)


def _triangle_indices(op: str, row: int, col: int, offset: int, options: Options) -> Tensor:
    new, (height, width) = Creation(op, options, dtypes.int64), as_shape(op, (row, col))
    if new.dtype not in (dtypes.int32, dtypes.int64):
        raise NotImplementedError(f"{op}: dtype is {new.dtype}; pass int32 or int64")
    offset = min(max(as_int(op, "offset", offset), -height), width)
    found = TRIANGLE_INDICES(
        height=height, width=width, offset=offset, lower=op == "tril_indices", device=new.device
    )
    return new.finish(found.to(new.dtype))


def tril_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and below them the columns, of what `tril` keeps of a `row` by `col` matrix."""
    return _triangle_indices("tril_indices", row, col, offset, options)


def triu_indices(row: int, col: int, offset: int = 0, **options: Unpack[Options]) -> Tensor:
    """The rows, and below them the columns, of what `triu` keeps of a `row` by `col` matrix."""
    return _triangle_indices("triu_indices", row, col, offset, options)


def nonzero_static(input: Tensor, *, size: int, fill_value: int = -1, out: Out = None) -> Tensor:
    """`nonzero`, cut or padded to `size` rows, so that the shape does not depend on the values."""
    op = "nonzero_static"
    layout_of(op, input)
    (size,), fill_value = as_shape(op, (size,)), as_int(op, "fill_value", fill_value)
    check_fits(op, fill_value, dtypes.int64)
    return deliver(op, FIRST_NONZERO(input, size=size, fill_value=fill_value), out)


def unravel_index(indices: Tensor, shape: int | Sequence[int]) -> tuple[Tensor, ...]:
    """For each dimension of `shape`, the coordinates of these row-major positions.

    A position beyond the shape wraps round.
    """
    op = "unravel_index"
    if layout_of(op, indices).kind not in "iu":
        raise TypeError(f"{op}: the indices are {indices._dtype}; pass an integer tensor")
    sizes = as_ints(op, (shape,))
    if min(sizes, default=1) < (1 if indices._layout.size else 0):
        raise ValueError(f"{op}: shape {list(sizes)} has no positions; pass positive sizes")
    indices = as_int64(indices)
    sizes = tuple([max(size, 1) for size in sizes])
    return tuple([indices // math.prod(sizes[n + 1 :]) % size for n, size in enumerate(sizes)])


def _check_vector(op: str, input: Tensor) -> None:
    if layout_of(op, input).ndim != 1:
        raise RuntimeError(f"{op}: got shape {list(input.shape)}; pass a 1-dim tensor")


def cartesian_prod(*tensors: Tensor) -> Tensor:
    """A row for each way to take one element of every vector. A lone vector stays as it is."""
    for vector in tensors:
        _check_vector("cartesian_prod", vector)
    if len(tensors) == 1:
        return tensors[0]
    return as_result(stack(meshgrid(*tensors), -1).flatten(0, -2))


def combinations(input: Tensor, r: int = 2, with_replacement: bool = False) -> Tensor:
    """A row for each way to choose `r` elements of a vector, in the order of `itertools`."""
    op = "combinations"
    _check_vector(op, input)
    (r,) = as_shape(op, (r,))
    if not r:
        return input.new_zeros(0)
    choices = CHOICES(size=len(input), r=r, repeats=bool(with_replacement), device=input.device)
    return INDEX(input, choices, blame=op, wraps=False)


class Methods:
    nonzero_static = nonzero_static
