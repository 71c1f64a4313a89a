"""From groups to steps: each a kernel with its operands, or a call back into Python."""

from __future__ import annotations

import functools
import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from autobit.codegen import contraction, machine
from autobit.codegen.expression import BOOL, constant, convert
from autobit.codegen.loops import Access, Lookup, Nest, Store, emit_nest
from autobit.codegen.tracing import load, through_bits, trace
from autobit.compiler.graph import (
    Apply,
    Buffer,
    Check,
    Contract,
    Eager,
    Fold,
    Move,
    Number,
    Ref,
    Statement,
)
from autobit.compiler.lowering.table import fill
from autobit.compiler.passes.fusion import Group, fuse
from autobit.core.layout import Layout, Shape
from autobit.kernels.reduce import identity_of

# The byte that a failed check sets.
FAILED = Buffer(Layout(BOOL, (), ()))

# Rough costs, in bytes moved, for deciding what is worth a second thread.
_WORK_PER_THREAD = 120_000
_WORK_OF_MULTIPLY_ADD = 0.25
_WORK_OF_STATEMENT = 4
_CHUNK_MULTIPLE = 64


class Step(NamedTuple):
    """`code` runs `extent` outermost iterations, in chunks of `chunk`. Without code, Python runs."""

    statement: Statement
    refs: tuple[Ref, ...]
    code: int = 0
    extent: int = 1
    chunk: int = 1


class _Use(NamedTuple):
    """An operand in a recipe: which access, read or written through which bits."""

    access: int
    bits: int


class _Recipe(NamedTuple):
    """All that a kernel's code depends on. Equal recipes share one kernel."""

    extents: tuple[int | None, ...]
    accesses: tuple[Access, ...]
    lines: tuple[tuple[type, Any, tuple[_Use | Number, ...], _Use], ...]
    # The accesses that are written to memory. The other results live only in registers.
    stored: frozenset[int]
    depth: Shape = ()


def make_steps(groups: Sequence[Group], threads: int) -> list[Step]:
    last_read = {
        buffer: n
        for n, group in enumerate(groups)
        for statement in group.statements
        for buffer in statement.reads
    }
    steps: list[Step] = []
    for n, group in enumerate(groups):
        written = [buffer for statement in group.statements for buffer in statement.writes]
        live = {x for x in written if not x.is_temporary or last_read.get(x, -1) > n}
        steps += _steps_of(group, live | {FAILED}, threads)
    return steps


def _steps_of(group: Group, live: set[Buffer], threads: int) -> Iterator[Step]:
    first = group.statements[0]
    if type(first.action) is Eager:
        yield Step(first, (*first.inputs, *first.outputs))  # type: ignore[arg-type]
        return
    for statement in group.statements:
        if type(statement.action) is Fold:
            (total,) = statement.outputs
            distinct = total.arranged([dim for dim, step in enumerate(total.strides) if step])
            (start,) = fuse(list(fill(distinct, identity_of(statement.action.ufunc, total.dtype))))
            yield from _steps_of(start, {total.buffer}, threads)
            live = live | {total.buffer}
    refs, lines, stored = _wiring(group, live)
    build = _contraction_step if group.kind is Contract else _nest_step
    yield build(group, refs, lines, stored, threads)


def _wiring(group: Group, live: set[Buffer]) -> tuple[list[Ref], Any, frozenset[int]]:
    """The distinct views that a group touches, and its statements in terms of them."""
    refs: list[Ref] = []
    places: dict[Any, int] = {}

    def use(ref: Ref, *, shared: bool = True) -> _Use:
        if not shared or ref[:5] not in places:
            places[ref[:5]] = len(refs)
            refs.append(ref)
        return _Use(places[ref[:5]], ref.bits)

    lines, stored, loaded = [], set(), set()
    for action, inputs, outputs in group.statements:
        shared = type(action) in (Apply, Fold)
        uses = tuple([use(x, shared=shared) if type(x) is Ref else x for x in inputs])
        out = use(
            outputs[0] if outputs else FAILED.whole.broadcast_to(group.extents), shared=shared
        )
        if isinstance(action, Check):
            action = Fold(action.formula, action.dtypes, np.logical_or)
        lines.append((type(action), action, uses, out))
        loaded |= {x.access for x in uses if type(x) is _Use} - {
            line[3].access for line in lines[:-1]
        }
        if refs[out.access].buffer in live:
            stored.add(out.access)
    # A value that never touches memory needs no buffer, and its strides must not tell kernels apart.
    unused = FAILED.whole.broadcast_to(group.extents)
    refs = [
        x if n in stored or n in loaded else unused._replace(dtype=x.dtype)
        for n, x in enumerate(refs)
    ]
    return refs, tuple(lines), frozenset(stored)


