"""How threads divide a kernel's loops. It follows from the sizes alone, so a run repeats."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from autobit.core.layout import Shape

BLOCK = 256
_MOST_AT_ONCE = 16  # partial sums that one thread adds up
_WARP, _LINE, _PROCESSORS = 32, 128, 132
_OUTPUTS_OF_A_THREAD = 4  # whose loads overlap
_FEWEST_TILED = 1 << 18
_MOST_PARTIAL_SUMS = 1 << 24
# In cycles. These and the estimates below follow from a large GPU's design, and are not fitted.
_LAUNCH, _LOAD, _BARRIER, _START = 4500, 300, 100, 25


class Grid(NamedTuple):
    """The first dimensions count the outputs, and the rest the terms of each."""

    tile: Shape  # the outputs of one thread, along each of the first dimensions
    sharers: int = 1  # threads for one tile: one, or at least one for each output
    are_adjacent: bool = False  # those threads, and not those of neighbouring tiles
    has_parts: bool = False  # the first dimension counts parts of the terms, each summed apart

    @property
    def unrolled(self) -> int:
        """The terms whose loads overlap."""
        return 4 if math.prod(self.tile) == 1 else 2

    @property
    def stages(self) -> list[int]:
        """How many sums of each output are left after each barrier."""
        if self.sharers > _MOST_AT_ONCE:
            return [self.sharers // _MOST_AT_ONCE, 1]
        return [1] if self.sharers > 1 else []

    def tiles(self, extents: Shape) -> Shape:
        return tuple([n if t == 1 else (n + t - 1) // t for n, t in zip(extents, self.tile)])

    def blocks(self, extents: Shape) -> int:
        each = BLOCK // self.sharers
        return (math.prod(self.tiles(extents)) + each - 1) // each


def _along(rank: int, sides: dict[int, int]) -> Shape:
    return tuple([sides.get(dim, 1) for dim in range(rank)])


def for_elements(extents: Shape) -> Grid:
    if math.prod(extents) < _FEWEST_TILED:
        return Grid(_along(len(extents), {}))
    return Grid(_along(len(extents), {extents.index(max(extents)): _OUTPUTS_OF_A_THREAD}))


class Sums(NamedTuple):
    """The loops of some folds, or of a product."""

    outputs: Shape
    terms: Shape
    strides: tuple[Shape, ...]  # of each operand of a term
    longest_side: int  # of a product's tile
    stores: bool  # at each term, which keeps the next one's loads waiting


@functools.lru_cache(maxsize=4096)
def for_sums(sums: Sums) -> tuple[Grid, int]:
    """The quickest grid by estimate, and the count of parts that a second kernel is to add up."""
    return min(estimates(sums), key=lambda x: x[0])[1:]


def estimates(sums: Sums) -> Iterator[tuple[float, Grid, int]]:
    count, outputs = math.prod(sums.terms), math.prod(sums.outputs)
    sharings = [(1, False), *itertools.product((4, 16, 64, BLOCK), (True, False))][:-1]
    for tile, (sharers, are_adjacent) in itertools.product(_tiles(sums), sharings):
        if sharers >= 2 * count or 1 < sharers < math.prod(tile):
            continue
        grid = Grid(tile, sharers, are_adjacent)
        lines = _lines_of_a_term(sums, grid)
        for parts in 1, 4, 16, 64, 256, 1024:
            if parts > 1 and (2 * parts * sharers > count or parts * outputs > _MOST_PARTIAL_SUMS):
                break
            yield _cycles(sums, grid, parts, lines), grid, parts


def _tiles(sums: Sums) -> Iterator[Shape]:
    """A product's tile has rows that only one operand steps along, and columns for the other."""
    dims = range(len(sums.outputs))
    yield _along(len(dims), {})
    if sums.longest_side > 1:
        own = [
            [d for d in dims if x[d] and not y[d]] for x, y in itertools.permutations(sums.strides)
        ]
        longest = [max(x, key=sums.outputs.__getitem__) for x in own if x]
        for side in range(2, sums.longest_side + 1, 2):
            if longest and all(sums.outputs[dim] >= side for dim in longest):
                yield _along(len(dims), dict.fromkeys(longest, side))


def _first_offsets(extents: Shape, strides: Sequence[int], count: int) -> list[int]:
    offsets = [0]
    for extent, stride in zip(extents[::-1], strides[::-1]):
        steps = range(min(extent, -(-count // len(offsets))))
        offsets = [n * stride + x for n in steps for x in offsets]
    return offsets[:count]


def _lines_of_a_term(sums: Sums, grid: Grid) -> int:
    """The cache lines that a warp reads for one term of all its tiles."""
    rank, total = len(sums.outputs), 0
    tiles = (
        max(_WARP // grid.sharers, 1) if grid.are_adjacent else min(BLOCK // grid.sharers, _WARP)
    )
    for strides in sums.strides:
        starts = _first_offsets(grid.tiles(sums.outputs), strides[:rank], tiles)
        steps = _first_offsets(sums.terms, strides[rank:], _WARP // tiles)
        loads = math.prod([side for side, stride in zip(grid.tile, strides) if stride])
        total += loads * len({(x + y) // _LINE for x in {*starts} for y in steps})
    return total


def _cycles(sums: Sums, grid: Grid, parts: int, lines: int) -> float:
    """A processor is busy with one warp at a time, but the waits of a few blocks overlap."""
    lanes, stages = math.prod(grid.tile), len(grid.stages)
    blocks = -(-parts * grid.blocks(sums.outputs) // _PROCESSORS)
    turns = -(-math.prod(sums.terms) // (grid.sharers * parts))
    divisions = (len(sums.terms) - 1) * (grid.sharers * parts > 1)
    term = max(lines, (lanes + 6 * math.sqrt(lanes)) / 4 + 4 * divisions)
    busy = BLOCK // _WARP * (_START * (1 + stages / 2) + 4 * lanes + turns * term)
    loads = turns if sums.stores else sum(divmod(turns, grid.unrolled))
    waits = _LOAD * (2 + loads) + _BARRIER * stages
    resident = 6 if lanes == 1 else 3
    second = _LAUNCH + parts * math.prod(sums.outputs) / (2 * _PROCESSORS) if parts > 1 else 0
    return blocks * busy + -(-blocks // resident) * waits + second
