"""Finding values among others: by bisection, by membership, and by grouping equal ones."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of, layouts_of
from autobit.core.layout import Array
from autobit.core.levels import Batch
from autobit.core.promotion import common_dtype, meet_in_uint64
from autobit.core.shapes import wrap_dim
from autobit.dispatch import Op, Operands, Params, SizedByValues
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.indexing.primitives import as_result, as_values, pick
from autobit.ops.reductions.extrema import check_ordered
from autobit.ops.reductions.numpy_keywords import second_names
from autobit.ops.shape_rules import indices_of, mask_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["bucketize", "isin", "searchsorted", "unique", "unique_consecutive"]

_LONG_ROW = 64  # so many values repay a call of NumPy for each row


def _bisect(edges: Array, values: Array, *, right: bool) -> Array:
    if edges.ndim == 1:
        return np.asarray(edges.searchsorted(values, "right" if right else "left"), np.int64)
    found, length = np.zeros(values.shape, np.int64), edges.shape[-1]
    if values.shape[-1] >= _LONG_ROW:
        for row in np.ndindex(edges.shape[:-1]):
            found[row] = _bisect(edges[row], values[row], right=right)
        return found
    # All rows at once: each round halves the stretch that may hold the answer.
    for power in reversed(range(length.bit_length())):
        further = found + (1 << power)
        edge = np.take_along_axis(edges, np.minimum(further, length) - 1, -1)
        is_beyond = edge > values if right else edge >= values
        is_beyond |= np.isnan(edge) & ~(right & np.isnan(values))  # NaN sorts last
        np.copyto(found, further, where=(further <= length) & ~is_beyond)
    return found


def _batch_bisect(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    edges, values = operands
    batch = level.batch_of(values)
    if edges._layout.ndim > 1:
        return op(level.batch_of(edges), batch, **params)
    rows = batch.reshape(level.size, values._layout.size)
    return op(level.aligned(edges, 1), rows, **params).reshape(batch.shape)


def _batch_isin(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor | None:
    x, y = operands
    return None if level.has(y) else op(level.batch_of(x), y, **params)


BISECT = Op(
    "bisect",
    _bisect,
    (),
    shape=lambda edges, values, *, right: indices_of(values.shape),
    can_fail=False,
    lowering="ordering.bisect",
    batching=_batch_bisect,
)
ISIN = Op(
    "isin",
    lambda x, y, *, invert: np.array(np.isin(x, y, invert=invert), order="C"),
    (),
    shape=lambda x, y, *, invert: mask_of(x.shape),
    can_fail=False,
    batching=_batch_isin,
)


def _in_common_dtype(op: str, *operands: Tensor | Number) -> list[Tensor]:
    dtype = common_dtype(op, operands)
    has_number = not all(isinstance(x, TensorBase) and x._layout.ndim for x in operands)
    if dtype._category == dtypes.INTEGER and has_number:
        # A lone number may lie outside a narrow dtype.
        dtype = dtypes.uint64 if meet_in_uint64(op, layouts_of(operands)) else dtypes.int64
    return [as_values(op, x, dtype) for x in operands]


def _positions(
    op: str, edges: Tensor, values: Tensor | Number, right: bool, out_int32: bool, out: Out
) -> Tensor:
    edges, values = _in_common_dtype(op, edges, values)
    check_ordered(op, edges)
    if not edges.ndim or (edges.ndim > 1 and edges.shape[:-1] != values.shape[:-1]):
        raise RuntimeError(
            f"{op}: cannot look up shape {list(values.shape)} in shape {list(edges.shape)}; search "
            "a vector, or make all dimensions but the last match"
        )
    dtype = dtypes.int32 if out_int32 else dtypes.int64
    if isinstance(out, TensorBase) and out._dtype is not dtype:
        raise RuntimeError(f"{op}: out is {out._dtype} with out_int32={out_int32}; pass {dtype}")
    return deliver(op, BISECT(edges, values, right=bool(right)).to(dtype), out)


@second_names(self="input")
def searchsorted(
    sorted_sequence: Tensor,
    input: Tensor | Number,
    *,
    out_int32: bool = False,
    right: bool = False,
    side: str | None = None,
    out: Out = None,
    sorter: Tensor | None = None,
) -> Tensor:
    """Where each element would go in the last dimension of `sorted_sequence`, to keep it sorted.

    It goes before its equals, or after them with `right=True` or `side="right"`. `sorter` holds
    the indices that sort a sequence which is not sorted itself.
    """
    op = "searchsorted"
    shape = layout_of(op, sorted_sequence).shape
    if side not in (None, "left", "right") or (right and side == "left"):
        raise RuntimeError(
            f"{op}: got side={side!r} and right={right}; pass only side, as 'left' or 'right'"
        )
    if sorter is not None:
        if layout_of(op, sorter).shape != shape or sorter._dtype is not dtypes.int64:
            raise RuntimeError(
                f"{op}: sorter is {sorter._dtype} of shape {list(sorter.shape)}; pass int64 "
                f"indices of shape {list(shape)}"
            )
        sorted_sequence = sorted_sequence.gather(-1, sorter)
    return _positions(op, sorted_sequence, input, right or side == "right", out_int32, out)


def bucketize(
    input: Tensor | Number,
    boundaries: Tensor,
    *,
    out_int32: bool = False,
    right: bool = False,
    out: Out = None,
) -> Tensor:
    """How many of the sorted `boundaries` lie below each element; with `right`, or equal it."""
    if layout_of("bucketize", boundaries).ndim != 1:
        raise RuntimeError(
            f"bucketize: boundaries has shape {list(boundaries.shape)}; pass a vector"
        )
    return _positions("bucketize", boundaries, input, right, out_int32, out)


@second_names(element="elements", test_element="test_elements")
def isin(
    elements: Tensor | Number,
    test_elements: Tensor | Number,
    *,
    assume_unique: bool = False,
    invert: bool = False,
    out: Out = None,
) -> Tensor:
    """Where an element equals one of `test_elements`. `assume_unique` is a hint, and not needed."""
    found = ISIN(*_in_common_dtype("isin", elements, test_elements), invert=bool(invert))
    return deliver("isin", found, out)


def _group(x: Array, *, sort: bool) -> tuple[Array, Array, Array]:
    """The runs of equal slices of `x`: a member of each, the run of each slice, and their sizes."""
    rows = x.reshape(len(x), math.prod(x.shape[1:]))
    order = np.lexsort(rows.T[::-1]) if sort and rows.size else np.arange(len(x))
    ranked, is_first = rows[order], np.ones(len(x), bool)
    is_first[1:] = (ranked[1:] != ranked[:-1]).any(1)
    inverse = np.empty(len(x), np.int64)
    inverse[order] = is_first.cumsum() - 1
    return order[is_first], inverse, np.diff(np.flatnonzero(is_first), append=len(x))


GROUP = SizedByValues("group", _group, ())


def _distinct(
    op: str, input: Tensor, dim: int | None, wants_inverse: bool, wants_counts: bool
) -> Any:
    shape = layout_of(op, input).shape
    if dim is not None and not shape:
        raise IndexError(f"{op}: got dim={dim} for a 0-dim tensor; leave dim out")
    slices, along = (
        (input.reshape(-1), 0) if dim is None else (input, wrap_dim(op, dim, len(shape)))
    )
    members, inverse, counts = GROUP.results(slices.movedim(along, 0), sort=op == "unique")
    results = [pick(op, slices, along, members)]
    if wants_inverse:
        results.append(as_result(inverse.view(shape)) if dim is None else inverse)
    if wants_counts:
        results.append(counts)
    return tuple(results) if len(results) > 1 else results[0]


def unique(
    input: Tensor,
    sorted: bool = True,
    return_inverse: bool = False,
    return_counts: bool = False,
    dim: int | None = None,
) -> Any:
    """The distinct elements, or slices along `dim`, in order even with `sorted=False`.

    `return_inverse` adds where each of the input's is in the result, and `return_counts` how often
    each occurs. Every NaN is distinct. The gradient goes to the first occurrence.
    """
    return _distinct("unique", input, dim, return_inverse, return_counts)


def unique_consecutive(
    input: Tensor, return_inverse: bool = False, return_counts: bool = False, dim: int | None = None
) -> Any:
    """Like `unique`, but it merges only equal neighbours, and does not sort."""
    return _distinct("unique_consecutive", input, dim, return_inverse, return_counts)


class Methods:
    unique = unique
    unique_consecutive = unique_consecutive
