"""A copy whose two sides are contiguous along different dimensions, square tile by square tile."""

from __future__ import annotations

import functools
from typing import Any

from autobit.core.layout import Shape
from autobit.core.symbols import is_symbolic
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.loops import KERNEL_PARAMETERS
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.vectors import Vectors

_ELEMENTS = {4: "float", 8: "double", 16: "i128"}


def tile_size(shortest: int, itemsize: int, processor: Processor) -> int:
    """The side of the largest tile that fits the vectors, the registers and both dimensions."""
    return min(processor.vector_bytes // itemsize, 8, 1 << shortest.bit_length() - 1)


def _transposed(vectors: Vectors, type: str, rows: list[str]) -> list[str]:
    """The columns of a square."""
    side = len(rows)
    for bit in range(side.bit_length() - 1):
        # Swap this bit of the row's number with the same bit of the element's.
        step = 1 << bit
        low = [n - step + side if n & step else n for n in range(side)]
        high = [n + side if n & step else n + step for n in range(side)]
        rows = [
            vectors.shuffle(type, rows[n & ~step], rows[n | step], high if n & step else low)
            for n in range(side)
        ]
    return rows


@functools.lru_cache(maxsize=256)
def emit_transposition(
    counts: Shape, extents: Shape, strides: tuple[Shape, Shape], itemsize: int, side: int
) -> str:
    """Copy pointer 0 to pointer 1, of which the first is contiguous along the last but one
    dimension and the second along the last. Those two are at least `side` long, and `counts` has
    the number of tiles for them. A last tile that does not fit moves back over its neighbour.
    One whose size is a formula may be shorter, and then the elements are copied one by one.
    """
    function = Function("kernel", KERNEL_PARAMETERS)
    type = f"<{side} x {_ELEMENTS[itemsize]}>"

    def tile(source: str, target: str) -> None:
        vectors = Vectors(function, side)
        places = [function.advance(source, n, strides[0][-1]) for n in range(side)]
        rows = [function.let(f"load {type}, ptr {place}, align 1") for place in places]
        for n, row in enumerate(_transposed(vectors, type, rows)):
            place = function.advance(target, n, strides[1][-2])
            function.do(f"store {type} {row}, ptr {place}, align 1")

    def by_elements(dim: int, pointers: list[str], bounds: tuple[Index, Index]) -> None:
        def body(index: Index, _: list[str]) -> None:
            moved = [function.advance(p, index, s[dim]) for p, s in zip(pointers, strides)]
            if dim < len(extents) - 1:
                return by_elements(dim + 1, moved, (0, extents[dim + 1]))
            value = function.let(f"load i{8 * itemsize}, ptr {moved[0]}, align 1")
            function.do(f"store i{8 * itemsize} {value}, ptr {moved[1]}, align 1")

        function.loop(*bounds, 1, body)

    def loop(dim: int, pointers: list[str]) -> None:
        def body(index: Index, _: list[str]) -> None:
            if dim >= len(extents) - 2:
                start = function.let(f"mul i64 {index}, {side}")
                index = function.smallest(start, extents[dim] - side)
            moved = [function.advance(p, index, s[dim]) for p, s in zip(pointers, strides)]
            tile(*moved) if dim == len(extents) - 1 else loop(dim + 1, moved)

        function.loop(0 if dim else "%start", counts[dim] if dim else "%stop", 1, body)

    pointers = [function.field("%pointers", n, "ptr") for n in range(2)]
    if any(map(is_symbolic, extents[-2:])):
        bounds: Any = "%start", "%stop"
        if len(extents) == 2:
            start, stop = (function.let(f"mul i64 {x}, {side}") for x in bounds)
            bounds = start, function.smallest(stop, extents[0])
        is_short = function.let(f"icmp slt i64 {function.smallest(*extents[-2:])}, {side}")
        function.only_if(is_short, lambda: by_elements(0, pointers, bounds))
        function.return_if(is_short, "")
    loop(0, pointers)
    return function.module()
