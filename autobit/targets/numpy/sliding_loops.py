"""The Numba loops behind convolution and pooling. They trust the tables of `sliding.py`.

Indices are unsigned, so that Numba adds no wrap-around of negative ones and the loops vectorise.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.targets.numpy.jit import compiled


@compiled
def gather_columns(planes: Array, runs: Array, holes: Array, step: Any, columns: Array) -> None:
    """Fill `columns[channel, tap, sample, position]` from `planes[sample, channel, index]`."""
    channels, _, samples, _ = columns.shape
    for channel in range(channels):
        for sample in range(samples):
            for run in range(len(runs)):
                tap, place, length, index = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
                if step == 1:
                    for n in range(length):
                        value = planes[sample, channel, index + n]
                        columns[channel, tap, sample, place + n] = value
                else:
                    for n in range(length):
                        value = planes[sample, channel, index + n * step]
                        columns[channel, tap, sample, place + n] = value
            for hole in range(len(holes)):
                columns[channel, holes[hole, 0], sample, holes[hole, 1]] = 0


@compiled
def scatter_columns(columns: Array, runs: Array, holes: Array, step: Any, planes: Array) -> None:
    """The adjoint of `gather_columns`: add to `planes`. It zeroes the holes of `columns`."""
    channels, _, samples, _ = columns.shape
    for channel in range(channels):
        for hole in range(len(holes)):
            for sample in range(samples):
                columns[channel, holes[hole, 0], sample, holes[hole, 1]] = 0
        for run in range(len(runs)):
            tap, place, length, index = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
            for sample in range(samples):
                if step == 1:
                    for n in range(length):
                        value = columns[channel, tap, sample, place + n]
                        planes[sample, channel, index + n] += value
                else:
                    for n in range(length):
                        value = columns[channel, tap, sample, place + n]
                        planes[sample, channel, index + n * step] += value


@compiled
def locate_maxima(planes: Array, taps: Array, start: Any, indices: Array) -> None:
    """From position `start` on, the index of each window's first maximum, or of its last NaN."""
    count = np.uint64(taps.shape[1])
    best, values = np.empty(count, planes.dtype), np.empty(count, planes.dtype)
    for plane in range(len(planes)):
        for n in range(count):
            best[n] = planes[plane, taps[0, n]]
        for n in range(count):
            indices[plane, start + n] = taps[0, n]
        for tap in range(1, len(taps)):
            # Fetched apart, so that the comparisons run in vectors, with no branch to mispredict.
            for n in range(count):
                values[n] = planes[plane, taps[tap, n]]
            for n in range(count):
                value, old, index = values[n], best[n], indices[plane, start + n]
                wins = (value > old) | (value != value)
                best[n] = value if wins else old
                indices[plane, start + n] = index + (np.int64(taps[tap, n]) - index) * wins


@compiled
def pick(planes: Array, indices: Array, missing: Any, picked: Array) -> None:
    """Read each plane at its indices. An index outside the plane gives `missing`."""
    size = np.uint64(planes.shape[1])
    for plane in range(len(planes)):
        for n in range(indices.shape[1]):
            index = np.uint64(indices[plane, n])
            picked[plane, n] = planes[plane, index] if index < size else missing


@compiled
def spread(values: Array, indices: Array, planes: Array) -> None:
    """The adjoint of `pick`: add to `planes`."""
    size = np.uint64(planes.shape[1])
    for plane in range(len(planes)):
        for n in range(indices.shape[1]):
            index = np.uint64(indices[plane, n])
            if index < size:
                planes[plane, index] += values[plane, n]
