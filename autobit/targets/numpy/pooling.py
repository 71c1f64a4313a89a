"""Max pooling: where each window's maximum lies, reading those places, and adding to them.

An index counts within one plane, that is, over the trailing dimensions that the window slides on.
"""

from __future__ import annotations

import numpy as np

from autobit.core.layout import Array, Shape, allocate
from autobit.targets.numpy.sliding import Window, clamped_taps, loops, planes_of, ranges

# Few enough entries that a table stays in the cache while it is used for one plane after another.
_TABLE_ENTRIES = 32 * 1024


def _planes(array: Array, count: int, plane: Shape) -> Array:
    """(plane, index)."""
    return planes_of(array, (count,), plane)


def locate_maxima(x: Array, *, window: Window) -> Array:
    """The index of each window's maximum; -1 for a window that sees only padding."""
    count = x.shape[0] * x.shape[1]
    indices = allocate(x.shape[:2] + window.output, np.dtype(np.int64))
    planes, found = _planes(x, count, window.input), _planes(indices, count, window.output)
    for start, stop in ranges(window.positions, _TABLE_ENTRIES // window.taps):
        taps, blind = clamped_taps(window, start, stop)
        loops(x).locate_maxima(planes, taps, np.uint64(start), found)
        if blind.size:
            found[:, start + blind] = -1
    return indices


def pick(x: Array, indices: Array, *, window: Window, missing: float) -> Array:
    count = x.shape[0] * x.shape[1]
    planes, places = _planes(x, count, window.input), _planes(indices, count, window.output)
    picked = allocate(indices.shape, planes.dtype)
    loops(x).pick(planes, places, planes.dtype.type(missing), picked.reshape(places.shape))
    return picked


def spread(y: Array, indices: Array, *, window: Window) -> Array:
    count = y.shape[0] * y.shape[1]
    values, places = _planes(y, count, window.output), _planes(indices, count, window.output)
    x = np.zeros(y.shape[:2] + window.input, values.dtype)
    loops(x).spread(values, places, _planes(x, count, window.input))
    return x
