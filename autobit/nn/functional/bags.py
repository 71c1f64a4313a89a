"""Embeddings that are pooled over bags of indices."""

from __future__ import annotations

import numpy as np

from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Array
from autobit.dispatch import Op
from autobit.nn.functional.lookup import embedding, padding_row
from autobit.ops.copies.joining import cat
from autobit.ops.creation.ranges import arange
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.reductions.sums import widened
from autobit.ops.shape_rules import row_major
from autobit.tensor import Tensor

__all__ = ["embedding_bag"]

_OP = "embedding_bag"


def _rising(offsets: Array) -> Array:
    if offsets.size and (offsets[..., 0].any() or (np.diff(offsets) < 0).any()):
        raise RuntimeError(f"{_OP}: got offsets {offsets}; they must start at 0 and never fall")
    return offsets.copy()


_RISING = Op("rising_offsets", _rising, (), shape=row_major, lowering="checks.rising", core_dims=1)


def _bag_of_each(input: Tensor, offsets: Tensor | None, closed: bool) -> tuple[Tensor, int]:
    """The bag of each index, and the number of bags. An index after the last gets that number."""
    shape, size = layout_of(_OP, input).shape, input.numel()
    if len(shape) == 2 and offsets is None:
        rows = arange(shape[0], device=input.device)
        return rows.unsqueeze(1).expand(shape).flatten(), shape[0]
    if len(shape) != 1 or offsets is None or layout_of(_OP, offsets).ndim != 1:
        raise ValueError(
            f"{_OP}: input has shape {list(shape)}; pass a matrix without offsets, "
            "or a vector with a vector of offsets"
        )
    starts = _RISING(offsets.long())
    opened = starts.new_zeros(size + 1).index_add(0, starts, starts.new_ones(starts.shape))
    return opened[:size].cumsum(0) - 1, starts.shape[0] - closed


def _first_maxima(rows: Tensor, bags: Tensor, count: int) -> Tensor:
    """Each bag's largest entry in each column. Of equal ones, the first gets the gradient."""
    (size, width), values = rows.shape, rows.detach()
    index = bags.unsqueeze(1).expand(size, width)
    peaks = values.new_zeros(count, width).scatter_reduce(
        0, index, values, "amax", include_self=False
    )
    is_peak = (values == peaks.gather(0, index)) | values.isnan()
    places = arange(size, device=rows.device).unsqueeze(1).where(is_peak, size)
    first = places.new_full((count, width), size).scatter_reduce(0, index, places, "amin")
    return cat([rows, rows.new_zeros(1, width)]).gather(0, first)


@deferrable
def embedding_bag(
    input: Tensor,
    weight: Tensor,
    offsets: Tensor | None = None,
    max_norm: float | None = None,
    norm_type: float = 2,
    scale_grad_by_freq: bool = False,
    mode: str = "mean",
    sparse: bool = False,
    per_sample_weights: Tensor | None = None,
    include_last_offset: bool = False,
    padding_idx: int | None = None,
) -> Tensor:
    """The "sum", "mean" or "max" of the embeddings in each bag, and zeros for an empty one.

    A bag is a row of a matrix, or starts at one of the rising `offsets` into a vector; with
    `include_last_offset` the last offset only ends a bag. `padding_idx` is in no bag.
    """
    if mode not in ("sum", "mean", "max"):
        raise ValueError(f"{_OP}: mode is {mode!r}; pass 'sum', 'mean' or 'max'")
    if layout_of(_OP, input).kind == "f" and layout_of(_OP, weight).kind == "i":
        input, weight = weight, input  # the order that old programs use
    bags, count = _bag_of_each(input, offsets, include_last_offset)
    if per_sample_weights is not None:
        if mode != "sum":
            raise NotImplementedError(f"{_OP}: got per_sample_weights with {mode!r}; pass 'sum'")
        if per_sample_weights.shape != input.shape:
            raise ValueError(
                f"{_OP}: per_sample_weights has shape {list(per_sample_weights.shape)}; "
                f"pass {list(input.shape)}"
            )
    index = input.flatten()
    rows = widened(
        embedding(index, weight, padding_idx, max_norm, norm_type, scale_grad_by_freq, sparse)
    )
    if per_sample_weights is not None:
        rows = rows * per_sample_weights.reshape(index.shape[0], 1)
    if padding_idx is not None:
        bags = bags.masked_fill(index == padding_row(_OP, padding_idx, len(weight)), count)
    if mode == "max":
        pooled = _first_maxima(rows, bags, count + 1)
    else:
        rows = doubled(rows) if mode == "mean" else rows
        pooled = rows.new_zeros(count + 1, rows.shape[1]).index_add(0, bags, rows)
    if mode == "mean":
        sizes = bags.new_zeros(count + 1).index_add(0, bags, bags.new_ones(bags.shape))
        pooled = pooled / sizes.clamp_min(1).unsqueeze(1)
    return rounded_to(pooled[:count].clone(), weight._dtype)
