"""Elements in order along a dimension. NaN counts as the largest."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core.layout import Array, Layout, Shape, allocate
from autobit.core.shapes import as_int, with_size, wrap_dim
from autobit.dispatch import Op
from autobit.ops.copies.conversion import converted
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.reductions.extrema import Picked, check_index_out, check_ordered, deliver_picked
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.shape_rules import indices_of
from autobit.targets.numpy.ordering import Ties, first_in_order

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["argsort", "msort", "sort", "topk"]

# PyTorch sorts a vector of this many integers by radix, which is stable.
_RADIX_LENGTH = 1 << 15


def _first_in_order(
    x: Array, *, dim: int, k: int, descending: bool, ties: Ties, order: Shape | None
) -> Array:
    if not x.ndim:
        return np.zeros((), np.int64)
    found = first_in_order(x.swapaxes(dim, -1), k, descending, ties).swapaxes(dim, -1)
    indices = allocate(found.shape, np.dtype(np.int64), order)
    indices[...] = found
    return indices


def _first_k_layout(x: Layout, *, dim: int, k: int, order: Shape | None, **params: Any) -> Layout:
    return indices_of(with_size(x.shape, dim, k), order)


FIRST_IN_ORDER = Op(
    "first_in_order",
    _first_in_order,
    (),
    shape=_first_k_layout,
    can_fail=False,
    dim_params=("dim", "order"),
    lowering="ordering.first_in_order",
)


def _dim_and_length(op: str, input: Tensor, dim: int) -> tuple[int, int]:
    check_ordered(op, input)
    dim = wrap_dim(op, dim, input._layout.ndim)
    return dim, (input._layout.shape or (1,))[dim]


def _permutation(op: str, input: Tensor, dim: int, descending: bool, stable: bool | None) -> Tensor:
    dim, length = _dim_and_length(op, input, dim)
    layout, descending = input._layout, bool(descending)
    by_radix = length >= _RADIX_LENGTH and layout.ndim == 1 and not input._dtype.is_floating_point
    ties = "stable" if stable or (by_radix and not descending) else "sort"
    return FIRST_IN_ORDER(
        input, dim=dim, k=length, descending=descending, ties=ties, order=layout.order
    )


@numpy_keywords
def argsort(
    input: Tensor, dim: int = -1, descending: bool = False, *, stable: bool = False, out: Out = None
) -> Tensor:
    """The indices that sort along `dim`. Equal elements keep their order only if `stable`."""
    check_index_out("argsort", out)
    return deliver("argsort", _permutation("argsort", input, dim, descending, stable), out)


@numpy_keywords
def sort(
    input: Tensor,
    dim: int = -1,
    descending: bool = False,
    *,
    stable: bool | None = False,
    out: Sequence[Tensor] | None = None,
) -> Picked:
    """`(values, indices)` sorted along `dim`. Ties keep their order only if `stable`."""
    indices = _permutation("sort", input, dim, descending, stable)
    values, order = input.gather(dim, indices), indices._layout.order
    if values._layout.order != order:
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

    They come in order even with `sorted=False`.
    """
    (dim, length), k = _dim_and_length("topk", input, dim), as_int("topk", "k", k)
    if not 0 <= k <= length:
        raise RuntimeError(f"topk: k={k} is out of range; pass one in [0, {length}]")
    indices = FIRST_IN_ORDER(input, dim=dim, k=k, descending=bool(largest), ties="topk", order=None)
    return deliver_picked("topk", input.gather(dim, indices), indices, out)


class Methods:
    argsort = argsort
    msort = msort
    sort = sort
    topk = topk
