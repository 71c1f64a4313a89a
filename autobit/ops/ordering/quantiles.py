"""Elements picked by rank or by frequency: medians, quantiles and the mode."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, overload

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import TensorBase, layout_of
from autobit.core.layout import Array, Layout
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int, reduced_shape, with_size
from autobit.dispatch import Op
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.creation.options import as_real
from autobit.ops.indexing.primitives import as_result
from autobit.ops.ordering.sorting import FIRST_IN_ORDER
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.reductions.extrema import Picked, check_ordered, contested_dims, picked_at
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.reductions.sums import reduced_count
from autobit.ops.shape_rules import indices_of, row_major
from autobit.targets.numpy.ordering import first_in_order

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["kthvalue", "median", "mode", "nanmedian", "nanquantile", "quantile"]

_INTERPOLATIONS = ("linear", "lower", "higher", "midpoint", "nearest")
_EXACT_IN_FLOAT32 = 1 << 24  # the ranks of a longer row need double precision


def _rows(x: Array, dim: int) -> Array:
    return np.atleast_1d(x).swapaxes(dim, -1)


def _as_indices(found: Array, x: Array, dim: int) -> Array:
    """One position in each of `_rows(x, dim)`, shaped for a gather from `x`."""
    return np.array(found.swapaxes(dim, -1) if x.ndim else found[0], np.int64, order="C")


def _one_index_a_row(x: Layout, *, dim: int, **params: Any) -> Layout:
    return indices_of(with_size(x.shape, dim, 1))


def _median_rank(rows: Array, skip_nan: bool) -> Array:
    """Where the lower median lies once the rows are sorted, with NaN last."""
    length = rows.shape[-1]
    numbers = length - np.isnan(rows).sum(-1, keepdims=True)
    if skip_nan:
        return (np.where(numbers, numbers, length) - 1) // 2
    return np.where(numbers < length, numbers, (length - 1) // 2)


def _arg_median(x: Array, *, dim: int, skip_nan: bool) -> Array:
    rows = _rows(x, dim)
    found = np.take_along_axis(rows.argsort(kind="stable"), _median_rank(rows, skip_nan), -1)
    return _as_indices(found, x, dim)


def _median_of_rows(x: Array, *, skip_nan: bool) -> Array:
    if not x.size:
        return np.full(x.shape[:-1], np.nan if x.dtype.kind == "f" else 0, x.dtype)
    ranks = _median_rank(x, skip_nan)
    parted = np.partition(x, ranks.flat[0]) if len({*ranks.flat}) == 1 else np.sort(x)
    return np.array(np.take_along_axis(parted, ranks, -1)[..., 0], order="C")


def _arg_mode(x: Array, *, dim: int) -> Array:
    rows = _rows(x, dim)
    order = first_in_order(rows, rows.shape[-1], False, "sort")
    ranked, places = np.take_along_axis(rows, order, -1), np.arange(rows.shape[-1])
    starts = np.zeros(rows.shape, np.int64)
    starts[..., 1:] = np.where(ranked[..., 1:] != ranked[..., :-1], places[1:], 0)
    end_of_longest_run = (places - np.maximum.accumulate(starts, -1)).argmax(-1, keepdims=True)
    return _as_indices(np.take_along_axis(order, end_of_longest_run, -1), x, dim)


def _checked_levels(q: Array, *, op: str) -> Array:
    if not ((q >= 0) & (q <= 1)).all():
        raise RuntimeError(f"{op}: q is {q.tolist()}; pass values in the range [0, 1]")
    return q.copy()


ARG_MEDIAN = Op(
    "arg_median", _arg_median, (), shape=_one_index_a_row, can_fail=False, dim_params=("dim",)
)
ARG_MODE = Op(
    "arg_mode", _arg_mode, (), shape=_one_index_a_row, can_fail=False, dim_params=("dim",)
)
MEDIAN = Op(
    "median",
    _median_of_rows,
    [lambda grad, x, out: _share_of_median(grad, x, out)],
    shape=lambda x, *, skip_nan: Layout.dense(x.dtype, x.shape[:-1]),
    can_fail=False,
    core_dims=1,
)
CHECKED_LEVELS = Op(
    "quantile_levels",
    _checked_levels,
    [lambda grad: grad],
    shape=row_major,
    core_dims=0,
    lowering="checks.fractions",
)


def _share_of_median(grad: Tensor, x: Tensor, out: Tensor) -> Tensor:
    out = out.unsqueeze(-1)
    winners = (x == out) | (x.isnan() & out.isnan())
    return WHERE(winners, (grad / winners.sum(-1)).unsqueeze(-1), 0)


def _one_dim(op: str, input: Tensor, dim: int) -> int:
    return (contested_dims(op, input, as_int(op, "dim", dim)) or (0,))[0]


def _median(op: str, input: Tensor, dim: int | None, keepdim: bool, out: Any) -> Tensor | Picked:
    skip_nan = op == "nanmedian"
    if dim is None:
        check_ordered(op, input)
        if keepdim:
            raise TypeError(f"{op}: got keepdim without dim; pass a dim too")
        return deliver(op, MEDIAN(input.flatten(), skip_nan=skip_nan), out)
    dim = _one_dim(op, input, dim)
    return picked_at(op, input, dim, ARG_MEDIAN(input, dim=dim, skip_nan=skip_nan), keepdim, out)


@overload
def median(input: Tensor, *, out: Out = None) -> Tensor: ...
@overload
def median(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Picked: ...
@numpy_keywords
def median(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None
) -> Tensor | Picked:
    """The middle element, or the lower of two; with `dim`, `(values, indices)` along it.

    It is NaN if any element is. Without `dim`, ties share the gradient equally.
    """
    return _median("median", input, dim, keepdim, out)


@overload
def nanmedian(input: Tensor, *, out: Out = None) -> Tensor: ...
@overload
def nanmedian(
    input: Tensor, dim: int, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Picked: ...
@numpy_keywords
def nanmedian(
    input: Tensor, dim: int | None = None, keepdim: bool = False, *, out: Any = None
) -> Tensor | Picked:
    """The `median` of the elements that are not NaN."""
    return _median("nanmedian", input, dim, keepdim, out)


@numpy_keywords
def mode(
    input: Tensor, dim: int = -1, keepdim: bool = False, *, out: Sequence[Tensor] | None = None
) -> Picked:
    """`(values, indices)`: the least of the commonest elements along `dim`, and a place of it."""
    dim = _one_dim("mode", input, dim)
    return picked_at("mode", input, dim, ARG_MODE(input, dim=dim), keepdim, out)


@numpy_keywords
def kthvalue(
    input: Tensor,
    k: int,
    dim: int = -1,
    keepdim: bool = False,
    *,
    out: Sequence[Tensor] | None = None,
) -> Picked:
    """`(values, indices)` of the `k`-th smallest element along `dim`, counting from 1."""
    dim, k = _one_dim("kthvalue", input, dim), as_int("kthvalue", "k", k)
    length = (input._layout.shape or (1,))[dim]
    if not 1 <= k <= length:
        raise RuntimeError(f"kthvalue: k={k} is out of range; pass one in [1, {length}]")
    order = FIRST_IN_ORDER(input, dim=dim, k=k, descending=False, ties="kthvalue", order=None)
    indices = order.narrow(dim, k - 1, 1).clone() if order.ndim else order
    return picked_at("kthvalue", input, dim, indices, keepdim, out)


def _levels(op: str, input: Tensor, q: Tensor | float, dtype: dtypes.dtype) -> Tensor:
    if not isinstance(q, TensorBase):
        q = input.new_full((), as_real(op, "q", q), dtype=dtype)
    elif q._layout.ndim > 1 or q._dtype is not input._dtype:
        raise RuntimeError(
            f"{op}: q is {q._dtype} of shape {list(q.shape)}; pass a number, or a "
            f"{input._dtype} tensor of at most one dimension"
        )
    return CHECKED_LEVELS(q, op=op).to(dtype)


def _at_ranks(ranked: Tensor, ranks: Tensor, interpolation: str) -> Tensor:
    if interpolation in ("lower", "higher", "nearest"):
        rounded = {"lower": ranks.floor, "higher": ranks.ceil, "nearest": ranks.round}
        return ranked.gather(-1, rounded[interpolation]().long())
    below = ranks.detach().floor()
    low, high = ranked.gather(-1, below.long()), ranked.gather(-1, ranks.ceil().long())
    return low.lerp(high, 0.5 if interpolation == "midpoint" else (ranks - below).to(low._dtype))


def _quantile(
    op: str, input: Tensor, q: Tensor | float, dim: int | None, keepdim: bool, interpolation: str
) -> Tensor:
    shape = layout_of(op, input).shape
    if input._dtype not in (dtypes.float32, dtypes.float64) or not math.prod(shape):
        raise RuntimeError(
            f"{op}: got {input._dtype} of shape {list(shape)}; pass a non-empty float32 or "
            "float64 tensor"
        )
    if interpolation not in _INTERPOLATIONS:
        raise RuntimeError(
            f"{op}: interpolation is {interpolation!r}; pass one of {_INTERPOLATIONS}"
        )
    dims = contested_dims(op, input, None if dim is None else as_int(op, "dim", dim))
    is_long = reduced_count(shape, dims) > _EXACT_IN_FLOAT32
    levels = _levels(op, input, q, dtypes.float64 if is_long else input._dtype)
    ranked = (input.movedim(dims[0], -1) if len(dims) == 1 else input.reshape(-1)).sort().values
    last = ranked.shape[-1] - 1
    missing = ranked.isnan().sum(-1, keepdim=True)
    ranks = levels.reshape(-1) * (last - missing).clamp_min(0)
    if op == "quantile":
        ranks = WHERE(missing > 0, last, ranks)
    result = _at_ranks(ranked, ranks, interpolation).movedim(-1, 0)
    return as_result(result.reshape((*levels.shape, *reduced_shape(shape, dims, keepdim))))


@numpy_keywords
def quantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Out = None,
) -> Tensor:
    """The value below which a share `q` of the elements lie, or NaN if any element is.

    A vector `q` adds a first dimension. Between two elements, `interpolation` chooses "linear",
    "lower", "higher", "midpoint" or "nearest".
    """
    if autocasting and out is None:
        input, q = in_float32(input, q)
    return deliver("quantile", _quantile("quantile", input, q, dim, keepdim, interpolation), out)


@numpy_keywords
def nanquantile(
    input: Tensor,
    q: Tensor | float,
    dim: int | None = None,
    keepdim: bool = False,
    *,
    interpolation: str = "linear",
    out: Out = None,
) -> Tensor:
    """The `quantile` of the elements that are not NaN."""
    if autocasting and out is None:
        input, q = in_float32(input, q)
    result = _quantile("nanquantile", input, q, dim, keepdim, interpolation)
    return deliver("nanquantile", result, out)


class Methods:
    kthvalue = kthvalue
    median = median
    mode = mode
    nanmedian = nanmedian
    nanquantile = nanquantile
    quantile = quantile
