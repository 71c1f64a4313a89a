"""Sums of products, generated for their shape: matrix products and convolutions alike.

A tile of the result stays in registers while the summed dimensions run. Each step broadcasts one
element of the left operand for each row, against one wide vector of the right operand. A complex
tile keeps two sums, for the left operand's real and imaginary parts, so the loop needs no shuffle
and the bits cost only signs at the end. The finished tile then goes through an epilogue of stores.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.codegen.expression import Complex
from autobit.codegen.ir import Function, Index, Typed
from autobit.codegen.loops import KERNEL_PARAMETERS, Access, Elements, Store
from autobit.codegen.tracing import load
from autobit.codegen.vectors import Vectors, element_type
from autobit.core.bits import CONJ, NEG
from autobit.core.layout import Shape

# Single precision drifts when it sums a long run in order, so a longer one is summed in blocks.
_LONGEST_RUN = 1024


class Contraction(NamedTuple):
    """Accesses 0 and 1 are the operands; their strides cover `extents` and then `depth`.

    The left one does not step along `columns`, nor the right one along `rows`. A complex right
    operand is contiguous along `columns`. In the stores, `product` stands for the sum.
    """

    extents: Shape
    depth: Shape
    rows: int
    columns: int
    accesses: Sequence[Access]
    stores: Sequence[Store]


def product(dtype: np.dtype[Any], left_bits: int, right_bits: int) -> Any:
    """The finished sum. To the epilogue, accesses 0 and 1 are the two tiles of sums."""
    total = load(0, dtype)
    if dtype.kind == "c":
        by_real, by_imag = total, load(1, dtype)
        left, right = (-1 if bits & CONJ else 1 for bits in (left_bits, right_bits))

        def signed_sum(x: Any, x_sign: int, y: Any, y_sign: int) -> Any:
            x = x if x_sign > 0 else 0 - x
            return x + y if y_sign > 0 else x - y

        total = Complex(
            signed_sum(by_real.real, 1, by_imag.imag, -left * right),
            signed_sum(by_real.imag, right, by_imag.real, left),
        )
    return 0 - total if (left_bits ^ right_bits) & NEG else total


@functools.lru_cache(maxsize=1024)
def choose_tile(rows: int, columns: int, dtype: np.dtype[Any], vector_bytes: int) -> Shape:
    """The rows and columns of the tile that fits the registers and takes the fewest cycles."""
    registers, lanes = 32 if vector_bytes == 64 else 16, vector_bytes // dtype.itemsize
    sums = 2 if dtype.kind == "c" else 1

    def cycles(height: int, width: int) -> float:
        vectors = -(-width // lanes)
        loads = sums * height + (vectors if width >= lanes else 2 * width.bit_count())
        # Two multiply-adds or loads a cycle, and four cycles until a sum can be added to again.
        return max(sums * height * vectors / 2, loads / 2 + 0.5, 4) + loads / 16

    def cost(tile: Shape) -> float:
        heights, widths = _pieces(rows, tile[0]), _pieces(columns, tile[1])
        total = sum(m * n * cycles(h, w) for h, m in heights for w, n in widths)
        # Each shape of tile is compiled separately.
        return total * (1 + 0.02 * len(heights) * len(widths))

    tiles = [
        (height, min(vectors * lanes, columns))
        for vectors in range(1, 5)
        for height in range(1, min(rows, 12, (registers - 1 - vectors) // (sums * vectors)) + 1)
    ]
    return min(tiles, key=cost)


def _pieces(total: int, size: int) -> list[tuple[int, int]]:
    """The sizes of the whole pieces and of the rest, each with its count."""
    return [(size, total // size)] + [(total % size, 1)] * bool(total % size)


def outer_extent(contraction: Contraction, vector_bytes: int) -> int:
    """The range that `start` and `stop` cut: the first untiled dimension, or the tiles of rows."""
    extents, _, rows, columns, accesses, _ = contraction
    untiled = [n for dim, n in enumerate(extents) if dim not in (rows, columns) and n > 1]
    height, _ = choose_tile(extents[rows], extents[columns], accesses[0].dtype, vector_bytes)
    return untiled[0] if untiled else -(-extents[rows] // height)


def emit_contraction(contraction: Contraction, vector_bytes: int) -> str:
    return _ContractionWriter(contraction, vector_bytes).function.module()


class _ContractionWriter:
    def __init__(self, contraction: Contraction, vector_bytes: int) -> None:
        self.spec = contraction
        self.function = function = Function("kernel", KERNEL_PARAMETERS)
        extents, _, rows, columns, accesses, _ = contraction
        self.strides: list[Any] = [access.strides for access in accesses]
        self.dtype = accesses[0].dtype
        self.real = np.finfo(self.dtype).dtype
        self.sums = 2 if self.dtype.kind == "c" else 1
        self.height, self.width = choose_tile(
            extents[rows], extents[columns], self.dtype, vector_bytes
        )
        self.lanes = vector_bytes // self.real.itemsize
        self.type = f"<{self.lanes} x {element_type(self.real)}>"
        self.row_bytes = max(self.width * self.dtype.itemsize, vector_bytes)
        self.tiles = [
            function.let(f"alloca i8, i64 {self.height * self.row_bytes}, align 64")
            for _ in range(self.sums)
        ]
        untiled = [dim for dim, n in enumerate(extents) if dim not in (rows, columns) and n > 1]
        pointers = [function.field("%pointers", n, "ptr") for n in range(len(accesses))]
        self.batches(untiled, pointers, ("%start", "%stop"))

    def step(self, pointers: Sequence[str], dim: int, index: Index, scale: int = 1) -> list[str]:
        return [
            self.function.advance(pointer, index, strides[dim] * scale)
            for pointer, strides in zip(pointers, self.strides)
        ]

    def batches(self, dims: list[int], pointers: list[str], cut: tuple[str, str] | None) -> None:
        if not dims:
            return self.row_tiles(pointers, cut)
        start, stop = cut or (0, self.spec.extents[dims[0]])
        self.function.loop(
            start,
            stop,
            1,
            lambda i, _: self.batches(dims[1:], self.step(pointers, dims[0], i), None),
        )

    def row_tiles(self, pointers: list[str], cut: tuple[str, str] | None) -> None:
        function, rows, first = self.function, self.spec.rows, 0
        for height, count in _pieces(self.spec.extents[rows], self.height):
            bounds: list[Index] = [first, first + count]
            if cut:
                bounds = [
                    function.let(function.call_text("i64", name, [("i64", a), ("i64", str(b))]))
                    for name, a, b in zip(("llvm.smax.i64", "llvm.smin.i64"), cut, bounds)
                ]

            def tiles(i: Index, _: list[str], height: int = height) -> None:
                self.column_tiles(self.step(pointers, rows, i, self.height), height)

            function.loop(bounds[0], bounds[1], 1, tiles)
            first += count

    def column_tiles(self, pointers: list[str], height: int) -> None:
        columns, first = self.spec.columns, 0
        for width, count in _pieces(self.spec.extents[columns], self.width):

            def tile(i: Index, _: list[str], width: int = width) -> None:
                self.tile(self.step(pointers, columns, i, self.width), height, width)

            self.function.loop(first, first + count, 1, tile)
            first += count

    def tile(self, pointers: list[str], height: int, width: int) -> None:
        function, spec = self.function, self.spec
        # LLVM keeps an odd-sized vector in scalars between blocks, so each sum is a whole register.
        # The last one of a row moves back over its neighbour, or is padded if it has none.
        reals = width * self.sums
        starts = [max(min(n, reals - self.lanes), 0) for n in range(0, reals, self.lanes)]
        places = [(r, part, n) for r in range(height) for part in range(self.sums) for n in starts]
        zeros = ["zeroinitializer"] * len(places)
        totals = self.summed(len(spec.extents), pointers[:2], min(reals, self.lanes), places, zeros)
        for (row, part, start), total in zip(places, totals):
            offset = row * self.row_bytes + start * self.real.itemsize
            place = function.advance(self.tiles[part], offset)
            function.do(f"store {self.type} {total}, ptr {place}, align 1")

        def finish_row(row: Index, _: list[str]) -> None:
            sums = [function.advance(tile, row, self.row_bytes) for tile in self.tiles]
            places = [sums[0], sums[-1], *self.step(pointers, spec.rows, row)[2:]]
            strides = [self.dtype.itemsize] * 2 + [s[spec.columns] for s in self.strides[2:]]
            Elements(function, width, spec.accesses, places, strides).write(spec.stores)

        function.loop(0, height, 1, finish_row)

    def summed(
        self, dim: int, pointers: list[str], used: int, places: Sequence[Shape], totals: list[str]
    ) -> list[str]:
        """The totals after the summed dimensions from `dim` on. Each has `used` useful lanes."""
        sizes = self.spec.extents + self.spec.depth
        if dim == len(sizes):
            return self.multiply_add(pointers, used, places, totals)
        function, block = self.function, max(_LONGEST_RUN // math.prod(sizes[dim + 1 :]), 1)

        def typed(sums: list[str]) -> list[Typed]:
            return [(self.type, total) for total in sums]

        def add_term(i: Index, sums: list[str]) -> list[str]:
            return self.summed(dim + 1, self.step(pointers, dim, i), used, places, sums)

        def add_block(start: Index, sums: list[str]) -> list[str]:
            stop = function.smallest(function.let(f"add i64 {start}, {block}"), sizes[dim])
            parts = function.loop(start, stop, 1, add_term, typed(["zeroinitializer"] * len(sums)))
            return [function.let(f"fadd {self.type} {a}, {b}") for a, b in zip(sums, parts)]

        if self.real == np.float32 and sizes[dim] > block:
            return function.loop(0, sizes[dim], block, add_block, typed(totals))
        return function.loop(0, sizes[dim], 1, add_term, typed(totals))

    def multiply_add(
        self, pointers: list[str], used: int, places: Sequence[Shape], totals: list[str]
    ) -> list[str]:
        function, size = self.function, self.real.itemsize
        whole, narrow = Vectors(function, self.lanes), Vectors(function, used)
        stride = size if self.sums == 2 else self.strides[1][self.spec.columns]

        @functools.cache
        def left(row: int, part: int) -> str:
            offset = row * self.strides[0][self.spec.rows] + part * size
            return whole.load(function.advance(pointers[0], offset), 0, self.real)

        @functools.cache
        def right(start: int) -> str:
            loaded = narrow.load(function.advance(pointers[1], start, stride), stride, self.real)
            lanes = [min(lane, used) for lane in range(self.lanes)]
            return whole.shuffle(narrow.type(self.real), loaded, "zeroinitializer", lanes)

        name, updated = f"llvm.fmuladd.v{self.lanes}f{8 * size}", []
        for (row, part, start), total in zip(places, totals):
            operands = [(self.type, x) for x in (left(row, part), right(start), total)]
            updated.append(function.let(function.call_text(self.type, name, operands)))
        return updated
