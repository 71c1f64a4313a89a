"""The loads and stores of one thread, which takes an element of every operand at a few places."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.ir.scalar.expression import from_parts, parts
from autobit.targets.llvm.builder import Function
from autobit.targets.llvm.loops import Store
from autobit.targets.llvm.vectors import Vectors, element_type, register


def _component(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.finfo(dtype).dtype if dtype.kind == "c" else dtype


def is_atomic(store: Store) -> bool:
    """Whether threads can combine their values in the same element at once."""
    dtype = store.value.dtype
    return store.combine is np.add if dtype.kind == "c" else dtype.itemsize >= 4


def in_registers(dtype: np.dtype[Any], names: Sequence[str]) -> Any:
    return from_parts(dtype, lambda part, at: register(names[at], part))


class Elements(Vectors):
    """Each lane has pointers of its own. `known` has operands that are in registers instead."""

    def __init__(
        self,
        function: Function,
        dtypes: Sequence[np.dtype[Any]],
        lanes: Sequence[Sequence[str]],
        known: dict[int, Sequence[str]] | None = None,
    ) -> None:
        super().__init__(function, len(lanes))
        self._dtypes, self._lanes, self._given = dtypes, lanes, known or {}

    def operand(self, access: int, part: int) -> str:
        if access in self._given:
            return self._given[access][part]
        return self.load(self._dtypes[access], [x[access] for x in self._lanes], part)

    def load(self, dtype: np.dtype[Any], pointers: Sequence[str], part: int = 0) -> str:
        dtype = _component(dtype)
        scalar, size = element_type(dtype, in_memory=True), dtype.itemsize
        places = [self.let(f"getelementptr i8, ptr {x}, i64 {part * size}") for x in pointers]
        loaded = self.pack(
            scalar, (self.let(f"load {scalar}, ptr {x}, align {size}") for x in places)
        )
        if dtype.kind == "b":
            return self.let(f"icmp ne <{self.width} x i8> {loaded}, zeroinitializer")
        return loaded

    def scalars(self, value: Any, lane: int = 0) -> list[str]:
        """Each component in one lane, with the type that it has in memory."""
        found, let = [], self.function.let
        for part in parts(value):
            name = let(f"extractelement {self.type(part.dtype)} {self(part)}, i32 {lane}")
            name = let(f"zext i1 {name} to i8") if part.dtype.kind == "b" else name
            found.append(f"{element_type(part.dtype, in_memory=True)} {name}")
        return found

    def store(self, pointer: str, value: Any, lane: int = 0) -> None:
        size = _component(value.dtype).itemsize
        for n, stored in enumerate(self.scalars(value, lane)):
            self.function.do(
                f"store {stored}, ptr {self.function.advance(pointer, n, size)}, align {size}"
            )

    def write(self, stores: Sequence[Store], exist: Sequence[str] = ()) -> None:
        """`exist` says for each lane whether it has an element, as the first does."""
        # Every load comes before any store, since a store may overwrite an operand.
        for store in stores:
            for part in parts(store.value):
                self(part)

        def write_lane(lane: int) -> None:
            for store in stores:
                self.store(self._lanes[lane][store.access], store.value, lane)

        write_lane(0)
        for lane, condition in enumerate(exist[1:], 1):
            self.function.only_if(condition, lambda lane=lane: write_lane(lane))  # type: ignore[misc]

    def combine_atomically(self, store: Store) -> None:
        function, dtype = self.function, _component(store.value.dtype)
        pointer, size = self._lanes[0][store.access], dtype.itemsize
        order = 'syncscope("device") monotonic'
        if store.combine is np.add:
            operation = "fadd" if dtype.kind == "f" else "add"
            for n, part in enumerate(self.scalars(store.value)):
                place = function.advance(pointer, n, size)
                function.let(f"atomicrmw {operation} ptr {place}, {part} {order}, align {size}")
            return
        assert store.combine is not None
        value, bits, let = register(self(store.value), dtype), f"i{8 * size}", function.let
        again, done = function.fresh("again"), function.fresh("swapped")
        function.do(f"br label %{again}")
        function.begin(again)
        old, lane = let(f"load volatile {bits}, ptr {pointer}, align {size}"), Vectors(function, 1)
        before = register(let(f"bitcast {bits} {old} to {lane.type(dtype)}"), dtype)
        new = let(f"bitcast {lane.type(dtype)} {lane(store.combine(before, value))} to {bits}")
        swap = let(f"cmpxchg ptr {pointer}, {bits} {old}, {bits} {new} {order} monotonic")
        function.do(
            f"br i1 {let(f'extractvalue {{{bits}, i1}} {swap}, 1')}, label %{done}, label %{again}"
        )
        function.begin(done)
