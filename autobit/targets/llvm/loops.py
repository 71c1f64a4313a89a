"""A nest of loops over strided operands, vectorised along its innermost dimension.

The function is `kernel(pointers, sizes, start, stop)`: one pointer an access, the sizes left open
(extents first, then strides, in order), and the range of the outermost loop that this call runs.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

import numpy as np

from autobit.ir.scalar.expression import Value, constant, from_parts, parts
from autobit.ir.scalar.tracing import load
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.memory import Memory
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.vectors import Vectors, register

KERNEL_PARAMETERS = "ptr %pointers, ptr %sizes, i64 %start, i64 %stop"
_CHEAP_VALUES = 5


class Access(NamedTuple):
    """An operand's dtype and its stride along each loop; None is given at run time."""

    dtype: np.dtype[Any]
    strides: tuple[int | None, ...]
    # An earlier access, and how many bytes beyond it this one lies. Then it needs no register.
    beside: tuple[int, int] | None = None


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


def looked_up(function: Function, pointers: Sequence[str], lookups: Sequence[Lookup]) -> list[str]:
    moved, let = list(pointers), function.let
    for index, access, stride, size in lookups:
        size = function.index(size)
        given = let(f"load i64, ptr {pointers[index]}, align 8")
        negative = let(f"icmp slt i64 {given}, 0")
        wrapped = let(f"select i1 {negative}, i64 {let(f'add i64 {given}, {size}')}, i64 {given}")
        bounds = [("i64", wrapped), ("i64", let(f"sub i64 {size}, 1"))]
        clamped = let(function.call_text("i64", "llvm.umin.i64", bounds))
        moved[access] = function.advance(moved[access], clamped, stride)
    return moved


def kernel_function(processor: Processor) -> Function:
    # Without a frame pointer, LLVM spills wide vectors across cache lines.
    attributes = '"frame-pointer"="all" ' * (processor.vector_bytes > 16)
    return Function(
        "kernel",
        KERNEL_PARAMETERS,
        has_masks=processor.has_masks,
        has_fma=processor.has_fma,
        attributes=attributes,
    )


def emit_nest(nest: Nest, processor: Processor) -> str:
    return _NestWriter(nest, processor).function.module()


class Elements(Memory):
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
        # A load stalls until any masked store near it is done, so what is updated gets no masks.
        self._loaded: set[int] = set()
        self._stored: set[int] = set()
        self.in_registers: dict[int, str] = {}  # real accesses that need no load

    def operand(self, access: int, part: int) -> str:
        if access in self.in_registers:
            return self.in_registers[access]
        dtype = self.accesses[access].dtype
        self._loaded.add(access)
        masks = access not in self._stored
        return self.load(self.pointers[access], self.strides[access], dtype, part, masks=masks)

    def write(self, stores: Sequence[Store]) -> None:
        values = [parts(_combined(store)) for store in stores]
        self._stored = {store.access for store in stores}
        # Every load comes before any store, since a store may overwrite an operand.
        for components in values:
            for component in components:
                self(component)
        for (access, *_), components in zip(stores, values):
            masks = access not in self._loaded
            self.store(self.pointers[access], self.strides[access], components, masks=masks)


