"""A nest of loops over strided operands, vectorised along its innermost dimension.

The function is `kernel(pointers, sizes, start, stop)`: one pointer an access, the sizes left open
(extents first, then strides, in order), and the range of the outermost loop that this call runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from autobit.codegen.expression import Value, constant, from_parts, parts
from autobit.codegen.ir import Function, Index
from autobit.codegen.tracing import load
from autobit.codegen.vectors import Vectors, register
from autobit.core.layout import Shape

KERNEL_PARAMETERS = "ptr %pointers, ptr %sizes, i64 %start, i64 %stop"
_CHEAP_VALUES = 5


class Access(NamedTuple):
    """An operand's dtype and its stride along each loop; None is given at run time."""

    dtype: np.dtype[Any]
    strides: tuple[int | None, ...]


class Store(NamedTuple):
    """Write `value` to an access; or, for a reduction, `combine` it with what is there."""

    access: int
    value: Any
    combine: Callable[[Any, Any], Any] | None = None
    identity: Any = None


class Lookup(NamedTuple):
    """Moves an access by `stride` times an int64 that is read from another, once for each row.

    A negative index counts from the end. One that is still outside `size` is clamped.
    """

    source: int
    access: int
    stride: int
    size: int


class Nest(NamedTuple):
    extents: tuple[int | None, ...]
    accesses: Sequence[Access]
    stores: Sequence[Store]
    lookups: Sequence[Lookup] = ()


def merge_dims(shape: Shape, strides: Sequence[Shape], order: Shape | None) -> list[Shape]:
    """The fewest loops that visit `shape` in `order`: the extents, then each operand's strides."""
    loops: list[list[int]] = []
    for dim in order or range(len(shape)):
        steps = [operand[dim] for operand in strides]
        if shape[dim] == 1:
            continue
        if loops and loops[-1][1:] == [step * shape[dim] for step in steps]:
            loops[-1] = [loops[-1][0] * shape[dim], *steps]
        else:
            loops.append([shape[dim], *steps])
    return list(zip(*(loops or [[1] + [0] * len(strides)])))


def emit_nest(nest: Nest, vector_bytes: int) -> str:
    """The IR of a nest, for vector registers of this size."""
    return _NestWriter(nest, vector_bytes).function.module()


class Elements(Vectors):
    """`width` consecutive elements of every access, from these pointers on."""

    def __init__(
        self,
        function: Function,
        width: int,
        accesses: Sequence[Access],
        pointers: Sequence[str],
        strides: Sequence[Index],
    ) -> None:
        super().__init__(function, width)
        self.accesses, self.pointers, self.strides = accesses, pointers, strides

    def operand(self, access: int, part: int) -> str:
        dtype = self.accesses[access].dtype
        return self.load(self.pointers[access], self.strides[access], dtype, part)

    def write(self, stores: Sequence[Store]) -> None:
        values = [parts(_combined(store)) for store in stores]
        # Every load comes before any store, since a store may overwrite an operand.
        for components in values:
            for component in components:
                self(component)
        for store, components in zip(stores, values):
            self.store(self.pointers[store.access], self.strides[store.access], components)


