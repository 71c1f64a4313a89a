"""Elements in order along a dimension. NaN counts as the largest, and ties keep their order."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from autobit.core.layout import Array, Shape, allocate, order_of
from autobit.core.shapes import as_int, wrap_dim
from autobit.dispatch import Op
from autobit.ops.axis import numpy_keywords
from autobit.ops.conversion import converted
from autobit.ops.extrema import Picked, check_index_out, check_ordered, deliver_picked
from autobit.ops.writes import Out, deliver

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["argsort", "msort", "sort", "topk"]

# Picking `k` of a row beats sorting it once the row is this many times as long.
_PARTITION_RATIO = 16


def _ranked(rows: Array, descending: bool) -> Array:
    if not descending:
        return rows.argsort(kind="stable")
    return rows.shape[-1] - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]


def _leading(rows: Array, k: int, descending: bool) -> Array:
    length = rows.shape[-1]
    if not 0 < k * _PARTITION_RATIO <= length:
        return _ranked(rows, descending)[..., :k]
    if descending:
        chosen = np.sort(rows.argpartition(length - k)[..., -k:])
    else:
        chosen = np.sort(rows.argpartition(k - 1)[..., :k])
    values = np.take_along_axis(rows, chosen, -1)
    last = (values.min if descending else values.max)(-1, keepdims=True)
    if np.isnan(last).any() or (rows == last).sum() > (values == last).sum():
        # A partition keeps any of the elements that tie for the last place, not the first ones.
        return _ranked(rows, descending)[..., :k]
    ranks = _ranked(values, descending)
    return np.take_along_axis(chosen, ranks, -1)


def _first_in_order(x: Array, *, dim: int, k: int, descending: bool, order: Shape | None) -> Array:
    if not x.ndim:
        return np.zeros((), np.int64)
    found = _leading(x.swapaxes(dim, -1), k, descending).swapaxes(dim, -1)
    indices = allocate(found.shape, np.dtype(np.int64), order)
    indices[...] = found
    return indices


FIRST_IN_ORDER = Op("first_in_order", _first_in_order, ())


def _dim_and_length(op: str, input: Tensor, dim: int) -> tuple[int, int]:
    check_ordered(op, input)
    dim = wrap_dim(op, dim, input._array.ndim)
    return dim, (input._array.shape or (1,))[dim]


def _permutation(op: str, input: Tensor, dim: int, descending: bool) -> Tensor:
    dim, length = _dim_and_length(op, input, dim)
    order = order_of(input._array)
    return FIRST_IN_ORDER(input, dim=dim, k=length, descending=bool(descending), order=order)


@numpy_keywords
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False, out: Out = None
) -> Tensor:
    """The indices that sort along `dim`. The order is stable whether or not that is asked for."""
    check_index_out("argsort", out)
    return deliver("argsort", _permutation("argsort", input, dim, descending), out)


@numpy_keywords
def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool | None = False,
    out: Sequence[Tensor] | None = None,
) -> Picked:
    """`(values, indices)` sorted along `dim`; stably, whether or not that is asked for."""
    indices = _permutation("sort", input, dim, descending)
    values, order = input.gather(dim, indices), order_of(indices._array)
    if order_of(values._array) != order:
        values = converted(values, values._dtype, order)
    return deliver_picked("sort", values, indices, out)


def msort(input: Tensor, *, out: Out = None) -> Tensor:
    """The values sorted along the first dimension."""
    return deliver("msort", sort(input, 0).values, out)


@numpy_keywords
def topk(
    input: Tensor,
    k: int,
    dim: int = -1,
    largest: bool = True,
    sorted: bool = True,
    *,
    out: Sequence[Tensor] | None = None,
) -> Picked:
    """`(values, indices)` of the `k` largest or smallest elements along `dim`.

    They come in order even with `sorted=False`. Which of several tied elements makes the cut is
    not specified.
    """
    (dim, length), k = _dim_and_length("topk", input, dim), as_int("topk", "k", k)
    if not 0 <= k <= length:
        raise RuntimeError(f"topk: k={k} is out of range; pass one in [0, {length}]")
    indices = FIRST_IN_ORDER(input, dim=dim, k=k, descending=bool(largest), order=None)
    return deliver_picked("topk", input.gather(dim, indices), indices, out)


class Methods:
    argsort = argsort
    msort = msort
    sort = sort
    topk = topk
