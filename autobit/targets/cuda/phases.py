"""One kind of code for every group: parallel loops over outputs, around serial loops.

A thread takes a tile of outputs, or shares their terms with others of its block. The code is cut
into phases at each barrier. It reads its sizes from its words, which are the count of blocks, a
pointer for each operand in memory, two words for each number, the open extents, any reciprocals,
the open strides, and a stride and a size for each index.
"""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autobit.ir.scalar.expression import Complex, constant, fma, parts
from autobit.ir.scalar.tracing import load
from autobit.ir.statements import Contract, IndexedCopy
from autobit.targets.cuda.elements import Elements, in_registers
from autobit.targets.cuda.grid import BLOCK, Grid
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.kernel_specs import KernelSpec, lookups_of, stores_of
from autobit.targets.llvm.loops import Store, looked_up

_PARAMETERS = "ptr %words, ptr %status, ptr %shared, i64 %block, i64 %thread"
_CELLS = BLOCK + 1  # for each lane, so that lanes lie in different banks of shared memory
_ALIGNMENT = 16
MOST_DIVIDED = 2**31 - 1  # by a reciprocal


class Body(NamedTuple):
    """All that the code of a group depends on. An extent in the spec is None if it is a word."""

    spec: KernelSpec
    grid: Grid
    pointers: int  # the accesses after these are numbers
    has_reciprocals: bool
    checks: bool
    is_atomic: bool  # other threads may combine their values in the same element


def divisors(grid: Grid, extents: Sequence[Any]) -> list[int]:
    """The dimensions by whose counts a flat index is divided."""
    rank, is_flat = len(grid.tile), grid.sharers > 1 or grid.has_parts
    return [*range(1, rank), *range(rank + 1, len(extents) * is_flat)]


