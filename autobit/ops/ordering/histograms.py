"""Counts of the elements in bins. None of them has a gradient."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from autobit.core.base import TensorBase, layout_of
from autobit.core.layout import Array, Layout, allocate, check_room
from autobit.core.shapes import as_int
from autobit.dispatch import Op, SizedByValues
from autobit.fallbacks import vmap_loop
from autobit.ops.copies.writes import Out, deliver, deliver_all
from autobit.ops.creation.options import as_real

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["bincount", "histc", "histogram", "histogramdd"]

_Span = tuple[float, float]


class Histogram(NamedTuple):
    """The totals of some bins, and the edges between them."""

    hist: Tensor
    bin_edges: Tensor


class HistogramDD(NamedTuple):
    """The totals of a grid of bins, and its edges along each dimension."""

    hist: Tensor
    bin_edges: tuple[Tensor, ...]


def _totals(op: str, bins: Array, weights: Array | None, count: int) -> Array:
    check_room(op, (count,), 8)  # NumPy may not
    return np.bincount(bins, None if weights is None else np.asarray(weights, float), count)


def _bincount(x: Array, weights: Array | None, *, minlength: int) -> Array:
    if x.min(initial=0) < 0:
        raise RuntimeError(f"bincount: got the element {x.min()}; pass non-negative integers")
    totals = _totals("bincount", x, weights, max(minlength, int(x.max()) + 1 if x.size else 0))
    if weights is None:
        return totals
    return totals.astype(np.float32 if weights.dtype == np.float32 else np.float64)


def _check_range(op: str, low: float, high: float) -> None:
    if not (math.isfinite(low) and math.isfinite(high) and low <= high):
        raise RuntimeError(f"{op}: the range is [{low}, {high}]; pass finite bounds, in order")


def _bounds(op: str, x: Array, span: _Span | None, margin: float) -> _Span:
    """`span`, or that of the elements, widened by `margin` if it is a single point."""
    low, high = span or ((float(x.min()), float(x.max())) if x.size else (0.0, 1.0))
    _check_range(op, low, high)
    return (low, high) if low < high else (low - margin, high + margin)


def _histc(x: Array, *, bins: int, span: _Span | None) -> Array:
    low, high = _bounds("histc", x, span, 1)
    values = x.astype(np.promote_types(x.dtype, np.float32))
    inside = values[(low <= values) & (values <= high)]
    # A power of two keeps the span and its multiples in range, and changes no rounding.
    power = -math.frexp(max(abs(low), abs(high)))[1]
    inside, low, high = np.ldexp(inside, power), math.ldexp(low, power), math.ldexp(high, power)
    places = ((inside - low) * bins / (high - low)).astype(np.int64)
    return _totals("histc", places.clip(0, bins - 1), None, bins).astype(x.dtype)


def _histc_layout(x: Layout, *, bins: int, span: _Span | None, op: str = "histc") -> Layout:
    if span:
        _check_range(op, *span)
    return Layout.dense(x.dtype, (bins,))


def _even_edges(x: Array, *, bins: int, span: _Span | None, op: str) -> Array:
    edges = allocate((bins + 1,), x.dtype)
    edges[:] = np.linspace(*_bounds(op, x, span, 0.5), bins + 1)
    return edges


def _edges_layout(x: Layout, *, bins: int, span: _Span | None, op: str) -> Layout:
    return _histc_layout(x, bins=bins + 1, span=span, op=op)


def _histogram(points: Array, weights: Array | None, *edges: Array, density: bool) -> Array:
    shape = tuple(len(along) - 1 for along in edges)
    cells, inside = np.zeros(len(points), np.int64), np.ones(len(points), bool)
    for values, along, count in zip(points.T, edges, shape):
        inside &= (along[0] <= values) & (values <= along[-1])
        cells = cells * count + (along.searchsorted(values, "right") - 1).clip(0, count - 1)
    counted = None if weights is None else weights[inside]
    totals = _totals("histogram", cells[inside], counted, math.prod(shape)).reshape(shape)
    if density:
        totals = totals / totals.sum() / functools.reduce(np.multiply.outer, map(np.diff, edges))
    return totals.astype(points.dtype)


def _histogram_layout(
    points: Layout, weights: Layout | None, *edges: Layout, density: bool
) -> Layout:
    return Layout.dense(points.dtype, tuple(along.size - 1 for along in edges))


# `minlength` usually gives all samples one shape, and the loop refuses them if it does not.
BINCOUNT = SizedByValues(
    "bincount", _bincount, (), takes_narrow_floats=True, batching=vmap_loop.run
)
HISTC = Op("histc", _histc, (), shape=_histc_layout)
EVEN_EDGES = Op("even_edges", _even_edges, (), shape=_edges_layout)
HISTOGRAM = Op("histogram", _histogram, (), shape=_histogram_layout)


def bincount(input: Tensor, weights: Tensor | None = None, minlength: int = 0) -> Tensor:
    """How often each of 0, 1, 2... occurs in a vector, or the sum of its `weights`."""
    layout, minlength = layout_of("bincount", input), as_int("bincount", "minlength", minlength)
    if layout.ndim != 1 or (layout.size and layout.kind not in "iu") or minlength < 0:
        raise RuntimeError(
            f"bincount: got {input._dtype} of shape {list(input.shape)} and minlength={minlength}; "
            "pass a vector of integers, and a minlength that is not negative"
        )
    if weights is not None and (
        layout_of("bincount", weights).shape != layout.shape or weights._dtype.is_complex
    ):
        raise RuntimeError(
            f"bincount: weights is {weights._dtype} of shape {list(weights.shape)}; pass one real "
            f"weight for each of the {layout.size} elements"
        )
    return BINCOUNT(input.long(), weights, minlength=minlength)


def _bin_count(op: str, bins: int) -> int:
    bins = as_int(op, "bins", bins)
    if bins < 1:
        raise RuntimeError(f"{op}: bins is {bins}; pass at least 1")
    return bins


def _check_floating(op: str, input: Tensor) -> None:
    if layout_of(op, input).kind != "f":
        raise NotImplementedError(f"{op}: got {input._dtype}; convert it with .float()")


def histc(
    input: Tensor, bins: int = 100, min: float = 0, max: float = 0, *, out: Out = None
) -> Tensor:
    """Counts in equal bins from `min` to `max`; if those are equal, over all the elements."""
    _check_floating("histc", input)
    low, high = as_real("histc", "min", min), as_real("histc", "max", max)
    span = None if low == high else (float(low), float(high))
    return deliver("histc", HISTC(input, bins=_bin_count("histc", bins), span=span), out)


def _edges(op: str, values: Tensor, bins: Tensor | int, span: Sequence[float] | None) -> Tensor:
    if not isinstance(bins, TensorBase):
        bounds = None if span is None else tuple(float(as_real(op, "range", x)) for x in span)
        return EVEN_EDGES(values, bins=_bin_count(op, bins), span=bounds, op=op)
    if span is not None:
        raise TypeError(f"{op}: got both bin edges and a range; leave the range out")
    if bins._layout.ndim != 1 or len(bins) < 2 or bins._dtype is not values._dtype:
        raise RuntimeError(
            f"{op}: the bin edges are {bins._dtype} of shape {list(bins.shape)}; pass a "
            f"{values._dtype} vector of at least two"
        )
    return bins.detach().clone()


def _binned(
    op: str,
    input: Tensor,
    bins: Sequence[Tensor | int],
    spans: Sequence[float] | None,
    weight: Tensor | None,
    density: bool,
) -> HistogramDD:
    """The histogram of points whose coordinates lie along the last dimension."""
    *batch, rank = input.shape
    if len(bins) != rank or (spans is not None and len(spans) != 2 * rank):
        raise RuntimeError(
            f"{op}: got {len(bins)} sets of bins and the range {spans} for {rank} coordinates; "
            "pass bins, and two bounds, for each"
        )
    if weight is not None:
        if list(layout_of(op, weight).shape) != batch or weight._dtype is not input._dtype:
            raise RuntimeError(
                f"{op}: weight is {weight._dtype} of shape {list(weight.shape)}; pass "
                f"{input._dtype} of shape {batch}"
            )
        weight = weight.reshape(-1)
    counts = [_bin_count(op, n) for n in bins if not isinstance(n, TensorBase)]
    check_room(op, counts, 8, input.device)
    points = input.reshape(math.prod(batch), rank)
    edges = tuple(
        _edges(op, points[:, n], along, None if spans is None else spans[2 * n : 2 * n + 2])
        for n, along in enumerate(bins)
    )
    return HistogramDD(HISTOGRAM(points, weight, *edges, density=bool(density)), edges)


def histogram(
    input: Tensor,
    bins: Tensor | int = 100,
    *,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
    out: Sequence[Tensor] | None = None,
) -> Histogram:
    """`(hist, bin_edges)`, for rising edges or for a number of equal bins over `range`.

    A bin holds its left edge, and the last bin its right one too. With `density`, the histogram
    integrates to 1.
    """
    _check_floating("histogram", input)
    hist, (edges,) = _binned("histogram", input.unsqueeze(-1), [bins], range, weight, density)
    return Histogram(*deliver_all("histogram", (hist, edges), out))


def histogramdd(
    input: Tensor,
    bins: Sequence[Tensor | int] | int,
    range: Sequence[float] | None = None,
    weight: Tensor | None = None,
    density: bool = False,
) -> HistogramDD:
    """`histogram` of points, whose coordinates lie along the last dimension.

    `range` lists the two bounds of each coordinate in turn.
    """
    _check_floating("histogramdd", input)
    if input.ndim < 2 or not input.shape[-1]:
        raise RuntimeError(
            f"histogramdd: got shape {list(input.shape)}; pass points as (..., count, coordinates)"
        )
    each = bins if isinstance(bins, Sequence) else [bins] * input.shape[-1]
    return _binned("histogramdd", input, each, range, weight, density)


class Methods:
    bincount = bincount
    histc = histc
    histogram = histogram
