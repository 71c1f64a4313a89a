"""From groups to tasks: which loops run in parallel, and the words that their code reads."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autobit.core.layout import Shape, memory_order
from autobit.core.substitution import sampled
from autobit.core.symbols import is_symbolic
from autobit.ir.loops import merge_dims
from autobit.ir.passes.fusion import Group, fuse
from autobit.ir.scalar.expression import identity
from autobit.ir.statements import (
    Apply,
    Buffer,
    Check,
    Contract,
    Eager,
    Fold,
    IndexedCopy,
    Number,
    Ref,
    Scan,
    Statement,
    temporary,
)
from autobit.ir.steps import Step
from autobit.targets.cuda import grid as grids
from autobit.targets.cuda.elements import is_atomic
from autobit.targets.cuda.grid import Grid, Sums
from autobit.targets.cuda.phases import MOST_DIVIDED, Body, divisors, reciprocal
from autobit.targets.cuda.scatters import standing_dims
from autobit.targets.cuda.waves import Task, in_waves
from autobit.targets.llvm.kernel_specs import (
    KernelSpec,
    Use,
    lookups_of,
    spec_of,
    stores_of,
    with_live_buffers,
)
from autobit.targets.llvm.loops import Access

_MOST_FOLDS = 8  # whose partial sums fit shared memory
_WIDEST_WINDOW = 7


def schedule(groups: Sequence[Group], *, is_deterministic: bool) -> list[Step]:
    steps: list[Step] = []
    tasks: list[Task] = []
    for group, live in with_live_buffers([y for x in groups for y in _by_folds(x)]):
        first = group.statements[0]
        if type(first.action) is Eager:
            steps += *in_waves(tasks), Step(group, (*first.inputs, *first.outputs))  # type: ignore[arg-type]
            tasks = []
        else:
            tasks += _tasks_of(group, live, is_deterministic)
    return steps + in_waves(tasks)


def _by_folds(group: Group) -> Iterator[Group]:
    """The folds of one kernel must all be over the same dimensions."""
    part, folded = Group(group.extents), list[Any]()
    for statement in group.statements:
        if type(statement.action) is Fold:
            dims = standing_dims(statement.outputs[0])
            if folded and (dims != folded[0] or len(folded) == _MOST_FOLDS):
                yield part
                part, folded = Group(group.extents), []
            folded.append(dims)
        part.statements.append(statement)
    yield part


def _with_numbers_apart(spec: KernelSpec, first: int) -> tuple[KernelSpec, list[Number]]:
    """Numbers become accesses, so that a new value needs no new kernel."""
    numbers: list[Number] = []

    def use(x: Use | Number) -> Use:
        if isinstance(x, Use):
            return x
        numbers.append(x)
        return Use(first + len(numbers) - 1, 0)

    instructions = [x._replace(inputs=tuple(map(use, x.inputs))) for x in spec.instructions]
    return spec._replace(instructions=tuple(instructions)), numbers


def _serial_dims(group: Group, spec: KernelSpec, rank: int, is_deterministic: bool) -> list[int]:
    action, _, outputs = group.statements[0]
    if type(action) is Contract:
        return [*range(len(group.extents), rank)]
    if type(action) is IndexedCopy and action.scatters:
        is_safe = not action.combine or (is_atomic(stores_of(spec)[0]) and not is_deterministic)
        return [] if is_safe else standing_dims(outputs[0])
    carried = (x.outputs[0] for x in group.statements if type(x.action) in (Fold, Scan))
    return next(map(standing_dims, carried), [])


def _grid_for_sums(
    spec: KernelSpec, rank: int, extents: Shape, strides: Sequence[Shape]
) -> tuple[Grid, int]:
    side, stores = 1, False
    if spec.instructions[0].kind is Contract:
        strides, side = strides[:2], 2 if spec.accesses[0].dtype.kind == "c" else 4
    else:
        applied = {x.outputs[0].access for x in spec.instructions if x.kind is not Fold}
        strides, stores = [x for x in strides if any(x[rank:])], not applied.isdisjoint(spec.stored)
    sizes = sampled(extents)
    return grids.for_sums(Sums(sizes[:rank], sizes[rank:], sampled(tuple(strides)), side, stores))


def _tasks_of(group: Group, live: set[Buffer], is_deterministic: bool) -> Iterator[Task]:
    kind, sums = group.kind, [x for x in group.statements if type(x.action) in (Fold, Contract)]
    carried = [x for x in group.statements if type(x.action) in (Fold, Scan)]
    refs, spec = spec_of(group, live | {x.outputs[0].buffer for x in carried})
    spec, numbers = _with_numbers_apart(spec, len(refs))
    given: list[Any] = [*refs, *numbers]
    spec = spec._replace(accesses=tuple([Access(x.dtype, ()) for x in given]))
    shape = refs[0].shape if kind is Contract else group.extents
    strides = [x.strides + (0,) * (len(shape) - len(x.strides)) for x in refs]

    serial = _serial_dims(group, spec, len(shape), is_deterministic)
    order = memory_order(group.extents, [refs[2].strides]) if kind is Contract else None
    parallel = [dim for dim in order or range(len(group.extents)) if dim not in serial]
    extents, *merged = merge_dims(shape, strides, tuple(parallel))
    grid, parts, rank = Grid((1,) * len(extents)), 1, len(extents)
    if serial or sums:
        terms, *steps = merge_dims(shape, strides, tuple(serial))
        extents, merged = extents + terms, [x + y for x, y in zip(merged, steps)]
    elif kind is Apply and len(group.statements[0].outputs) == 1:
        grid = grids.for_elements(sampled(extents))
    if sums:
        grid, parts = _grid_for_sums(spec, rank, extents, merged)
    if parts > 1 and kind is Contract and len(group.statements) > 1:
        # Its epilogue needs the whole sum.
        yield from _tasks_of(Group(group.extents, sums), {*sums[0].writes}, is_deterministic)
        for rest in fuse(group.statements[1:]):
            written = {x for statement in rest.statements for x in statement.writes}
            yield from _tasks_of(rest, written, is_deterministic)
        return
    totals = []
    if parts > 1:
        grid = grid._replace(tile=(1, *grid.tile), has_parts=True)
        extents, merged = (parts, *extents), [(0, *x) for x in merged]
        totals = [_in_parts(x, refs, merged, extents[: rank + 1]) for x in sums]
    is_shared = kind is IndexedCopy and not serial and bool(standing_dims(refs[-1]))
    body = Body(spec, grid, len(refs), False, kind is Check, is_shared)
    yield _task(group, body, refs, numbers, extents, merged)
    for last in fuse(totals):
        yield from _tasks_of(last, set(), is_deterministic)


def _in_parts(whole: Statement, refs: list[Ref], strides: list[Shape], shape: Shape) -> Statement:
    """Send a statement's partial sums to a temporary. Returns what adds those up."""
    n = max(n for n, x in enumerate(refs) if x[:5] == whole.outputs[0][:5])
    total = refs[n]._replace(shape=shape, strides=strides[n][: len(shape)], bits=0)
    partial, ufunc = temporary(shape, total.dtype), getattr(whole.action, "ufunc", np.add)
    refs[n], strides[n] = partial, partial.strides + strides[n][len(shape) :]
    return Statement(Fold(identity, (total.dtype,), ufunc), (partial,), (total,))


