"""Where each position of a resized dimension reads its input, and with which weights.

Element `i` is centred on `i + 1/2`. `step` is the distance between outputs, in input elements.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array

# The slope of the cubic filter at distance 1: OpenCV's for plain sampling, Pillow's to antialias.
SHARP, SMOOTH = -0.75, -0.5


def near_cubic(distance: Any, slope: float) -> Any:
    """The cubic convolution filter within distance 1, of an array or a tensor."""
    return ((slope + 2) * distance - (slope + 3)) * distance * distance + 1


def far_cubic(distance: Any, slope: float) -> Any:
    """The cubic convolution filter between distances 1 and 2."""
    return slope * (distance - 1) * (distance - 2) * (distance - 2)


def _cubic(distance: Array, slope: float) -> Array:
    return np.where(distance < 1, near_cubic(distance, slope), far_cubic(distance, slope))


# Each filter's radius, and its weight at a distance within that, given the slope of a cubic.
_FILTERS: dict[str, tuple[int, Callable[[Array, float], Array]]] = {
    "linear": (1, lambda distance, slope: 1 - distance),
    "cubic": (2, _cubic),
    "lanczos": (3, lambda distance, slope: np.sinc(distance) * np.sinc(distance / 3)),
}


def tap_count(size: int, step: float, filter: str, antialias: bool) -> int:
    """How many elements each output reads."""
    span = 2 * _FILTERS[filter][0]
    return min(math.ceil(span * max(step, 1)), size) if antialias else span


def nearest_sources(*, size: int, count: int, step: float, centred: bool) -> Array:
    """The element under the start of each output, or under its centre."""
    # Single precision, because PyTorch's rounding decides which side of an edge a position is on.
    positions = (np.arange(count) + centred / 2).astype(np.float32) * np.float32(step)
    return np.minimum(positions.astype(np.int64), size - 1)


def filter_taps(
    *, size: int, count: int, step: float, filter: str, align_corners: bool, dtype: dtypes.dtype
) -> tuple[Array, Array]:
    """Indices and weights (tap, output). A tap beyond an edge reads the element at that edge."""
    radius, weigh = _FILTERS[filter]
    outputs = np.arange(count)
    positions = outputs * step if align_corners else (outputs + 0.5) * step - 0.5
    if filter == "linear":
        positions = np.maximum(positions, 0)
    sources = np.floor(positions).astype(np.int64) + np.arange(1 - radius, radius + 1)[:, None]
    weights = weigh(abs(sources - positions), SHARP)
    return sources.clip(0, size - 1), weights.astype(dtype._numpy)


def antialias_taps(
    *, size: int, count: int, step: float, filter: str, dtype: dtypes.dtype
) -> tuple[Array, Array]:
    """Like `filter_taps`, with the filter widened to the step and cut off at the edges."""
    radius, weigh = _FILTERS[filter]
    width, centres = max(step, 1), (np.arange(count) + 0.5) * step
    starts = np.maximum(np.floor(centres - radius * width + 0.5), 0).astype(np.int64)
    sources = starts + np.arange(tap_count(size, step, filter, True))[:, None]
    distances = abs(sources + 0.5 - centres) / width
    weights = np.where((distances < radius) & (sources < size), weigh(distances, SMOOTH), 0)
    return sources.clip(0, size - 1), (weights / weights.sum(0)).astype(dtype._numpy)
