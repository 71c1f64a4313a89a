"""What a tile asks for early, where each term lies on a page that the processor cannot foresee."""

from __future__ import annotations

import itertools
import math

from autobit.core.layout import CACHE_LINE, Shape
from autobit.targets.llvm.loops import Access
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.products.tiling import footprint_of

_PAGE, _FURTHEST = 4096, 16
# In multiply-adds of whole vectors: the wait for memory, and the least that hides one request.
_LATENCY, _WORK_OF_LINE = 1200, 6


def lines_to_fetch(
    operand: Access, shape: Shape, tile: Shape, depth: int, processor: Processor
) -> dict[int, list[int]]:
    """For at most one of the last `depth` dimensions: the offsets to fetch in each of its turns.

    `tile` is the shape of what one tile multiplies.
    """
    strides, summed = operand.strides, range(len(shape) - depth, len(shape))
    if not all(type(n) is int for n in (*shape, *strides)):
        return {}
    steps: Shape = strides  # type: ignore[assignment]
    far = [dim for dim in summed if abs(steps[dim]) > _PAGE and shape[dim] >= _FURTHEST]
    if not far or footprint_of(shape, steps, operand.dtype.itemsize) <= 2 * processor.l2_bytes:
        return {}
    turn = [1 if summed[0] <= dim <= far[-1] else n for dim, n in enumerate(tile)]
    work = math.prod(turn) // processor.lanes(operand.dtype)
    if not 0 < work <= _LATENCY:
        return {}
    places = itertools.product(*(range(0, n * s, s) for n, s in zip(turn, steps) if s))
    lines = sorted({sum(place) // CACHE_LINE * CACHE_LINE for place in places})
    lines.append(lines[-1] + CACHE_LINE)  # since the tile need not start on one
    ahead = min(-(-_LATENCY // work), _FURTHEST) * steps[far[-1]]
    return {far[-1]: [ahead + x for x in lines]} if len(lines) * _WORK_OF_LINE <= work else {}