def _task(
    group: Group,
    body: Body,
    refs: list[Ref],
    numbers: list[Number],
    extents: Shape,
    strides: list[Shape],
) -> Task:
    """Little is part of the code, so that new sizes seldom need new code.

    That is a stride of zero, one of an element in an innermost loop, and a window's extents.
    """
    grid, rank = body.grid, len(body.grid.tile)
    fixed = [
        n if dim > rank and not is_symbolic(n) and n <= _WIDEST_WINDOW else None
        for dim, n in enumerate(extents)
    ]
    blocks, counts = grid.blocks(extents), grid.tiles(extents) + extents[rank:]
    words: list[Any] = [blocks, *refs]
    words += np.frombuffer(b"".join(x.data.ljust(16) for x in numbers), np.int64).tolist()
    words += [n for n, known in zip(extents, fixed) if known is None]
    totals = math.prod(counts[:rank]), math.prod(counts[rank:])
    divided = divisors(grid, extents)
    if divided and all(not is_symbolic(n) and n <= MOST_DIVIDED for n in totals):
        words += [x for dim in divided for x in reciprocal(counts[dim])]
        body = body._replace(has_reciprocals=True)
    accesses, innermost = [], (rank - 1, len(extents) - 1)
    for ref, steps in zip(refs, strides):
        size = ref.dtype.itemsize
        known = [
            size if dim in innermost and x == size else None if x else 0
            for dim, x in enumerate(steps)
        ]
        accesses.append(Access(ref.dtype, tuple(known)))
        words += [x for x, y in zip(steps, known) if y is None]
    accesses += [Access(x.dtype, (0,) * len(extents)) for x in numbers]
    words += [n for x in lookups_of(body.spec) for n in (x.stride, x.size)]
    spec = body.spec._replace(accesses=tuple(accesses), extents=tuple(fixed))
    return Task(group, body._replace(spec=spec), refs, words)
