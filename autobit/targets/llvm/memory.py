"""Vector loads and stores at any stride. They touch no byte that is not an element's own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.ir.scalar.expression import Value
from autobit.targets.llvm.builder import Function, Index, Typed
from autobit.targets.llvm.vectors import Vectors, element_type

_MANGLED = {"float": "f32", "double": "f64"}


def _masked(verb: str, scalar: str, lanes: range, width: int) -> tuple[str, Typed]:
    """The intrinsic that moves only these lanes, and their mask."""
    flags = ", ".join(f"i1 {int(lane in lanes)}" for lane in range(width))
    name = f"llvm.masked.{verb}.v{width}{_MANGLED.get(scalar, scalar)}.p0"
    return name, (f"<{width} x i1>", f"<{flags}>")


def first_lanes(
    function: Function, dtype: np.dtype[Any], width: int, elements: Index, parts: int
) -> Callable[[str], str]:
    """What loads a vector of which only so many elements exist, of `parts` lanes each.

    The count is from 1 to what fits 32 bits. The other lanes may hold anything.
    """
    scalar, size, let = element_type(dtype), dtype.itemsize, function.let
    vectors, type = Vectors(function, width), f"<{width} x {scalar}>"
    if width * size == 16:
        # SSE and NEON have no masks, and LLVM would branch on each lane. The last one is repeated.
        last = let(f"sub i64 {let(f'mul i64 {elements}, {parts * size}')}, {size}")
        offsets = [
            n * size if n < parts else function.smallest(n * size, last) for n in range(width)
        ]

        def by_lanes(pointer: str) -> str:
            places = (function.advance(pointer, offset) for offset in offsets)
            return vectors.pack(scalar, (let(f"load {scalar}, ptr {x}, align 1") for x in places))

        return by_lanes
    counts, numbers = f"<{width} x i32>", ", ".join(f"i32 {n // parts}" for n in range(width))
    count = vectors.pack("i32", [let(f"trunc i64 {elements} to i32")])
    limit = vectors.shuffle(counts, count, count, [0] * width)
    mask = f"<{width} x i1>", let(f"icmp slt {counts} <{numbers}>, {limit}")
    name, rest = (
        f"llvm.masked.load.v{width}f{8 * size}.p0",
        [("i32", "1"), mask, (type, "zeroinitializer")],
    )
    return lambda pointer: let(function.call_text(type, name, [("ptr", pointer), *rest]))


class Memory(Vectors):
    """Lanes that are not used are loaded as zeros."""

    def load(
        self, pointer: str, stride: Index, dtype: np.dtype[Any], part: int = 0, masks: bool = True
    ) -> str:
        """One component of elements that lie `stride` bytes apart."""
        component = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
        scalar, size = element_type(component, in_memory=True), component.itemsize
        used, width, type = self.used, self.width, f"<{self.width} x {scalar}>"

        def skip(count: int) -> str:
            return self.let(f"getelementptr i8, ptr {pointer}, i64 {count * size}")

        if stride == 0:
            loaded = self.splat(scalar, self.let(f"load <1 x {scalar}>, ptr {skip(part)}, align 1"))
        elif used == 1 or stride == size:
            loaded = self._read(scalar, skip(part), masks)
        elif stride == -size and dtype.kind != "c":
            forwards, lanes = self._read(scalar, skip(1 - used), masks), [*range(used)][::-1]
            loaded = self.shuffle(type, forwards, "poison", lanes + [width - 1] * (width - used))
        elif stride == 2 * size:
            # Every other real. A lone component must not read past its last element.
            second = used - (dtype.kind != "c")
            halves = self._read(scalar, pointer, masks), self._read(scalar, skip(second), masks)
            lanes = [n if n < used else n - second + width for n in range(part, 2 * used, 2)]
            loaded = self.shuffle(type, *halves, lanes + [width - 1] * (width - used))
        else:
            places = (self.function.advance(skip(part), n, stride) for n in range(used))
            loaded = self.pack(
                scalar, (self.let(f"load {scalar}, ptr {x}, align 1") for x in places)
            )
        if dtype.kind == "b":
            return self.let(f"icmp ne {type} {loaded}, zeroinitializer")
        return loaded

    def _read(self, scalar: str, pointer: str, masks: bool) -> str:
        used, width = self.used, self.width
        if used.bit_count() > 1 and masks and self.function.has_masks:
            (name, mask), type = (
                _masked("load", scalar, range(used), width),
                f"<{width} x {scalar}>",
            )
            arguments = [("ptr", pointer), ("i32", "1"), mask, (type, "zeroinitializer")]
            return self.let(self.function.call_text(type, name, arguments))
        type = f"<{used} x {scalar}>"
        loaded, lanes = self.let(f"load {type}, ptr {pointer}, align 1"), range(width)
        if used == width:
            return loaded
        return self.shuffle(type, loaded, "zeroinitializer", (min(lane, used) for lane in lanes))

    def store(self, pointer: str, stride: Index, components: Sequence[Value], masks: bool) -> None:
        """Write elements, each of one or two components, `stride` bytes apart."""
        dtype, used, function = components[0].dtype, self.used, self.function
        scalar, masks = element_type(dtype, in_memory=True), masks and function.has_masks
        type, names = f"<{self.width} x {scalar}>", [self(value) for value in components]
        if dtype.kind == "b":
            names = [self.let(f"zext {self.type(dtype)} {names[0]} to {type}")]
        parts = len(names)
        is_dense = used == 1 or stride == dtype.itemsize * parts
        if is_dense or (masks and stride == 2 * dtype.itemsize):
            step = 1 if is_dense else 2
            lanes = range(0, used * parts * step, step)
            is_whole = is_dense and (used == self.width or not masks)
            count = len(lanes) if is_whole else self.width * parts * step
            picks = (n // step // parts + self.width * (n % parts) for n in range(count))
            woven = f"<{count} x {scalar}>", self.shuffle(type, names[0], names[-1], picks)
            if is_whole:
                function.do(f"store {' '.join(woven)}, ptr {pointer}, align 1")
            else:
                name, mask = _masked("store", scalar, lanes, count)
                arguments = [woven, ("ptr", pointer), ("i32", "1"), mask]
                function.do(function.call_text("void", name, arguments))
            return
        for lane in range(used):
            element = function.advance(pointer, lane, stride)
            for part, name in enumerate(names):
                single = self.let(f"extractelement {type} {name}, i32 {lane}")
                place = function.advance(element, part, dtype.itemsize)
                function.do(f"store {scalar} {single}, ptr {place}, align 1")