class _NestWriter:
    def __init__(self, nest: Nest, processor: Processor) -> None:
        self.nest = nest
        self.function = function = kernel_function(processor)
        position = count()

        def given(size: int | None) -> Index:
            return (
                function.field("%sizes", next(position)) if size is None else function.index(size)
            )

        self.extents = [given(extent) for extent in nest.extents]
        self.strides = [[given(stride) for stride in access.strides] for access in nest.accesses]
        narrowest = min(a.dtype.itemsize // (1 + (a.dtype.kind == "c")) for a in nest.accesses)
        mixed = any(access.dtype.itemsize > narrowest for access in nest.accesses)
        self.width = processor.vector_bytes // (max(narrowest, 4) if mixed else narrowest)
        # A reduction along the innermost loop stays in registers until it steps on.
        self.rowwise = [s for s in nest.stores if s.combine and self.strides[s.access][-1] == 0]
        self.held_from = len(self.extents) - 1
        while (
            self.rowwise
            and not nest.lookups
            and self.held_from > 1
            and all(self.strides[store.access][self.held_from - 1] == 0 for store in self.rowwise)
        ):
            self.held_from -= 1
        self.identities = [part for store in self.rowwise for part in parts(self.identity(store))]
        # A loop of a few instructions on contiguous memory is bound by its own branch.
        contiguous = all(a.strides[-1] in (0, a.dtype.itemsize) for a in nest.accesses)
        cheap = size_of([x.value for x in nest.stores], _CHEAP_VALUES) <= _CHEAP_VALUES
        self.unrolling = 4 if contiguous and cheap and not self.rowwise else 1
        pointers: list[str] = []
        for n, (*_, beside) in enumerate(nest.accesses):
            pointers.append(
                function.advance(pointers[beside[0]], beside[1])
                if beside
                else function.field("%pointers", n, "ptr")
            )
        self.loop(0, pointers)

    def loop(self, depth: int, pointers: list[str]) -> None:
        if depth < self.held_from:
            start, stop = self.bounds(depth)
            self.function.loop(
                start, stop, 1, lambda i, _: self.loop(depth + 1, self.step(pointers, depth, i))
            )
            return
        pointers, full = (
            looked_up(self.function, pointers, self.nest.lookups),
            Vectors(self.function, self.width),
        )
        totals = self.rows(depth, pointers, [full(identity) for identity in self.identities])
        for store in self.rowwise:
            self.finish_row(store, pointers, [totals.pop(0) for _ in parts(store.value)])

    def bounds(self, depth: int) -> tuple[Index, Index]:
        return ("%start", "%stop") if depth == 0 else (0, self.extents[depth])

    def step(self, pointers: list[str], depth: int, index: Index) -> list[str]:
        return [self.function.advance(p, index, s[depth]) for p, s in zip(pointers, self.strides)]

    def rows(self, depth: int, pointers: list[str], totals: list[str]) -> list[str]:
        """Run the loops from `depth` on, which carry the totals of the reductions."""
        function, (start, stop) = self.function, self.bounds(depth)
        types = [Vectors(function, self.width).type(part.dtype) for part in self.identities]
        if depth < len(self.extents) - 1:

            def inner(i: Index, totals: list[str]) -> list[str]:
                return self.rows(depth + 1, self.step(pointers, depth, i), totals)

            return function.loop(start, stop, 1, inner, list(zip(types, totals)))
        # A row of known length ends in one short vector, and any other in single elements.
        tails = [stop % self.width or 1] if isinstance(stop, int) else [1]
        if depth and not isinstance(stop, int) and self.width >= 8:
            tails.insert(0, self.width // 2)
        for lanes in dict.fromkeys([self.width * self.unrolling, self.width, *tails]):
            end = self.end_of_whole_vectors(start, stop, lanes)

            def body(i: Index, totals: list[str], lanes: int = lanes) -> list[str]:
                return self.body(self.step(pointers, -1, i), lanes, totals)

            totals, start = function.loop(start, end, lanes, body, list(zip(types, totals))), end
        return totals

    def end_of_whole_vectors(self, start: Index, stop: Index, lanes: int) -> Index:
        if isinstance(start, int) and isinstance(stop, int):
            return stop - (stop - start) % lanes
        if lanes == 1:
            return stop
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
        picks = [lane if lane < vectors.used else vectors.width for lane in range(self.width)]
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


def size_of(values: Sequence[Any], room: int) -> int:
    """The distinct nodes of some expressions, counted until there are more than `room`."""
    seen: dict[int, Value] = {}
    pending = [part for value in values for part in parts(value)]
    while pending and len(seen) <= room:
        if id(value := pending.pop()) not in seen:
            seen[id(value)] = value
            pending += value.operands
    return len(seen)


def _in_registers(store: Store, names: list[str]) -> Any:
    return from_parts(store.value.dtype, lambda dtype, at: register(names[at], dtype))


def _combined(store: Store) -> Any:
    if store.combine is None:
        return store.value
    return store.combine(load(store.access, store.value.dtype), store.value)
