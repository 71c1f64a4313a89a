"""The matrix product of eager mode: one kernel for all sizes, so that no new shape compiles.

A panel of the right operand is copied to the stack, with all the bits folded in and zeros for
padding, and tiles of the result stay in registers while they pass over it. A complex element of
the panel becomes two real rows, which the left operand's real and imaginary parts multiply.
"""

from __future__ import annotations

import functools
from typing import Any, NamedTuple

import numpy as np

from autobit.targets.llvm.builder import Index
from autobit.targets.llvm.loops import kernel_function
from autobit.targets.llvm.memory import first_lanes, masked_load
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.products.tiling import panel_columns
from autobit.targets.llvm.transposition import transposed
from autobit.targets.llvm.vectors import Vectors, element_type

TILE_ROWS = 6
_PANEL_ROWS = 128  # real ones, which fill the nearest cache


class Sizes(NamedTuple):
    """What the kernel is told. Strides are in bytes, and `out` is dense within a row.

    Task `t` is part `t % parts` of matrix `t // parts`, and matrices count through two dimensions.
    """

    rows: Any
    columns: Any
    depth: Any
    a_row: Any
    a_column: Any
    b_step: Any  # along the dimension in which it is not dense
    out_row: Any
    parts: Any
    part_rows: Any
    part_columns: Any
    by_rows: Any  # 1 if the parts are rows, and 0 if they are columns
    inner_batch: Any
    a_outer: Any
    a_inner: Any
    b_outer: Any
    b_inner: Any
    out_outer: Any
    out_inner: Any
    sign: Any  # these three are 1, or -1 for a bit
    a_conj: Any
    b_conj: Any


@functools.cache
def emit_gemm(dtype: np.dtype[Any], b_is_transposed: bool, processor: Processor) -> str:
    return _Writer(dtype, b_is_transposed, processor).function.module()


