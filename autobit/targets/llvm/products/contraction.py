"""Sums of products, generated for their shape: matrix products and convolutions alike.

A tile of the result stays in registers while the summed dimensions run. At best, each step
broadcasts one element of the left operand for each row, against one wide vector of the right
operand; but either may step along the rows and the columns. A complex tile keeps two sums, for the
left operand's real and imaginary parts, so the loop needs no shuffle and the bits cost only signs
at the end. The finished tile then goes through an epilogue of stores.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.bits import bits_of_product
from autobit.core.layout import CACHE_LINE, Shape
from autobit.core.symbols import is_symbolic, sample_of
from autobit.ir.loops import Axes
from autobit.ir.scalar.expression import Complex
from autobit.ir.scalar.tracing import load
from autobit.targets.llvm.builder import Index, Typed
from autobit.targets.llvm.loops import Access, Elements, Store, kernel_function, size_of
from autobit.targets.llvm.memory import Memory, first_lanes
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.products.prefetching import lines_to_fetch
from autobit.targets.llvm.products.tiling import Tile, choose_tile, footprint_of, pieces, usual
from autobit.targets.llvm.vectors import element_type

# Single precision drifts when it sums a long run in order, so a longer one is summed in blocks.
_LONGEST_RUN = 1024
# The turns of an innermost loop, and the multiply-adds that repay compiling each of them.
_MOST_UNROLLED, _WORTH_UNROLLING = 4, 1 << 22
_SHORT_EPILOGUE = 20  # nodes


class Contraction(NamedTuple):
    """Accesses 0 and 1 are the operands; their strides cover `extents` and then `depth`.

    Along the columns, a complex right operand is contiguous, and a left one is so too or does not
    step. In the stores, `product` stands for the sum.
    """

    extents: Shape
    depth: Shape
    axes: Axes
    accesses: Sequence[Access]
    stores: Sequence[Store]


def product(dtype: np.dtype[Any], left_bits: int, right_bits: int) -> Any:
    """The finished sum. To the epilogue, accesses 0 and 1 are the two tiles of sums."""
    total, (sign, left, right) = load(0, dtype), bits_of_product(left_bits, right_bits).signs
    if dtype.kind == "c":
        by_real, by_imag = total, load(1, dtype)

        def signed_sum(x: Any, x_sign: int, y: Any, y_sign: int) -> Any:
            x = x if x_sign > 0 else 0 - x
            return x + y if y_sign > 0 else x - y

        total = Complex(
            signed_sum(by_real.real, 1, by_imag.imag, -left * right),
            signed_sum(by_real.imag, right, by_imag.real, left),
        )
    return total if sign > 0 else 0 - total


def _tile_of(contraction: Contraction, processor: Processor) -> Tile:
    extents, _, axes, (left, right, *_), _ = contraction
    return choose_tile(extents, (left.strides, right.strides), axes, left.dtype, processor)


def _untiled(contraction: Contraction, processor: Processor) -> tuple[list[int], bool]:
    """The outer loops, and whether threads share the first of them, and not the tiles of rows."""
    extents, _, axes, *_ = contraction
    dims = [dim for dim, n in enumerate(extents) if dim not in axes and n > 1]
    dims = _by_traffic(contraction, dims, processor)
    counts = [*(extents[dim] for dim in dims), _row_tiles(contraction, processor)]
    # The first that two threads share about evenly, or else the one that comes nearest.
    unevenness = [count % 2 / count * (count < 8) for count in map(usual, counts)]
    shared = dims[unevenness.index(min(unevenness)) :][:1]
    return shared + [dim for dim in dims if dim not in shared], bool(shared)


def _by_traffic(contraction: Contraction, dims: list[int], processor: Processor) -> list[int]:
    """An operand that exceeds the cache is fetched again in each turn of a loop that it ignores."""
    shape, operands = contraction.extents + contraction.depth, contraction.accesses[:2]
    sizes = [footprint_of(shape, x.strides, x.dtype.itemsize) for x in operands]

    def traffic(dim: int) -> int:
        again = [
            n for n, x in zip(sizes, operands) if not x.strides[dim] and n > processor.l2_bytes
        ]
        return sum(again) * sample_of(shape[dim])

    return sorted(dims, key=traffic)


def _is_near(contraction: Contraction, dim: int) -> bool:
    """Whether a step along it finds both operands in the cache lines that a tile has just read."""
    return all(abs(sample_of(x.strides[dim])) < CACHE_LINE for x in contraction.accesses[:2])


def _row_tiles(contraction: Contraction, processor: Processor) -> int:
    rows = contraction.extents[contraction.axes.rows]
    height = _tile_of(contraction, processor).height
    return (rows + height - 1) // height


def outer_extent(contraction: Contraction, processor: Processor) -> int:
    """The range that `start` and `stop` cut."""
    dims, is_shared = _untiled(contraction, processor)
    return contraction.extents[dims[0]] if is_shared else _row_tiles(contraction, processor)


def emit_contraction(contraction: Contraction, processor: Processor) -> str:
    return _ContractionWriter(contraction, processor).function.module()


class _ContractionWriter:
    def __init__(self, contraction: Contraction, processor: Processor) -> None:
        self.spec, self.processor = contraction, processor
        self.function = function = kernel_function(processor)
        accesses = contraction.accesses
        self.strides: list[Any] = [access.strides for access in accesses]
        self.dtype = accesses[0].dtype
        self.real = np.finfo(self.dtype).dtype
        self.sums = 2 if self.dtype.kind == "c" else 1
        _, self.height, self.width = _tile_of(contraction, processor)
        self.layers = contraction.extents[contraction.axes.layers]
        self.lanes = processor.lanes(self.real)
        self.type = f"<{self.lanes} x {element_type(self.real)}>"
        # A short epilogue is unrolled, which saves the tile a trip through memory.
        values = [x.value for x in contraction.stores]
        self.is_direct = self.sums == 1 and size_of(values, _SHORT_EPILOGUE) <= _SHORT_EPILOGUE
        self.row_bytes = max(self.width * self.dtype.itemsize, processor.vector_bytes)
        self.tiles = [
            function.let(f"alloca i8, i64 {self.height * self.layers * self.row_bytes}, align 64")
            for _ in range(self.sums)
        ]
        pointers = [function.field("%pointers", n, "ptr") for n in range(len(accesses))]
        untiled, self.cuts_batches = _untiled(contraction, processor)
        self.near = [dim for dim in untiled[self.cuts_batches :] if _is_near(contraction, dim)]
        self.batches([x for x in untiled if x not in self.near], pointers, ("%start", "%stop"))

    def step(self, pointers: Sequence[str], dim: int, index: Index, scale: int = 1) -> list[str]:
        return [
            self.function.advance(pointer, index, strides[dim] * scale)
            for pointer, strides in zip(pointers, self.strides)
        ]

    def batches(self, dims: list[int], pointers: list[str], cut: tuple[str, str] | None) -> None:
        if not dims:
            return self.row_tiles(pointers, cut)
        own, inner = (cut, None) if self.cuts_batches else (None, cut)
        start, stop = own or (0, self.spec.extents[dims[0]])
        self.function.loop(
            start,
            stop,
            1,
            lambda i, _: self.batches(dims[1:], self.step(pointers, dims[0], i), inner),
        )

    def row_tiles(self, pointers: list[str], cut: tuple[str, str] | None) -> None:
        function, rows, first = self.function, self.spec.axes.rows, 0
        if is_symbolic(extent := self.spec.extents[rows]):

            def open_tiles(i: Index, _: list[str]) -> None:
                done = function.let(f"mul i64 {i}, {self.height}")
                left = function.let(f"sub i64 {function.index(extent)}, {done}")
                moved = self.step(pointers, rows, done)
                self.neighbours(self.near, moved, self.height, function.smallest(left, self.height))

            start, stop = cut or (0, (extent + self.height - 1) // self.height)
            function.loop(start, stop, 1, open_tiles)
            return
        for height, count in pieces(self.spec.extents[rows], self.height):
            bounds: list[Index] = [first, first + count]
            if cut:
                bounds = [
                    function.let(function.call_text("i64", name, [("i64", a), ("i64", str(b))]))
                    for name, a, b in zip(("llvm.smax.i64", "llvm.smin.i64"), cut, bounds)
                ]

            def tiles(i: Index, _: list[str], height: int = height) -> None:
                self.neighbours(
                    self.near, self.step(pointers, rows, i, self.height), height, height
                )

            function.loop(bounds[0], bounds[1], 1, tiles)
            first += count

    def neighbours(self, dims: list[int], pointers: list[str], height: int, rows: Index) -> None:
        if not dims:
            return self.column_tiles(pointers, height, rows)

        def turn(i: Index, _: list[str]) -> None:
            self.neighbours(dims[1:], self.step(pointers, dims[0], i), height, rows)

        self.function.loop(0, self.spec.extents[dims[0]], 1, turn)

    def column_tiles(self, pointers: list[str], height: int, rows: Index) -> None:
        """Only `rows` of the tiles' rows exist. The last of those stands in for the others."""
        function, columns, first = self.function, self.spec.axes.columns, 0
        offsets, extent = self.offsets(height, rows), self.spec.extents[columns]
        is_open = is_symbolic(extent)
        runs = [(self.width, extent // self.width)] if is_open else pieces(extent, self.width)
        for width, count in runs:

            def tile(i: Index, _: list[str], width: int = width) -> None:
                self.tile(self.step(pointers, columns, i, self.width), offsets, rows, width, width)

            function.loop(first, first + count, 1, tile)
            first += count
        if is_open:
            fit = self.lanes // self.sums

            def masked_tile(column: Index, _: list[str]) -> None:
                left = function.let(f"sub i64 {function.index(extent)}, {column}")
                moved = self.step(pointers, columns, column)
                self.tile(moved, offsets, rows, fit, function.smallest(left, fit))

            function.loop(first * self.width, extent, fit, masked_tile)

    def offsets(self, height: int, rows: Index) -> list[list[Index]]:
        """Of each row of a tile, in both operands."""
        function, steps = self.function, [x[self.spec.axes.rows] for x in self.strides[:2]]
        numbers: list[Index] = [*range(height)]
        if isinstance(rows, str):
            last = function.let(f"sub i64 {rows}, 1")
            numbers[1:] = [function.smallest(n, last) for n in numbers[1:]]

        def times(n: Index, step: int) -> Index:
            if type(n) is int or not step:
                return function.index(n * step if step else 0)
            return function.let(f"mul i64 {n}, {function.index(step)}")

        return [[times(n, step) for step in steps] for n in numbers]

    def tile(
        self, pointers: list[str], offsets: list[list[Index]], rows: Index, width: int, used: Index
    ) -> None:
        """Only `used` of its columns exist. If that is not known now, a row is one vector."""
        function, spec, height = self.function, self.spec, len(offsets)
        self.row_offsets = offsets
        sizes = dict(zip(spec.axes, (height, self.layers, width)))
        own = (*(sizes.get(dim, 1) for dim in range(len(spec.extents))), *spec.depth)
        self.fetched = [
            lines_to_fetch(x, spec.extents + spec.depth, own, len(spec.depth), self.processor)
            for x in spec.accesses[:2]
        ]
        self.load_end = None
        if used != width:
            self.load_end = first_lanes(function, self.real, self.lanes, used, self.sums)
        # LLVM keeps an odd-sized vector in scalars between blocks, so each sum is a whole register.
        # The last one of a row moves back over its neighbour, or is padded if it has none.
        reals = width * self.sums
        starts = [max(min(n, reals - self.lanes), 0) for n in range(0, reals, self.lanes)]
        cells = itertools.product(range(height), range(self.layers), range(self.sums), starts)
        places = list(cells)
        zeros = ["zeroinitializer"] * len(places)
        totals = self.summed(len(spec.extents), pointers[:2], min(reals, self.lanes), places, zeros)
        if self.is_direct and used == width:
            self.finish_in_registers(pointers, rows, width, [*zip(places, totals)])
            return
        for (row, layer, part, start), total in zip(places, totals):
            offset = (row * self.layers + layer) * self.row_bytes + start * self.real.itemsize
            place = function.advance(self.tiles[part], offset)
            function.do(f"store {self.type} {total}, ptr {place}, align 1")

        def finish_row(row: Index, _: list[str]) -> None:
            sums = [function.advance(x, row, self.layers * self.row_bytes) for x in self.tiles]
            outputs = self.step(pointers, spec.axes.rows, row)
            function.loop(
                0, self.layers, 1, lambda n, _: self.finish(sums, outputs, n, width, used)
            )

        function.loop(0, rows, 1, finish_row)

    def finish_in_registers(
        self, pointers: list[str], rows: Index, width: int, totals: list[tuple[Shape, str]]
    ) -> None:
        function, axes = self.function, self.spec.axes

        def finish_row(row: int) -> None:
            outputs = self.step(pointers, axes.rows, row)
            for (_, layer, _, start), total in (x for x in totals if x[0][0] == row):
                self.finish_vector(total, self.step(outputs, axes.layers, layer), start, width)

        for row in range(len(self.row_offsets)):
            if row and isinstance(rows, str):
                exists = function.let(f"icmp slt i64 {row}, {rows}")
                function.only_if(exists, functools.partial(finish_row, row))
            else:
                finish_row(row)

    def finish_vector(self, total: str, pointers: list[str], start: int, width: int) -> None:
        """The epilogue of one register, but for the lanes in which it overlaps its neighbour."""
        function, columns, skip = self.function, self.spec.axes.columns, -start % self.lanes
        count, moved = min(self.lanes - skip, width), self.step(pointers, columns, start + skip)
        strides = [function.index(x[columns]) for x in self.strides]
        elements = Elements(function, count, self.spec.accesses, moved, strides)
        if count < self.lanes:
            lanes = [skip + min(n, count - 1) for n in range(elements.width)]
            total = elements.shuffle(self.type, total, "poison", lanes)
        elements.in_registers[0] = total
        elements.write(self.spec.stores)

    def finish(
        self, sums: list[str], pointers: list[str], layer: Index, width: int, used: Index
    ) -> None:
        """The epilogue of one layer of one row."""
        function, spec, size = self.function, self.spec, self.dtype.itemsize
        sums = [function.advance(tile, layer, self.row_bytes) for tile in sums]
        places = [sums[0], sums[-1], *self.step(pointers, spec.axes.layers, layer)[2:]]
        strides = [size, size, *(function.index(x[spec.axes.columns]) for x in self.strides[2:])]

        def write(start: Index, count: int) -> None:
            moved = [function.advance(x, start, stride) for x, stride in zip(places, strides)]
            Elements(function, count, spec.accesses, moved, strides).write(spec.stores)

        if used != width:
            half = max(width // 2, 1)
            whole = function.let(f"and i64 {used}, {-half}")
            function.loop(0, whole, half, lambda start, _: write(start, half))
            function.loop(whole, used, 1, lambda start, _: write(start, 1))
            return
        # Three vectors would be computed as four.
        fit = self.lanes // self.sums
        run = 2 * fit if 2 * fit < width <= 3 * fit else width
        for start in range(0, width, run):
            write(start, min(run, width - start))

    def summed(
        self, dim: int, pointers: list[str], used: int, places: Sequence[Shape], totals: list[str]
    ) -> list[str]:
        """The totals after the summed dimensions from `dim` on. Each has `used` useful lanes."""
        sizes = self.spec.extents + self.spec.depth
        if dim == len(sizes):
            return self.multiply_add(pointers, used, places, totals)
        function, extent = self.function, self.function.index(sizes[dim])
        block = max(_LONGEST_RUN // sample_of(math.prod(sizes[dim + 1 :])), 1)

        def typed(sums: list[str]) -> list[Typed]:
            return [(self.type, total) for total in sums]

        def add_term(i: Index, sums: list[str]) -> list[str]:
            moved = self.step(pointers, dim, i)
            for pointer, fetched in zip(moved, self.fetched):
                for offset in fetched.get(dim, ()):
                    function.prefetch(function.advance(pointer, offset))
            return self.summed(dim + 1, moved, used, places, sums)

        def add_block(start: Index, sums: list[str]) -> list[str]:
            stop = function.smallest(function.let(f"add i64 {start}, {block}"), extent)
            parts = function.loop(start, stop, 1, add_term, typed(["zeroinitializer"] * len(sums)))
            return [function.let(f"fadd {self.type} {a}, {b}") for a, b in zip(sums, parts)]

        is_short = dim == len(sizes) - 1 and type(extent) is int and extent <= _MOST_UNROLLED
        if is_short and sample_of(math.prod(sizes)) >= _WORTH_UNROLLING:
            return functools.reduce(lambda sums, i: add_term(i, sums), range(int(extent)), totals)
        if self.real == np.float32 and (isinstance(extent, str) or extent > block):
            return function.loop(0, extent, block, add_block, typed(totals))
        return function.loop(0, extent, 1, add_term, typed(totals))

    def multiply_add(
        self, pointers: list[str], used: int, places: Sequence[Shape], totals: list[str]
    ) -> list[str]:
        function, size = self.function, self.real.itemsize
        memory = Memory(function, used, self.lanes)

        @functools.cache
        def read(n: int, by_row: Index, offset: int, stride: int) -> str:
            place = function.advance(function.advance(pointers[n], by_row), offset)
            if self.load_end and stride:
                return self.load_end(place)
            return memory.load(place, function.index(stride), self.real)

        def factor(n: int, row: int, layer: int, part: int, start: int) -> str:
            _, by_layer, stride = (self.strides[n][dim] for dim in self.spec.axes)
            by_row, offset = self.row_offsets[row][n], layer * by_layer
            if self.sums == 1:
                return read(n, by_row, offset + start * stride, stride)
            if not (n or stride):
                return read(n, by_row, offset + part * size, 0)
            pairs = read(n, by_row, offset + start * size, size)
            doubled = (lane - lane % 2 + part for lane in range(self.lanes))
            return pairs if n else memory.shuffle(self.type, pairs, "poison", doubled)

        name, updated = f"llvm.fmuladd.v{self.lanes}f{8 * size}", []
        for place, total in zip(places, totals):
            operands = [(self.type, x) for x in (factor(0, *place), factor(1, *place), total)]
            updated.append(function.let(function.call_text(self.type, name, operands)))
        return updated
