"""The loops of `sliding_loops.py` in NumPy: slower, and ready at once, with the same results."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.layout import Array


def _stretches(runs: Array, step: Any) -> list[tuple[int, slice, slice]]:
    """For each run its tap, its positions, and its indices."""
    return [
        (tap, slice(place, place + length), slice(index, index + length * int(step), int(step)))
        for tap, place, length, index in runs.tolist()
    ]


def _zero(columns: Array, holes: Array) -> None:
    taps, places = holes.astype(np.intp).T
    columns[:, taps, :, places] = 0


def gather_columns(planes: Array, runs: Array, holes: Array, step: Any, columns: Array) -> None:
    by_channel = planes.swapaxes(0, 1)
    for tap, places, indices in _stretches(runs, step):
        columns[:, tap, :, places] = by_channel[..., indices]
    _zero(columns, holes)


def scatter_columns(columns: Array, runs: Array, holes: Array, step: Any, planes: Array) -> None:
    _zero(columns, holes)
    by_channel = planes.swapaxes(0, 1)
    for tap, places, indices in _stretches(runs, step):
        by_channel[..., indices] += columns[:, tap, :, places]


def locate_maxima(planes: Array, taps: Array, start: Any, indices: Array) -> None:
    first, *others = taps.astype(np.intp)
    best, found = planes.take(first, 1), first
    for tap in others:
        values = planes.take(tap, 1)
        wins = (values > best) | (values != values)
        best, found = np.where(wins, values, best), np.where(wins, tap, found)
    indices[:, int(start) : int(start) + len(first)] = found


def _flat(indices: Array, size: int) -> tuple[Array, Array]:
    """Which indices lie in their plane, and all of them as indices of the planes in a row."""
    return indices.view(np.uint64) < size, indices + size * np.arange(len(indices))[:, None]


def pick(planes: Array, indices: Array, missing: Any, picked: Array) -> None:
    inside, flat = _flat(indices, planes.shape[1])
    picked[...] = (
        np.where(inside, planes.take(flat, mode="clip"), missing) if planes.size else missing
    )


def spread(values: Array, indices: Array, planes: Array) -> None:
    inside, flat = _flat(indices, planes.shape[1])
    np.add.at(planes.reshape(-1), flat[inside], values[inside])