class _Writer:
    def __init__(self, dtype: np.dtype[Any], b_is_transposed: bool, processor: Processor) -> None:
        self.function = function = kernel_function(processor)
        self.real = real = np.finfo(dtype).dtype
        self.size, self.vector_bytes = dtype.itemsize, processor.vector_bytes
        self.b_is_transposed = b_is_transposed
        self.reals = dtype.itemsize // real.itemsize  # in an element
        self.side = processor.lanes(dtype)  # elements in a vector
        self.width = panel_columns(dtype, processor)
        self.lanes, self.scalar = processor.lanes(real), element_type(real)
        self.type = f"<{self.lanes} x {self.scalar}>"
        self.suffix = f"v{self.lanes}f{8 * real.itemsize}"
        self.row_bytes = self.width * self.size
        self.panel = function.let(f"alloca i8, i64 {_PANEL_ROWS * self.row_bytes}, align 64")
        self.sizes = s = Sizes(*(function.field("%sizes", n) for n in range(len(Sizes._fields))))
        self.signs = [
            self.alternating(s.sign, self.integer("mul", s.sign, s.b_conj)),
            self.alternating(self.integer("sub", 0, s.a_conj), s.a_conj),
        ]
        function.loop("%start", "%stop", 1, lambda task, _: self.task(task))

    @property
    def vectors(self) -> Vectors:
        # A new one each time, since it reuses registers, which may be those of another block.
        return Vectors(self.function, self.lanes)

    def integer(self, operation: str, x: Index, y: Index) -> str:
        return self.function.let(f"{operation} i64 {x}, {y}")

    def left(self, total: Index, done: Index, most: Index) -> str:
        return self.function.smallest(self.integer("sub", total, done), most)

    def alternating(self, even: Index, odd: Index) -> str:
        pair = [self.function.let(f"sitofp i64 {x} to {self.scalar}") for x in (even, odd)]
        packed = self.vectors.pack(self.scalar, pair)
        return self.vectors.shuffle(self.type, packed, packed, [n % 2 for n in range(self.lanes)])

    def mask(self, elements: Index) -> tuple[str, str]:
        return first_lanes(self.function, self.lanes, elements, self.reals)

    def load(self, pointer: str, mask: tuple[str, str] | None = None) -> str:
        if mask is None:
            return self.function.let(f"load {self.type}, ptr {pointer}, align 1")
        return masked_load(self.function, self.real, self.lanes, pointer, mask)

    def store(self, value: str, pointer: str, mask: tuple[str, str] | None = None) -> None:
        if mask is None:
            return self.function.do(f"store {self.type} {value}, ptr {pointer}, align 1")
        arguments = [(self.type, value), ("ptr", pointer), ("i32", "1"), mask]
        name = f"llvm.masked.store.{self.suffix}.p0"
        self.function.do(self.function.call_text("void", name, arguments))

    def task(self, task: Index) -> None:
        function, s, advance = self.function, self.sizes, self.function.advance
        matrix, part = self.integer("udiv", task, s.parts), self.integer("urem", task, s.parts)
        outer, inner = (self.integer(name, matrix, s.inner_batch) for name in ("udiv", "urem"))
        steps = (s.a_outer, s.a_inner), (s.b_outer, s.b_inner), (s.out_outer, s.out_inner)
        a, b, out = (
            advance(advance(function.field("%pointers", n, "ptr"), outer, far), inner, near)
            for n, (far, near) in enumerate(steps)
        )
        down = self.integer("mul", part, s.by_rows)
        top = self.integer("mul", down, s.part_rows)
        first = self.integer("mul", self.integer("sub", part, down), s.part_columns)
        a, out = advance(a, top, s.a_row), advance(out, top, s.out_row)
        rows = self.left(s.rows, top, s.part_rows)
        end = function.smallest(self.integer("add", first, s.part_columns), s.columns)
        b_row, b_column = (self.size, s.b_step)[:: 1 if self.b_is_transposed else -1]
        deepest = _PANEL_ROWS // self.reals

        def panel(column: Index, k: Index) -> None:
            width, depth = self.left(end, column, self.width), self.left(s.depth, k, deepest)
            self.pack(advance(advance(b, column, b_column), k, b_row), width, depth)
            self.tiles(
                advance(a, k, s.a_column), advance(out, column, self.size), rows, width, k, depth
            )

        function.loop(
            first,
            end,
            self.width,
            lambda column, _: function.loop(0, s.depth, deepest, lambda k, _: panel(column, k)),
        )

    def put(self, vector: str, k: Index, column: Index) -> None:
        function = self.function
        place = function.advance(self.panel, k, self.reals * self.row_bytes)
        place = function.advance(place, column, self.size)
        for part in range(self.reals):
            if part:
                swap = [n ^ 1 for n in range(self.lanes)]
                vector = self.vectors.shuffle(self.type, vector, vector, swap)
            vector = function.let(f"fmul {self.type} {vector}, {self.signs[part]}")
            self.store(vector, function.advance(place, part, self.row_bytes))

    def pack(self, b: str, width: Index, depth: Index) -> None:
        function, step, advance = self.function, self.sizes.b_step, self.function.advance

        def straight(column: Index, _: list[str]) -> None:
            top, mask = advance(b, column, self.size), self.mask(self.integer("sub", width, column))
            function.loop(
                0,
                depth,
                1,
                lambda k, _: self.put(self.load(advance(top, k, step), mask), k, column),
            )

        def turned(column: Index, _: list[str]) -> None:
            last = self.integer("sub", width, 1)

            def square(k: Index, _: list[str]) -> None:
                top, mask = advance(b, k, self.size), self.mask(self.integer("sub", depth, k))
                # The last column stands in for those past it.
                numbers = [
                    function.smallest(self.integer("add", column, n), last)
                    for n in range(self.side)
                ]
                read = [self.load(advance(top, n, step), mask) for n in numbers]
                for n, row in enumerate(transposed(self.vectors, self.type, read, self.reals)):
                    self.put(row, self.integer("add", k, n), column)

            function.loop(0, depth, self.side, square)

        function.loop(0, width, self.side, turned if self.b_is_transposed else straight)

    def tiles(self, a: str, out: str, rows: Index, width: Index, k: Index, depth: Index) -> None:
        needed = self.integer("udiv", self.integer("add", width, self.side - 1), self.side)
        for count in range(1, self.width // self.side + 1):

            def column_of_tiles(count: int = count) -> None:
                mask = self.mask(self.integer("sub", width, (count - 1) * self.side))
                masks = [*[None] * (count - 1), mask]
                self.function.loop(
                    0, rows, TILE_ROWS, lambda top, _: self.tile(a, out, top, rows, masks, k, depth)
                )

            self.function.only_if(self.integer("icmp eq", needed, count), column_of_tiles)

    def tile(
        self, a: str, out: str, top: Index, rows: Index, masks: list[Any], k: Index, depth: Index
    ) -> None:
        function, s, advance = self.function, self.sizes, self.function.advance
        # The last row stands in for those past it, and is written more than once.
        last = self.integer("sub", rows, 1)
        numbers = [function.smallest(self.integer("add", top, n), last) for n in range(TILE_ROWS)]
        starts = [advance(a, n, s.a_row) for n in numbers]

        def add_term(term: Index, sums: list[str]) -> list[str]:
            for part in range(self.reals):
                row = advance(
                    advance(self.panel, term, self.reals * self.row_bytes), part, self.row_bytes
                )
                factors = [self.load(advance(row, n, self.vector_bytes)) for n in range(len(masks))]
                old, sums = iter(sums), []
                for start in starts:
                    place = advance(advance(start, term, s.a_column), part, self.size // 2)
                    one = function.let(f"load <1 x {self.scalar}>, ptr {place}, align 1")
                    spread = self.vectors.splat(self.scalar, one)
                    for factor in factors:
                        operands = [(self.type, x) for x in (spread, factor, next(old))]
                        call = function.call_text(
                            self.type, f"llvm.fmuladd.{self.suffix}", operands
                        )
                        sums.append(function.let(call))
            return sums

        zeros = [(self.type, "zeroinitializer")] * (TILE_ROWS * len(masks))
        sums = function.loop(0, depth, 1, add_term, zeros)
        places = [
            (advance(advance(out, n, s.out_row), position, self.vector_bytes), mask)
            for n in numbers
            for position, mask in enumerate(masks)
        ]

        def with_earlier(_: Index, sums: list[str]) -> list[str]:
            earlier = [self.load(*place) for place in places]
            return [function.let(f"fadd {self.type} {x}, {y}") for x, y in zip(earlier, sums)]

        sums = function.loop(
            0, function.smallest(k, 1), 1, with_earlier, [(self.type, x) for x in sums]
        )
        for total, place in zip(sums, places):
            self.store(total, *place)