class _NestWriter:
    def __init__(self, nest: Nest, vector_bytes: int) -> None:
        self.nest = nest
        self.function = function = Function("kernel", KERNEL_PARAMETERS)
        position = count()

        def given(size: int | None) -> Index:
            return function.field("%sizes", next(position)) if size is None else size

        self.extents = [given(extent) for extent in nest.extents]
        self.strides = [[given(stride) for stride in access.strides] for access in nest.accesses]
        narrowest = min(a.dtype.itemsize // (1 + (a.dtype.kind == "c")) for a in nest.accesses)
        mixed = any(access.dtype.itemsize > narrowest for access in nest.accesses)
        self.width = vector_bytes // (max(narrowest, 4) if mixed else narrowest)
        # A reduction along the innermost loop stays in registers until its row ends.
        self.rowwise = [s for s in nest.stores if s.combine and self.strides[s.access][-1] == 0]
        # A loop of a few instructions on contiguous memory is bound by its own branch.
        contiguous = all(a.strides[-1] in (0, a.dtype.itemsize) for a in nest.accesses)
        cheap = sum(_size(part) for x in nest.stores for part in parts(x.value)) <= _CHEAP_VALUES
        self.unrolling = 4 if contiguous and cheap and not self.rowwise else 1
        self.loop(0, [function.field("%pointers", n, "ptr") for n in range(len(nest.accesses))])

    def loop(self, depth: int, pointers: list[str]) -> None:
        start, stop = ("%start", "%stop") if depth == 0 else (0, self.extents[depth])
        if depth == len(self.extents) - 1:
            self.row(self.looked_up(pointers), start, stop)
        else:
            self.function.loop(
                start, stop, 1, lambda i, _: self.loop(depth + 1, self.step(pointers, depth, i))
            )

    def step(self, pointers: list[str], depth: int, index: Index) -> list[str]:
        return [self.function.advance(p, index, s[depth]) for p, s in zip(pointers, self.strides)]

    def looked_up(self, pointers: list[str]) -> list[str]:
        moved, let = list(pointers), self.function.let
        for index, access, stride, size in self.nest.lookups:
            given = let(f"load i64, ptr {pointers[index]}, align 1")
            negative = let(f"icmp slt i64 {given}, 0")
            wrapped = let(
                f"select i1 {negative}, i64 {let(f'add i64 {given}, {size}')}, i64 {given}"
            )
            bounds = [("i64", wrapped), ("i64", str(size - 1))]
            clamped = let(self.function.call_text("i64", "llvm.umin.i64", bounds))
            moved[access] = self.function.advance(moved[access], clamped, stride)
        return moved

    def row(self, pointers: list[str], start: Index, stop: Index) -> None:
        function, full = self.function, Vectors(self.function, self.width)
        identities = [part for store in self.rowwise for part in parts(self.identity(store))]
        totals = [full(identity) for identity in identities]
        # A row of known length ends in one short vector, and any other in single elements.
        tail = stop % self.width or 1 if isinstance(stop, int) else 1
        for lanes in dict.fromkeys([self.width * self.unrolling, self.width, tail]):
            end = self.end_of_whole_vectors(start, stop, lanes)

            def body(i: Index, totals: list[str], lanes: int = lanes) -> list[str]:
                return self.body(self.step(pointers, -1, i), lanes, totals)

            carried = [(full.type(part.dtype), total) for part, total in zip(identities, totals)]
            totals, start = function.loop(start, end, lanes, body, carried), end
        for store in self.rowwise:
            self.finish_row(store, pointers, [totals.pop(0) for _ in parts(store.value)])

    def end_of_whole_vectors(self, start: Index, stop: Index, lanes: int) -> Index:
        if isinstance(start, int) and isinstance(stop, int):
            return stop - (stop - start) % lanes
        let = self.function.let
        rest = let(f"urem i64 {let(f'sub i64 {stop}, {start}')}, {lanes}")
        return let(f"sub i64 {stop}, {rest}")

    def identity(self, store: Store) -> Any:
        return constant(store.identity, store.value.dtype)

    def elements(self, pointers: list[str], width: int) -> Elements:
        strides = [strides[-1] for strides in self.strides]
        return Elements(self.function, width, self.nest.accesses, pointers, strides)

    def body(self, pointers: list[str], width: int, totals: list[str]) -> list[str]:
        elements, full = self.elements(pointers, width), Vectors(self.function, self.width)
        remaining = iter(totals)
        updated: list[str] = []
        for store in self.rowwise:
            assert store.combine
            lanes = [elements(part) for part in parts(store.value)]
            if width < self.width:
                lanes = self.padded(elements, store, lanes)
            total = _in_registers(store, [next(remaining) for _ in lanes])
            updated += map(full, parts(store.combine(total, _in_registers(store, lanes))))
        reduced = {store.access for store in self.rowwise}
        elements.write([store for store in self.nest.stores if store.access not in reduced])
        return updated

    def padded(self, vectors: Vectors, store: Store, lanes: list[str]) -> list[str]:
        """A short vector filled up to the full width with the reduction's identity."""
        picks = [min(lane, vectors.width) for lane in range(self.width)]
        return [
            vectors.shuffle(vectors.type(identity.dtype), name, vectors(identity), picks)
            for name, identity in zip(lanes, parts(self.identity(store)))
        ]

    def finish_row(self, store: Store, pointers: list[str], total: list[str]) -> None:
        assert store.combine
        width, dtype = self.width, parts(store.value)[0].dtype
        while width > 1:
            wide, width = Vectors(self.function, width).type(dtype), width // 2
            half = Vectors(self.function, width)
            low, high = (
                _in_registers(store, [half.shuffle(wide, name, "poison", lanes) for name in total])
                for lanes in (range(width), range(width, 2 * width))
            )
            total = [half(part) for part in parts(store.combine(low, high))]
        self.elements(pointers, 1).write([store._replace(value=_in_registers(store, total))])


def _size(value: Value, room: int = _CHEAP_VALUES) -> int:
    """The nodes of an expression, counted until there are more than `room`."""
    count = 1
    for operand in value.operands:
        if count <= room:
            count += _size(operand, room - count)
    return count


def _in_registers(store: Store, names: list[str]) -> Any:
    return from_parts(store.value.dtype, lambda dtype, at: register(names[at], dtype))


def _combined(store: Store) -> Any:
    if store.combine is None:
        return store.value
    return store.combine(load(store.access, store.value.dtype), store.value)
