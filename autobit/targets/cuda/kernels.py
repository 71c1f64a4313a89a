"""One kind of kernel for every statement: parallel loops over outputs, around serial loops.

A thread takes one output, or a few, or shares the terms of one with others of its block. The kernel
is cut into phases at each barrier. It reads all its sizes from its words, which are the count of
blocks, a pointer for each operand in memory, two words for each number, the extents, the open
strides, and a stride and a size for each index.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from itertools import count
from typing import Any, NamedTuple

from autobit.ir.scalar.expression import Complex, constant, fma, parts
from autobit.ir.scalar.tracing import load
from autobit.ir.statements import Contract, IndexedCopy
from autobit.targets.cuda.elements import Elements, in_registers
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.kernel_specs import KernelSpec, lookups_of, stores_of
from autobit.targets.llvm.loops import Store, looked_up

BLOCK = 256
_PARAMETERS = "ptr %words, ptr %status, ptr %shared, i64 %block, i64 %thread"
_MOST_AT_ONCE = 16  # partial sums that one thread adds up


class Grid(NamedTuple):
    """How threads divide the loops. The first `parallel` dimensions count the outputs."""

    pointers: int  # the accesses after these are numbers
    parallel: int
    serial: int
    sharers: int = 1  # threads for one output
    are_adjacent: bool = False  # those threads, and not those of neighbouring outputs
    each: int = 1  # outputs for one thread
    has_parts: bool = False  # the first dimension counts parts of the terms, each summed apart
    checks: bool = False
    is_atomic: bool = False  # other threads may combine their values in the same element

    @property
    def outputs_of_a_block(self) -> int:
        return BLOCK // self.sharers * self.each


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
def emit_kernel(spec: KernelSpec, grid: Grid) -> str:
    counts = [min(grid.sharers, _MOST_AT_ONCE), 1][grid.sharers <= _MOST_AT_ONCE :]
    phases = [_Phase(0, spec, grid)]
    phases[0].take_terms()
    for remaining in counts if grid.sharers > 1 else ():
        phases.append(_Phase(len(phases), spec, grid))
        phases[-1].add_up(grid.sharers if len(phases) == 2 else _MOST_AT_ONCE, remaining)
    bodies = [x.function.module().replace("define void", "define internal void") for x in phases]
    lines = "".join(
        [*bodies, _entry(len(phases), len(phases[0].sums) * (grid.sharers > 1))]
    ).splitlines()
    declared = sorted({x for x in lines if x.startswith("declare ")})
    return "\n".join(declared + [x for x in lines if not x.startswith("declare ")])


def _entry(phases: int, sums: int) -> str:
    """Nothing runs after a failed check. A block takes as many turns as the sizes need."""
    function = Function("kernel", "ptr %words, ptr %status")
    let = function.let
    names = (f"llvm.nvvm.read.ptx.sreg.{x}.x" for x in ("tid", "ctaid", "nctaid"))
    thread, first, blocks = (
        let(f"zext i32 {let(function.call_text('i32', x, []))} to i64") for x in names
    )
    function.return_if(let(f"icmp ne i64 {function.field('%status', 0)}, 0"), "")
    shared = let("addrspacecast ptr addrspace(3) @shared to ptr") if sums else "null"

    def run(block: Index, _: list[str]) -> None:
        for n in range(phases):
            arguments = f"ptr %words, ptr %status, ptr {shared}, i64 {block}, i64 {thread}"
            function.do(f"call void @phase{n}({arguments})")
            if phases > 1:
                function.do(function.call_text("void", "llvm.nvvm.barrier0", []))

    function.loop(first, function.field("%words", 0), blocks, run)
    memory = f"@shared = internal addrspace(3) global [{16 * BLOCK * sums} x i8] undef, align 16\n"
    return memory * bool(sums) + function.module().replace("define void", "define ptx_kernel void")


class _Phase:
    def __init__(self, number: int, spec: KernelSpec, grid: Grid) -> None:
        self.function = function = Function(f"phase{number}", _PARAMETERS, has_fma=True)
        self.grid, self.dtypes = grid, [x.dtype for x in spec.accesses]
        self.kind, self.stores = spec.instructions[0].kind, stores_of(spec)
        self.sums = [_sum_of(x) for x in self.stores if x.combine]
        if self.kind is Contract:
            self.sums = _sums_of_products(self.dtypes[0])
        elif self.kind is IndexedCopy or grid.checks:
            self.sums = []

        let, position = function.let, count(1)

        def word() -> str:
            return function.field("%words", next(position))

        self.bases = []
        for n in range(len(spec.accesses)):
            if n < grid.pointers:
                in_memory = function.field("%words", next(position), "ptr addrspace(1)")
                self.bases.append(let(f"addrspacecast ptr addrspace(1) {in_memory} to ptr"))
            else:
                self.bases.append(
                    function.advance("%words", min(next(position), next(position)), 8)
                )
        self.extents = [word() for _ in range(grid.parallel + grid.serial)]
        self.strides = [[word() if s is None else s for s in x.strides] for x in spec.accesses]
        self.lookups = [x._replace(stride=word(), size=word()) for x in lookups_of(spec)]  # type: ignore[arg-type]

        # The sharers of an output lie `self.spacing` threads apart.
        outputs = BLOCK // grid.sharers
        self.spacing = 1 if grid.are_adjacent else outputs
        high, low = (
            let(f"{x} i64 %thread, {grid.sharers if grid.are_adjacent else outputs}")
            for x in ("udiv", "urem")
        )
        own, self.sharer = (high, low) if grid.are_adjacent else (low, high)
        first = let(f"add i64 {let(f'mul i64 %block, {grid.outputs_of_a_block}')}, {own}")
        total = self._product(self.extents[: grid.parallel])
        function.return_if(let(f"icmp sge i64 {first}, {total}"), "")
        later = [let(f"add i64 {first}, {n * BLOCK}") for n in range(1, grid.each)]
        self.exist = [let(f"icmp slt i64 {x}, {total}") for x in later]
        # A lane with no element repeats the first, and stores nothing.
        later = [let(f"select i1 {e}, i64 {x}, i64 {first}") for e, x in zip(self.exist, later)]
        self.places = [self._coordinates(x, range(grid.parallel)) for x in (first, *later)]

    def _product(self, extents: Sequence[str]) -> str:
        return functools.reduce(lambda x, y: self.function.let(f"mul i64 {x}, {y}"), extents)

    def _coordinates(self, index: Index, dims: range) -> dict[int, Index]:
        found, let = {}, self.function.let
        for dim in dims[:0:-1]:
            rest = let(f"udiv i64 {index}, {self.extents[dim]}")
            index, found[dim] = (
                rest,
                let(f"sub i64 {index}, {let(f'mul i64 {rest}, {self.extents[dim]}')}"),
            )
        return {dims[0]: index, **found}

    def _moved(self, pointers: Sequence[str], place: dict[int, Index]) -> list[str]:
        moved, advance = list(pointers), self.function.advance
        for dim, index in place.items():
            moved = [advance(x, index, strides[dim]) for x, strides in zip(moved, self.strides)]
        return moved

    def _elements(self, lanes: Sequence[Sequence[str]], known: Any = None) -> Elements:
        return Elements(self.function, self.dtypes, lanes, known)

    def _totals(self, names: Sequence[str]) -> list[Any]:
        rest = iter(names)
        return [
            in_registers(x.start.dtype, [next(rest) for _ in parts(x.start)]) for x in self.sums
        ]

    def take_terms(self) -> None:
        lanes = [self._moved(self.bases, place) for place in self.places]
        one = self._elements(lanes[:1])
        starts = [one(part) for x in self.sums for part in parts(x.start)]
        totals = self._totals(self._loops(self.grid.parallel, lanes, starts))
        if self.sums:
            self._finish(totals) if self.grid.sharers == 1 else self._share(totals)

    def _loops(self, dim: int, lanes: list[list[str]], totals: list[str]) -> list[str]:
        """Threads that share the terms count through them all; one alone nests its loops."""
        grid, function = self.grid, self.function
        if dim == len(self.extents):
            return self._term(lanes, totals)
        end = len(self.extents) if grid.sharers > 1 or grid.has_parts else dim + 1
        start, step = self.sharer, str(grid.sharers)
        if grid.has_parts:
            skipped = function.let(f"mul i64 {self.places[0][0]}, {step}")
            start = function.let(f"add i64 {start}, {skipped}")
            step = function.let(f"mul i64 {self.extents[0]}, {step}")

        def turn(index: Index, totals: list[str]) -> list[str]:
            moved = self._moved(lanes[0], self._coordinates(index, range(dim, end)))
            return self._loops(end, [moved], totals)

        one = self._elements(lanes)
        types = [one.type(part.dtype) for x in self.sums for part in parts(x.start)]
        stop = self._product(self.extents[dim:end])
        return function.loop(start, stop, step, turn, [*zip(types, totals)])

    def _term(self, lanes: list[list[str]], totals: list[str]) -> list[str]:
        function, stores = self.function, self.stores
        elements = self._elements([looked_up(function, x, self.lookups) for x in lanes])
        advanced = [x.with_term(total) for x, total in zip(self.sums, self._totals(totals))]
        names = [elements(part) for total in advanced for part in parts(total)]
        if self.grid.checks:
            failed = function.let(f"extractelement <1 x i1> {elements(stores[0].value)}, i32 0")
            function.only_if(failed, lambda: function.do("store ptr %words, ptr %status"))
        elif self.kind is IndexedCopy and (combine := stores[0].combine):
            if self.grid.is_atomic:
                elements.combine_atomically(stores[0])
            else:
                old = load(stores[0].access, stores[0].value.dtype)
                elements.write([stores[0]._replace(value=combine(old, stores[0].value))])
        elif self.kind is not Contract:
            elements.write([x for x in stores if not x.combine], self.exist)
        return names

    def _cell(self, number: int, skip: int = 0) -> str:
        """In shared memory, for a sum of this thread or of a later sharer."""
        own = self.function.advance("%shared", "%thread", 16)
        return self.function.advance(own, number * BLOCK + skip * self.spacing, 16)

    def _share(self, totals: Sequence[Any]) -> None:
        elements = self._elements([()])
        for n, total in enumerate(totals):
            elements.store(self._cell(n), total)

    def add_up(self, partial_sums: int, remaining: int) -> None:
        function, elements = self.function, self._elements([()])
        function.return_if(function.let(f"icmp sge i64 {self.sharer}, {remaining}"), "")
        totals = []
        for n, (_, start, _, combine) in enumerate(self.sums):
            cells = [self._cell(n, skip) for skip in range(0, partial_sums, remaining)]
            loaded = (
                [elements.load(start.dtype, [x], k) for k in range(len(parts(start)))]
                for x in cells
            )
            totals.append(functools.reduce(combine, [in_registers(start.dtype, x) for x in loaded]))
        self._finish(totals) if remaining == 1 else self._share(totals)

    def _finish(self, totals: Sequence[Any]) -> None:
        lanes = [self._moved(self.bases, self.places[0])]
        if self.kind is not Contract:
            return self._elements(lanes).write(
                [Store(x.access, y) for x, y in zip(self.sums, totals)]
            )
        one = self._elements(lanes)
        known = {x.access: [*map(one, parts(total))] for x, total in zip(self.sums, totals)}
        self._elements(lanes, known).write(self.stores)
