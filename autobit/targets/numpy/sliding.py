"""Where a sliding window reads, as tables that serve any number of dimensions.

A plane is one channel of one sample, flattened. A tap is one element of the window and a position
is one placement of it, both counted in row-major order. Every index in a table is inside the plane,
and that is what keeps the loops of `sliding_loops.py` in bounds.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from autobit.core.layout import Array, Shape
from autobit.core.loading import on_first_need
from autobit.targets.numpy import sliding_steps
from autobit.targets.numpy.plans import MOST_WITHOUT_NUMBA, waits_once


class Window(NamedTuple):
    """A window's path over `input`, an entry for each spatial dimension.

    It starts `padding` before the input and takes `output` steps, wherever that ends.
    """

    input: Shape
    kernel: Shape
    stride: Shape
    padding: Shape
    dilation: Shape
    output: Shape

    @property
    def taps(self) -> int:
        return math.prod(self.kernel)

    @property
    def positions(self) -> int:
        return math.prod(self.output)


class Runs(NamedTuple):
    """What each tap reads at a range of positions, in stretches that step evenly through the plane.

    A row of `runs` is (tap, first position, length, first index). A row of `holes` is a (tap,
    position) in the padding. A run carries on over holes where it can, so that a convolution that
    keeps the width has one long run for each tap instead of one for each row.
    """

    positions: slice
    runs: Array
    holes: Array


@on_first_need
def _compiled_loops() -> Any:
    from autobit.targets.numpy import sliding_loops

    return sliding_loops


def loops(array: Array) -> Any:
    """The module of loops for an operand. Numba takes seconds to import and to compile them."""
    return sliding_steps if waits_once(array.shape, MOST_WITHOUT_NUMBA) else _compiled_loops()


def planes_of(array: Array, leading: Shape, plane: Shape) -> Array:
    """(*leading, index), in the one layout that the loops are compiled for. NumPy checks sizes."""
    return (array if array.flags.carray else array.copy()).reshape(*leading, math.prod(plane))


def ranges(total: int, most: int) -> list[tuple[int, int]]:
    """`range(total)` in pieces of about equal length, none longer than `most`."""
    pieces = -(-total // max(most, 1))
    return [(total * n // pieces, total * (n + 1) // pieces) for n in range(pieces)]


def _coordinates(window: Window, start: int, stop: int) -> Iterator[tuple[int, int, Array]]:
    """For each dimension its size, its dilation, and a coordinate for each tap and position."""
    taps = np.unravel_index(np.arange(window.taps), window.kernel)
    places = np.unravel_index(np.arange(start, stop), window.output)
    for tap, place, size, _, stride, padding, dilation, _ in zip(taps, places, *window):
        yield size, dilation, (tap * dilation - padding)[:, None] + place * stride


def _runs(window: Window, start: int, stop: int) -> Runs:
    index: Any = 0
    inside: Any = True
    for size, _, coordinate in _coordinates(window, start, stop):
        index = index * size + coordinate
        inside = inside & (coordinate >= 0) & (coordinate < size)
    tap, place = np.nonzero(inside)
    index = index[inside]
    origin = index - place * window.stride[-1]
    begins = np.ones(len(tap) + 1, bool)
    begins[1:-1] = (tap[1:] != tap[:-1]) | (origin[1:] != origin[:-1])
    first, last = np.flatnonzero(begins[:-1]), np.flatnonzero(begins[1:])
    runs = np.stack([tap[first], place[first], place[last] - place[first] + 1, index[first]], 1)
    holes = np.stack(np.nonzero(~inside), 1)
    return Runs(slice(start, stop), runs.astype(np.uint64), holes.astype(np.uint64))


@lru_cache(128)
def tiled_runs(window: Window, most_positions: int) -> tuple[Runs, ...]:
    """The runs of all positions, in tiles of a limited length."""
    return tuple(_runs(window, *tile) for tile in ranges(window.positions, most_positions))


@lru_cache(128)
def clamped_taps(window: Window, start: int, stop: int) -> tuple[Array, Array]:
    """The index that each tap reads at each position, and the positions that see only padding.

    A tap in the padding repeats the nearest one inside, which changes neither a maximum nor which
    of several equal elements comes first or last. The input must not be empty.
    """
    index: Any = 0
    blind = np.zeros(stop - start, bool)
    for size, dilation, coordinate in _coordinates(window, start, stop):
        inside = (coordinate >= 0) & (coordinate < size)
        blind |= ~inside.any(0)
        first = coordinate[0] % dilation
        last = size - 1 - (size - 1 - first) % dilation
        index = index * size + coordinate.clip(first, last)
    index[:, blind] = 0
    return index.astype(np.uint64, order="C"), np.flatnonzero(blind)
