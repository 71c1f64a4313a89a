"""The shape of a contraction's tile, and the cycles that it is expected to take."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.core.layout import Shape
from autobit.core.symbols import is_symbolic, sample_of
from autobit.ir.loops import Axes
from autobit.targets.llvm.processor import Processor

MOST_ROWS = 12
_USUAL_EXTENT = 192
_MOST_ROWS_APART = 6  # where each needs a register for its address


class Tile(NamedTuple):
    cycles: float  # for one term of all the sums along the three axes
    height: int
    width: int


class _Factor(NamedTuple):
    steps_by_row: bool
    steps_by_layer: bool
    # In elements, and 3 for any further: 0 is broadcast, and beyond 2 each lane is fetched alone.
    lane_stride: int


def usual(extent: int) -> int:
    """For a formula, a size that suits every tile."""
    return _USUAL_EXTENT if is_symbolic(extent) else extent


def pieces(total: int, size: int) -> list[tuple[int, int]]:
    """The sizes of the whole pieces and of the rest, each with its count."""
    return [(size, total // size)] + [(total % size, 1)] * bool(total % size)


def footprint_of(shape: Shape, strides: Sequence[Any], itemsize: int) -> int:
    """The bytes that an operand takes in the cache."""
    steps = [(sample_of(n), abs(sample_of(stride))) for n, stride in zip(shape, strides) if stride]
    span = itemsize + sum((n - 1) * stride for n, stride in steps)
    return min(math.prod(n for n, _ in steps) * itemsize, span)


def panel_columns(dtype: np.dtype[Any], processor: Processor) -> int:
    """The width of a tile whose six rows of sums leave a quarter of the registers free."""
    return processor.vector_registers // 8 * processor.lanes(dtype)


def choose_tile(
    extents: Shape, strides: Sequence[Any], axes: Axes, dtype: np.dtype[Any], processor: Processor
) -> Tile:
    """The quickest tile that fits the registers, for two operands with these strides."""
    near = [0, dtype.itemsize, 2 * dtype.itemsize]
    steps = ([operand[dim] for dim in axes] for operand in strides)
    factors = [_Factor(r != 0, s != 0, near.index(c) if c in near else 3) for r, s, c in steps]
    rows, layers, columns = (usual(extents[dim]) for dim in axes)
    if is_symbolic(extents[axes.rows]) or any(is_symbolic(x[axes.rows]) for x in strides):
        rows = min(rows, _MOST_ROWS_APART)
    cycles, height, width = _best_tile(rows, layers, columns, tuple(factors), dtype, processor)
    area = math.prod([sample_of(extents[dim]) for dim in axes])
    return Tile(cycles * (area / (rows * layers * columns)), height, width)


@functools.lru_cache(maxsize=4096)
def _best_tile(
    rows: int,
    layers: int,
    columns: int,
    factors: tuple[_Factor, ...],
    dtype: np.dtype[Any],
    processor: Processor,
) -> Tile:
    registers, lanes = processor.vector_registers, processor.lanes(dtype)
    sums, costs = 2 if dtype.kind == "c" else 1, processor.costs
    rate = costs.multiply_adds_per_cycle / (1 if processor.has_fma else 2)

    # When both operands are vectors, memory holds the tile back more than its loads suggest.
    are_vectors = all(factor.lane_stride for factor in factors)
    slowness = 1.7 if are_vectors else 1
    registers -= processor.spare_registers * (1 + sums * are_vectors)

    def cycles(height: int, width: int) -> float:
        vectors, loads = -(-width // lanes), 0.0
        for (steps_by_row, steps_by_layer, stride), parts in zip(factors, (sums, 1)):
            count = (height if steps_by_row else 1) * (layers if steps_by_layer else 1)
            # Without masks, a short vector is read in pieces. A long one straddles cache lines.
            whole = 1.5 if width >= lanes or processor.has_masks else 2 * width.bit_count()
            # Many streams of vectors are more than the nearest cache holds.
            whole *= 2 if count > layers else 1
            loads += parts * count * (1, whole * vectors, 3 * whole * vectors, 2.5 * width)[stride]
        arithmetic, memory = sums * height * layers * vectors / rate, loads / costs.loads_per_cycle
        return max(arithmetic, memory + 0.5, costs.multiply_add_latency) + loads / 16

    def tile(height: int, width: int) -> Tile:
        heights, widths = pieces(rows, height), pieces(columns, width)
        total = sum(m * n * cycles(h, w) for h, m in heights for w, n in widths)
        # Each shape of tile is compiled separately.
        return Tile(slowness * total * (1 + 0.02 * len(heights) * len(widths)), height, width)

    tiles = [Tile(np.inf, 1, 1)]
    for vectors in range(1, min(4, -(-columns // lanes)) + 1):
        room = (registers - 1 - layers * vectors) // (sums * layers * vectors)
        tallest = min(rows, MOST_ROWS, room)
        heights = range(tallest // 2 + 1, tallest + 1)
        tiles += [tile(height, min(vectors * lanes, columns)) for height in heights]
    return min(tiles)