def reciprocal(count: int) -> tuple[int, int]:
    """A factor of 32 bits and a shift, which divide exactly. A GPU has no divider."""
    shift = MOST_DIVIDED.bit_length() + (count - 1).bit_length()
    return -(-(1 << shift) // count), shift


class _Sum(NamedTuple):
    access: int
    start: Any
    with_term: Callable[[Any], Any]
    combine: Callable[[Any, Any], Any]


def _sums_of_products(dtype: Any) -> list[_Sum]:
    """As `contraction.product` takes them: one for each component of the left operand."""
    right = parts(load(1, dtype))

    def with_term(left: Any, total: Any) -> Any:
        sums = [fma(left, x, y) for x, y in zip(right, parts(total))]
        return Complex(*sums) if dtype.kind == "c" else sums[0]

    return [
        _Sum(n, constant(0, dtype), functools.partial(with_term, left), lambda x, y: x + y)
        for n, left in enumerate(parts(load(0, dtype)))
    ]


def _sum_of(store: Store) -> _Sum:
    combine: Any = store.combine
    start = constant(store.identity, store.value.dtype)
    return _Sum(store.access, start, lambda total: combine(total, store.value), combine)


@functools.lru_cache(maxsize=4096)
def emit_phases(body: Body) -> tuple[list[str], int]:
    """A module with a function `@phase` for each, and the bytes of shared memory that they need."""
    phases, left = [first := _Phase(body)], [body.grid.sharers, *body.grid.stages]
    first.take_terms()
    for partial_sums, remaining in itertools.pairwise(left):
        phases.append(_Phase(body))
        phases[-1].add_up(partial_sums, remaining)
    return [x.function.module() for x in phases], first.shared_starts[-1] * (len(phases) > 1)


class _Phase:
    def __init__(self, body: Body) -> None:
        self.function = function = Function("phase", _PARAMETERS, has_fma=True)
        self.body, (spec, grid, *_) = body, body
        self.grid, self.dtypes = grid, [x.dtype for x in spec.accesses]
        self.kind, self.stores = spec.instructions[0].kind, stores_of(spec)
        self.sums = [_sum_of(x) for x in self.stores if x.combine]
        if self.kind is Contract:
            self.sums = _sums_of_products(self.dtypes[0])
        elif self.kind is IndexedCopy or body.checks:
            self.sums = []
        rooms = [_CELLS * math.prod(grid.tile) * x.start.dtype.itemsize for x in self.sums]
        self.shared_starts = [0, *itertools.accumulate(n + -n % _ALIGNMENT for n in rooms)]
        self._read_words()

        # The sharers of a tile lie `self.spacing` threads apart.
        let, tiles, rank = function.let, BLOCK // grid.sharers, len(grid.tile)
        self.spacing = 1 if grid.are_adjacent else tiles
        high, low = (
            let(f"{x} i64 %thread, {grid.sharers if grid.are_adjacent else tiles}")
            for x in ("udiv", "urem")
        )
        own, self.sharer = (high, low) if grid.are_adjacent else (low, high)
        self.first_sharer = let(f"mul i64 {own}, {grid.sharers}") if grid.are_adjacent else own
        first = let(f"add i64 {let(f'mul i64 %block, {tiles}')}, {own}")
        function.return_if(let(f"icmp sge i64 {first}, {self._product(self.counts[:rank])}"), "")
        self.corner = self._coordinates(first, range(rank))
        self.lanes, self.exist = [self.bases], ["true"]

    def _read_words(self) -> None:
        function, body, position = self.function, self.body, itertools.count(1)
        let, spec = function.let, body.spec

        def word(known: Index | None = None, type: str = "i64") -> Any:
            return function.field("%words", next(position), type) if known is None else known

        self.bases = []
        for n in range(len(spec.accesses)):
            if n < body.pointers:
                in_memory = word(type="ptr addrspace(1)")
                self.bases.append(let(f"addrspacecast ptr addrspace(1) {in_memory} to ptr"))
            else:
                self.bases.append(
                    function.advance("%words", min(next(position), next(position)), 8)
                )
        self.extents = [*map(word, spec.extents)]
        self.counts = [*self.extents]  # of tiles, and of terms
        for dim, side in enumerate(self.grid.tile):
            if side > 1:
                rounded = let(f"add i64 {self.extents[dim]}, {side - 1}")
                self.counts[dim] = let(f"udiv i64 {rounded}, {side}")
        divided = divisors(self.grid, self.extents) if body.has_reciprocals else []
        self.reciprocals = {dim: (word(), word()) for dim in divided}
        self.strides = [[*map(word, x.strides)] for x in spec.accesses]
        self.lookups = [x._replace(stride=word(), size=word()) for x in lookups_of(spec)]

    def _spread(self, dim: int) -> None:
        """A tile's elements lie a count apart. A lane with none repeats one, and stores nothing."""
        let, corner = self.function.let, self.corner[dim]
        places = [(corner, "true")]
        for n in range(1, self.grid.tile[dim]):
            index = let(f"add i64 {corner}, {let(f'mul i64 {self.counts[dim]}, {n}')}")
            exists = let(f"icmp slt i64 {index}, {self.extents[dim]}")
            places.append((let(f"select i1 {exists}, i64 {index}, i64 {corner}"), exists))
        self.lanes = [self._moved(x, {dim: index}) for x in self.lanes for index, _ in places]
        self.exist = [
            x if y == "true" else let(f"and i1 {x}, {y}") for x in self.exist for _, y in places
        ]

    def _product(self, counts: Sequence[Index]) -> Index:
        return functools.reduce(lambda x, y: self.function.let(f"mul i64 {x}, {y}"), counts)

    def _narrowed(self, index: Index) -> str:
        """Tells LLVM that it has 32 bits, for which a product is one instruction."""
        return self.function.let(f"and i64 {index}, {2**32 - 1}")

    def _coordinates(self, index: Index, dims: range) -> dict[int, Index]:
        found: dict[int, Index] = {}
        let = self.function.let
        for dim in dims[:0:-1]:
            count = self.counts[dim]
            if dim in self.reciprocals:
                factor, shift = self.reciprocals[dim]
                scaled = let(f"mul i64 {self._narrowed(index)}, {self._narrowed(factor)}")
                rest = self._narrowed(let(f"lshr i64 {scaled}, {shift}"))
            else:
                rest = let(f"udiv i64 {index}, {count}")
            left = let(f"sub i64 {index}, {let(f'mul i64 {rest}, {count}')}")
            index, found[dim] = rest, self._narrowed(left) if self.reciprocals else left
        return {dims[0]: index, **found}

    def _moved(self, pointers: Sequence[str], place: dict[int, Index]) -> list[str]:
        moved, advance = list(pointers), self.function.advance
        for dim, index in place.items():
            moved = [advance(x, index, strides[dim]) for x, strides in zip(moved, self.strides)]
        return moved

    def _elements(self, lanes: Sequence[Sequence[str]] = (), known: Any = None) -> Elements:
        return Elements(self.function, self.dtypes, lanes or self.lanes, known)

    def _totals(self, names: Sequence[str]) -> list[Any]:
        rest = iter(names)
        return [
            in_registers(x.start.dtype, [next(rest) for _ in parts(x.start)]) for x in self.sums
        ]

    def take_terms(self) -> None:
        for dim in self.corner:
            self._spread(dim)
        starts = [self._elements()(part) for x in self.sums for part in parts(x.start)]
        totals = self._totals(self._loops(len(self.grid.tile), self.lanes, starts))
        if self.sums:
            lanes = range(len(self.lanes))
            self._share(totals, lanes, self.sharer) if self.grid.stages else self._finish(totals)

    def _loops(self, dim: int, lanes: list[list[str]], totals: list[str]) -> list[str]:
        """Threads that share the terms count through them all; one alone nests its loops."""
        grid, function, let = self.grid, self.function, self.function.let
        if dim == len(self.extents):
            return self._term(lanes, totals)
        end = len(self.extents) if grid.sharers > 1 or grid.has_parts else dim + 1
        start: Index = self.sharer if grid.sharers > 1 else 0
        stop = self._product(self.extents[dim:end])
        if grid.has_parts:
            # A part is whole turns of all the sharers.
            turn_of_all = let(f"mul i64 {self.extents[0]}, {grid.sharers}")
            rounded = let(f"sub i64 {let(f'add i64 {stop}, {turn_of_all}')}, 1")
            length = let(f"mul i64 {let(f'udiv i64 {rounded}, {turn_of_all}')}, {grid.sharers}")
            skipped = let(f"mul i64 {self.corner[0]}, {length}")
            start = let(f"add i64 {start}, {skipped}")
            stop = function.smallest(stop, let(f"add i64 {skipped}, {length}"))

        def turn(index: Index, totals: list[str]) -> list[str]:
            place = self._coordinates(index, range(dim, end))
            return self._loops(end, [self._moved(x, place) for x in lanes], totals)

        types = [self._elements().type(y.dtype) for x in self.sums for y in parts(x.start)]
        only_loads = self.kind is Contract or (self.sums and len(self.sums) == len(self.stores))
        unrolled = grid.unrolled if only_loads and end == len(self.extents) else 1
        carried = [*zip(types, totals)]
        return function.loop(
            start, stop, grid.sharers, turn, carried, unrolled * (type(stop) is str)
        )

    def _term(self, lanes: list[list[str]], totals: list[str]) -> list[str]:
        function, stores = self.function, self.stores
        elements = self._elements([looked_up(function, x, self.lookups) for x in lanes])
        advanced = [x.with_term(total) for x, total in zip(self.sums, self._totals(totals))]
        names = [elements(part) for total in advanced for part in parts(total)]
        if self.body.checks:
            failed = function.let(f"extractelement <1 x i1> {elements(stores[0].value)}, i32 0")
            function.only_if(failed, lambda: function.do("store ptr %words, ptr %status"))
        elif self.kind is IndexedCopy and (combine := stores[0].combine):
            if self.body.is_atomic:
                elements.combine_atomically(stores[0])
            else:
                old = load(stores[0].access, stores[0].value.dtype)
                elements.write([stores[0]._replace(value=combine(old, stores[0].value))])
        elif self.kind is not Contract:
            elements.write([x for x in stores if not x.combine], self.exist)
        return names

    def _cell(self, number: int, lane: Index, sharer: str) -> str:
        """In shared memory, for one sum of one of this tile's outputs."""
        advance, size = self.function.advance, self.sums[number].start.dtype.itemsize
        first = advance(advance("%shared", self.shared_starts[number]), self.first_sharer, size)
        return advance(advance(first, lane, _CELLS * size), sharer, self.spacing * size)

    def _share(self, totals: Sequence[Any], lanes: Sequence[Index], sharer: str) -> None:
        elements = self._elements()
        for (n, total), (at, lane) in itertools.product(enumerate(totals), enumerate(lanes)):
            elements.store(self._cell(n, lane, sharer), total, at)

    def add_up(self, partial_sums: int, remaining: int) -> None:
        """From here on, each of a tile's outputs has sharers of its own."""
        function, let, elements = self.function, self.function.let, self._elements()
        width = math.prod(self.grid.tile)
        sharer, lane = (let(f"{x} i64 {self.sharer}, {width}") for x in ("udiv", "urem"))
        function.return_if(let(f"icmp sge i64 {sharer}, {remaining}"), "")
        totals = []
        for n, (_, start, _, combine) in enumerate(self.sums):
            first, size = self._cell(n, lane, sharer), self.spacing * start.dtype.itemsize
            cells = [function.advance(first, x, size) for x in range(0, partial_sums, remaining)]
            loaded = (
                [elements.load(start.dtype, [x], k) for k in range(len(parts(start)))]
                for x in cells
            )
            totals.append(functools.reduce(combine, [in_registers(start.dtype, x) for x in loaded]))
        if remaining > 1:
            return self._share(totals, [lane], sharer)
        for dim, corner in self.corner.items():
            width //= (side := self.grid.tile[dim])
            skipped = let(f"urem i64 {let(f'udiv i64 {lane}, {width}')}, {side}")
            index = let(f"add i64 {corner}, {let(f'mul i64 {skipped}, {self.counts[dim]}')}")
            if side > 1:
                function.return_if(let(f"icmp sge i64 {index}, {self.extents[dim]}"), "")
            self.lanes = [self._moved(self.lanes[0], {dim: index})]
        self._finish(totals)

    def _finish(self, totals: Sequence[Any]) -> None:
        elements = self._elements()
        if self.kind is not Contract:
            stores = [Store(x.access, y) for x, y in zip(self.sums, totals)]
            return elements.write(stores, self.exist)
        known = {x.access: [*map(elements, parts(total))] for x, total in zip(self.sums, totals)}
        self._elements(known=known).write(self.stores, self.exist)
