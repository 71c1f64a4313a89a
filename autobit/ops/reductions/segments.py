"""Reductions over consecutive runs of a dimension."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.shapes import with_size, wrap_dim
from autobit.ops.copies.joining import stack
from autobit.ops.copies.padding import pad
from autobit.ops.creation.ranges import arange
from autobit.ops.indexing.scatter_reductions import scatter_reduce
from autobit.ops.ordering.searching import searchsorted
from autobit.ops.reductions.sums import narrowed, widened

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["segment_reduce"]

_OP = "segment_reduce"
# What each is called in `scatter_reduce`, and the value that changes nothing.
_FOLDS = {
    **dict.fromkeys(("sum", "mean"), ("sum", 0.0)),
    **dict.fromkeys(("max", "amax"), ("amax", -math.inf)),
    **dict.fromkeys(("min", "amin"), ("amin", math.inf)),
    "prod": ("prod", 1.0),
}


def _bounds(
    data: Tensor, axis: int, lengths: Tensor | None, offsets: Tensor | None, unsafe: bool
) -> Tensor:
    """Where each segment starts, and then where the last one ends."""
    given = lengths if offsets is None else offsets
    if given is None:
        raise RuntimeError(f"{_OP}: got no segments; pass lengths or offsets")
    layout, size = layout_of(_OP, given), data.shape[axis]
    if layout.kind != "i" or layout.ndim != axis + 1 or layout.shape[:-1] != data.shape[:axis]:
        raise RuntimeError(
            f"{_OP}: the segments are {given._dtype} of shape {list(layout.shape)}; pass integers "
            f"with the sizes {list(data.shape[:axis])} and one more dimension"
        )
    bounds = given.long() if offsets is not None else pad(given.cumsum(-1), (1, 0))
    if not unsafe:
        is_short = bounds[..., -1:] != size if offsets is None else bounds[..., -1:] > size
        if (pad(bounds, (1, 0)).diff() < 0).any() | is_short.any():
            raise RuntimeError(
                f"{_OP}: the segments do not fit the {size} elements along axis {axis}; pass "
                "lengths that are not negative and add up to that, or rising offsets within it"
            )
    return bounds


def segment_reduce(
    data: Tensor,
    reduce: str,
    *,
    lengths: Tensor | None = None,
    indices: Tensor | None = None,
    offsets: Tensor | None = None,
    axis: int = 0,
    unsafe: bool = False,
    initial: float | None = None,
) -> Tensor:
    """The "sum", "mean", "prod", "max" or "min" of each run along `axis`.

    The runs have `lengths`, or lie between `offsets`. `initial` joins each, but does not count in
    the divisor of a mean. `unsafe` leaves out the check of the runs, which reads their values.
    """
    axis = wrap_dim(_OP, axis, layout_of(_OP, data).ndim)
    if reduce not in _FOLDS:
        raise RuntimeError(f"{_OP}: reduce is {reduce!r}; pass one of {', '.join(_FOLDS)}")
    if indices is not None:
        raise RuntimeError(f"{_OP}: indices are not supported; pass lengths or offsets")
    if data._layout.kind in "biu":
        raise NotImplementedError(f"{_OP}: got {data._dtype}; convert it with .float()")
    bounds, (fold, neutral) = _bounds(data, axis, lengths, offsets, unsafe), _FOLDS[reduce]
    x, count, trailing = widened(data), bounds.shape[-1] - 1, (1,) * (data.ndim - axis - 1)
    places = arange(x.shape[axis], device=x.device).expand(x.shape[: axis + 1])
    # The first and the last slot take what lies outside every segment.
    slots = searchsorted(bounds, places, right=True).reshape(places.shape + trailing)
    start = x.new_full(with_size(x.shape, axis, count + 2), neutral if initial is None else initial)
    result = scatter_reduce(start, axis, slots.expand(x.shape), x, fold).narrow(axis, 1, count)
    if reduce == "mean":
        sizes = bounds.diff().reshape(*bounds.shape[:-1], count, *trailing)
        result = result / (sizes if initial is None else sizes.clamp_min(1))
    return narrowed(result.clone(), data)


_segment_reduce = segment_reduce


def _convert_indices_from_coo_to_csr(
    input: Tensor, size: int, *, out_int32: bool = False
) -> Tensor:
    """The `size + 1` offsets of the segments, given the rising segment of each element."""
    return searchsorted(input.long(), arange(size + 1, device=input.device), out_int32=out_int32)


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    """The row and the column of each element, given the offsets of the rows."""
    if crow_indices.ndim != 1 or col_indices.ndim != 1:
        raise RuntimeError("_convert_indices_from_csr_to_coo: got a batch; pass two vectors")
    places = arange(len(col_indices), device=col_indices.device)
    pair = [searchsorted(crow_indices.long(), places, right=True) - 1, col_indices.long()]
    return stack(pair[::-1] if transpose else pair).to(dtypes.int32 if out_int32 else dtypes.int64)
