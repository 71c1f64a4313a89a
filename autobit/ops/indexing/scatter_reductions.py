"""Scatters that reduce all the values that arrive at one place."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Array
from autobit.core.shapes import wrap_dim
from autobit.dispatch import Op, UpdateOp
from autobit.ops.copies.writes import Out, deliver, in_place
from autobit.ops.indexing.primitives import (
    INDEX,
    INDEX_PUT,
    Indices,
    as_result,
    batch_scatter,
    from_front,
    to_front,
    with_ndim,
)
from autobit.ops.indexing.scatter import element_updates, index_vector, scalar_like, source_slices
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.targets.numpy import scatter

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["index_reduce", "scatter_reduce"]

_EXTREMES = {"amax": np.maximum, "amin": np.minimum}


def _at(op: str, x: Tensor, indices: Indices) -> Tensor:
    return INDEX(x, *indices, blame=op, wraps=False)


def _folded(
    op: str, x: Tensor, values: Tensor, indices: Indices, fold: np.ufunc | None = np.add
) -> Tensor:
    primitive = INDEX_PRODUCT if fold is np.multiply else INDEX_PUT
    return primitive(x, values, *indices, accumulate=fold, blame=op, wraps=False)


def _product_adjoints(
    grad: Tensor, x: Tensor, values: Tensor, indices: Indices, blame: str
) -> list[Tensor | None]:
    def of_place(start: int, parts: Tensor, fold: np.ufunc) -> Tensor:
        return _at(
            blame, _folded(blame, parts.new_full(x.shape, start), parts, indices, fold), indices
        )

    is_zero = values == 0
    nonzero, zero, counted = (
        values.masked_fill(is_zero, 1),
        values.where(is_zero, 0),
        is_zero.long(),
    )
    other_zeros = of_place(0, counted, np.add) - counted
    # A lone zero among the other factors stays a variable, for the sake of second derivatives.
    lone_zero = (of_place(0, zero, np.add) - zero).where(other_zeros == 1, 0)
    others = of_place(1, nonzero, np.multiply) / nonzero * lone_zero.where(other_zeros > 0, 1)
    return [
        grad * _folded(blame, x.new_ones(x.shape), values, indices, np.multiply).conj(),
        _at(blame, grad * x.conj(), indices) * others.conj(),
        *[None] * len(indices),
    ]


def _extreme(
    x: Array, values: Array, *indices: Array, fold: np.ufunc, include_self: bool, blame: str
) -> None:
    if not include_self:
        scatter.put(x, values, *indices, accumulate=None, blame=blame, wraps=False)
    scatter.put(x, values, *indices, accumulate=fold, blame=blame, wraps=False)


def _extreme_adjoints(
    grad: Tensor,
    x: Tensor,
    values: Tensor,
    indices: Indices,
    out: Tensor,
    include_self: bool,
    blame: str,
) -> list[Tensor | None]:
    own_wins = (x == out) | x.isnan()
    if not include_self:
        own_wins = _folded(blame, own_wins, own_wins.new_zeros(()), indices, None)
    wins = (values == _at(blame, out, indices)) | values.isnan()
    share = grad / _folded(blame, own_wins.long(), wins.long(), indices)
    return [
        share.where(own_wins, 0),
        _at(blame, share, indices).where(wins, 0),
        *[None] * len(indices),
    ]


INDEX_PRODUCT: Op = UpdateOp(
    "index_product",
    scatter.put,
    joint=_product_adjoints,
    takes_host_indices=True,
    shape=scatter.put_layout,
    batching=batch_scatter,
    lowering="indexed.index_put",
)
INDEX_EXTREME = UpdateOp(
    "index_extreme",
    _extreme,
    joint=_extreme_adjoints,
    takes_host_indices=True,
    shape=scatter.put_layout,
    batching=batch_scatter,
    lowering="indexed.index_put",
)


def _reduced(
    op: str, x: Tensor, values: Tensor, indices: Indices, reduce: str, include_self: bool
) -> Tensor:
    if reduce in _EXTREMES:
        if x._dtype.is_complex:
            raise RuntimeError(f"{op}: {x._dtype} has no order for {reduce!r}; take abs() first")
        fold = _EXTREMES[reduce]
        return INDEX_EXTREME(x, values, *indices, fold=fold, include_self=include_self, blame=op)
    dtype = x._dtype
    if reduce != "sum":
        x, values = doubled(x), doubled(values)
    if not include_self:
        x = _folded(op, x, x.new_full((), int(reduce == "prod")), indices, None)
    total = _folded(op, x, values, indices, np.multiply if reduce == "prod" else np.add)
    if reduce != "mean":
        return total.to(dtype)
    counts = x.new_full(x.shape[: len(indices)], int(include_self), dtype=dtypes.int64)
    counts = with_ndim(_folded(op, counts, counts.new_ones(()), indices).clamp_min(1), x.ndim)
    return (total / counts if dtypes.is_inexact(dtype) else total // counts).to(dtype)


def _check_choice(op: str, reduce: str, *choices: str) -> None:
    if reduce not in choices:
        raise RuntimeError(f"{op}: reduce is {reduce!r}; pass one of {', '.join(choices)}")


@numpy_keywords
@deferrable
def scatter_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    src: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Out = None,
) -> Tensor:
    """`scatter`, with the "sum", "prod", "mean", "amax" or "amin" of all that goes to one place.

    Without `include_self`, the old value of a place counts only if nothing goes there. Ties share
    the gradient equally, and a mean of integers is rounded down.
    """
    op = "scatter_reduce"
    reduce = {"max": "amax", "min": "amin"}.get(reduce, reduce)
    _check_choice(op, reduce, "sum", "prod", "mean", *_EXTREMES)
    layout_of(op, src)
    indices, values = element_updates(op, input, dim, index, src)
    result = _reduced(op, with_ndim(input, 1), values, indices, reduce, bool(include_self))
    return deliver(op, as_result(scalar_like(input, result)), out)


@numpy_keywords
def index_reduce(
    input: Tensor,
    dim: int,
    index: Tensor,
    source: Tensor,
    reduce: str,
    *,
    include_self: bool = True,
    out: Out = None,
) -> Tensor:
    """`index_add`, with the "prod", "mean", "amax" or "amin" for the sum. See `scatter_reduce`."""
    op = "index_reduce"
    _check_choice(op, reduce, "prod", "mean", *_EXTREMES)
    dim, index = wrap_dim(op, dim, layout_of(op, input).ndim), index_vector(op, index)
    values = with_ndim(source_slices(op, input, dim, index, source), 1)
    target = to_front(with_ndim(input, 1), (dim,))
    result = _reduced(op, target, values, [index], reduce, bool(include_self))
    return deliver(op, as_result(scalar_like(input, from_front(result, 1, dim))), out)


class Methods:
    index_reduce = index_reduce
    index_reduce_ = in_place(index_reduce)
    scatter_reduce = scatter_reduce
    scatter_reduce_ = in_place(scatter_reduce)