def _chunk(extent: int, work: float, threads: int, multiple: int = 1) -> int:
    count = max(1, min(threads, int(work // _WORK_PER_THREAD)))
    return -(-extent // (count * multiple)) * multiple


def _nest_step(
    group: Group, refs: list[Ref], lines: Any, stored: frozenset[int], threads: int
) -> Step:
    action, extents = group.statements[0].action, group.extents
    strides = [x.strides for x in refs]
    if type(action) is Move and any(steps[-1] for steps in strides[1:-1]):
        # An index is looked up once for each row, so each element becomes a row.
        extents += (1,)
        strides = [(*x.strides, x.dtype.itemsize) for x in refs]
    traffic = sum(x.dtype.itemsize for x in refs if x.strides[-1])
    work = math.prod(extents) * (traffic + _WORK_OF_STATEMENT * len(lines))
    # Threads share an outer loop along which no two iterations write to the same element.
    outer = range(max(len(extents) - 1, 1))
    free = [dim for dim in outer if all(strides[n][dim] for n in stored)]
    dim = next((dim for dim in free if extents[dim] >= 4 * threads), free[0] if free else 0)
    multiple = _CHUNK_MULTIPLE if len(extents) == 1 else 1
    chunk = _chunk(extents[dim], work, threads if free else 1, multiple)
    if chunk < extents[dim]:
        order = [dim, *(other for other in range(len(extents)) if other != dim)]
        sizes = (None, *(extents[other] for other in order[1:]))
        strides, extent = [tuple([steps[n] for n in order]) for steps in strides], extents[dim]
    else:
        # One call runs it all, so that every extent is known.
        sizes, strides, extent = (None, *extents), [(0, *steps) for steps in strides], 1
    accesses = tuple([Access(x.dtype, steps) for x, steps in zip(refs, strides)])
    code = _kernel(_Recipe(sizes, accesses, lines, stored), machine.vector_bytes())
    return Step(group.statements[0], tuple(refs), code, extent, chunk)


def _contraction_step(
    group: Group, refs: list[Ref], lines: Any, stored: frozenset[int], threads: int
) -> Step:
    depth, vector_bytes = refs[0].shape[len(group.extents) :], machine.vector_bytes()
    accesses = tuple([Access(x.dtype, x.strides) for x in refs])
    code = _kernel(_Recipe(group.extents, accesses, lines, stored, depth), vector_bytes)
    spec = contraction.Contraction(group.extents, depth, *lines[0][1], accesses, ())
    extent, dtype = contraction.outer_extent(spec, vector_bytes), refs[0].dtype
    products = refs[0].size * dtype.itemsize / 4 * (2 if dtype.kind == "c" else 1)
    epilogue = math.prod(group.extents) * (dtype.itemsize + _WORK_OF_STATEMENT) * len(lines)
    chunk = _chunk(extent, products * _WORK_OF_MULTIPLY_ADD + epilogue, threads)
    return Step(group.statements[0], tuple(refs), code, extent, chunk)


def _stores(recipe: _Recipe) -> list[Store]:
    written: dict[int, Store] = {}

    def value_of(x: _Use | Number) -> Any:
        if isinstance(x, Number):
            return constant(x.value, x.dtype)
        if x.access in written:
            return through_bits(written[x.access].value, x.bits)
        return load(x.access, recipe.accesses[x.access].dtype, x.bits)

    for kind, action, inputs, out in recipe.lines:
        dtype, combine = recipe.accesses[out.access].dtype, None
        if kind is Contract:
            value = contraction.product(dtype, *(x.bits for x in inputs))  # type: ignore[union-attr]
        elif kind is Move:
            value, combine = value_of(inputs[0]), np.add if action.adds else None
        else:
            value = trace(action.formula, [value_of(x) for x in inputs], action.dtypes)
            combine = action.ufunc if kind is Fold else None
        value = through_bits(convert(value, dtype), out.bits)
        identity = combine and identity_of(combine, dtype)
        written[out.access] = Store(out.access, value, combine, identity)
    return [store for access, store in written.items() if access in recipe.stored]


@functools.lru_cache(maxsize=8192)
def _kernel(recipe: _Recipe, vector_bytes: int) -> int:
    kind, action, inputs, out = recipe.lines[0]
    stores = _stores(recipe)
    if kind is Contract:
        spec: Any = recipe.extents, recipe.depth, *action, recipe.accesses, stores
        return machine.address_of(
            contraction.emit_contraction(contraction.Contraction(*spec), vector_bytes)
        )
    lookups = []
    if kind is Move:
        moved = out.access if action.scatters else 0
        lookups = [
            Lookup(n, moved, *step) for n, step in enumerate(zip(action.strides, action.sizes), 1)
        ]
    return machine.address_of(
        emit_nest(Nest(recipe.extents, recipe.accesses, stores, lookups), vector_bytes)
    )
