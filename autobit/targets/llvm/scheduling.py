"""From groups to steps: each a kernel with its operands, or a call back into Python."""

from __future__ import annotations

import itertools
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from autobit.core.symbols import by_threshold, is_symbolic, sample_of
from autobit.ir.builders import fill
from autobit.ir.folds import identity_of
from autobit.ir.passes.fusion import Group, as_transposition, fuse
from autobit.ir.statements import (
    Apply,
    Buffer,
    Contract,
    Eager,
    Fold,
    IndexedCopy,
    Ref,
    Repeat,
    Scan,
    Statement,
)
from autobit.ir.steps import FAILED, Step
from autobit.targets.llvm import transposition
from autobit.targets.llvm.kernel_specs import (
    KernelSpec,
    contraction_of,
    emit_kernel,
    spec_of,
    with_live_buffers,
)
from autobit.targets.llvm.loops import Access
from autobit.targets.llvm.processor import Processor
from autobit.targets.llvm.products import contraction
from autobit.targets.llvm.products.tiling import usual
from autobit.targets.llvm.repetition import repetition_step

# Rough costs, in bytes moved, for deciding what is worth a second thread.
_WORK_OF_MULTIPLY_ADD = 0.25
_WORK_OF_STATEMENT = 4
_CHUNK_MULTIPLE = 64
_LONG_ROW = 128
_MANY_TURNS = 8
_MANY_TAPS = 6
_DEARER_IN_A_LOOP = 8


def schedule(groups: Sequence[Group], processor: Processor, threads: int) -> list[Step]:
    return [x for pair in with_live_buffers(groups) for x in _steps_of(*pair, processor, threads)]


def _steps_of(
    group: Group, live: set[Buffer], processor: Processor, threads: int
) -> Iterator[Step]:
    first = group.statements[0]
    if type(first.action) is Eager:
        yield Step(group, (*first.inputs, *first.outputs))  # type: ignore[arg-type]
        return
    if type(first.action) is Repeat:
        once, each_turn = first.action.groups
        is_lone = all(type(n) is int and n == 1 for n in first.action.counts[:-1])
        steps = _body([*once, *each_turn], processor, threads if is_lone else 1)
        count = max([n + 1 for n, x in enumerate(steps) if x.group in once], default=0)
        yield repetition_step(group, steps[:count], steps[count:], threads)
        return
    if type(first.action) is Scan:
        live = live | {first.outputs[0].buffer}
    for statement in group.statements:
        if type(statement.action) is Fold:
            (total,) = statement.outputs
            distinct = total.arranged([dim for dim, step in enumerate(total.strides) if step])
            (start,) = fuse(list(fill(distinct, identity_of(statement.action.ufunc, total.dtype))))
            yield from _steps_of(start, {total.buffer}, processor, threads)
            live = live | {total.buffer}
    if sides := as_transposition(first):
        yield _transposition_step(group, *sides, processor, threads)
        return
    refs, spec = spec_of(group, live)
    build = _contraction_step if group.kind is Contract else _nest_step
    step = build(group, refs, spec, processor, threads)
    yield step._replace(in_place=tuple(_alike_operands(group, refs, spec)))


def _alike_operands(
    group: Group, refs: list[Ref], spec: KernelSpec
) -> Iterator[tuple[Buffer, Buffer]]:
    """See `Step.in_place`. The end of a short row is stored masked, which would stall a load."""
    row = sample_of(group.extents[-1])
    if group.kind not in (Apply, Fold, Contract) or (row < _LONG_ROW and row % _CHUNK_MULTIPLE):
        return
    counts = Counter(x.buffer for x in refs)
    folded = {y for x in group.statements if type(x.action) is Fold for y in x.writes}
    sides: tuple[list[Ref], list[Ref]] = [], []
    for n, x in enumerate(refs):
        is_lone = counts[x.buffer] == 1 and x.buffer not in folded and type(x.offset) is int
        if is_lone and x.buffer.is_temporary and (n > 1 or group.kind is not Contract):
            sides[n in spec.stored].append(x._replace(bits=0))
    for old, new in itertools.product(*sides):
        if old.layout is new.layout and old.offset == new.offset:
            yield new.buffer, old.buffer


def _body(groups: Sequence[Group], processor: Processor, threads: int) -> list[Step]:
    """Threads meet in every turn of a loop. The sizes at hand decide which steps they share."""
    costs = processor.costs
    costs = costs._replace(bytes_per_thread=costs.bytes_per_thread * _DEARER_IN_A_LOOP)
    steps = schedule(groups, processor._replace(costs=costs), threads)
    for n, (_, _, _, extent, chunk, *_) in enumerate(steps):
        if is_symbolic(chunk):
            is_cut = sample_of(chunk) < sample_of(extent)
            steps[n] = steps[n]._replace(
                chunk=(extent + threads - 1) // threads if is_cut else extent
            )
    return steps


def _chunk(extent: int, work: float, processor: Processor, threads: int, multiple: int = 1) -> int:
    """The extent itself, if one thread is to do it all."""
    least = processor.costs.bytes_per_thread
    count = max(1, min(threads, int(sample_of(work) // least)))
    if is_symbolic(work):
        count = min(threads, max(count, 2))
    if count == 1:
        return extent
    chunk = (extent + count * multiple - 1) // (count * multiple) * multiple
    return by_threshold(work, 2 * least, extent, chunk) if is_symbolic(work) else chunk  # type: ignore[arg-type]


def _nest_step(
    group: Group, refs: list[Ref], spec: KernelSpec, processor: Processor, threads: int
) -> Step:
    action, extents = group.statements[0].action, group.extents
    strides = [x.strides for x in refs]
    # An index is looked up, and a running value passed on, once for each row.
    index_varies = type(action) is IndexedCopy and any(steps[-1] for steps in strides[1:-1])
    if index_varies or (type(action) is Scan and not strides[0][-1]):
        # So each element becomes a row.
        extents += (1,)
        strides = [(*x.strides, x.dtype.itemsize) for x in refs]
    traffic = sum(x.dtype.itemsize for x in refs if x.strides[-1])
    work = math.prod(extents) * (traffic + _WORK_OF_STATEMENT * len(spec.instructions))
    # Threads share an outer loop along which no two iterations write to the same element.
    outer = range(max(len(extents) - 1, 1))
    free = [dim for dim in outer if all(strides[n][dim] for n in spec.stored)]
    dim = next((dim for dim in free if usual(extents[dim]) >= _MANY_TURNS), free[0] if free else 0)
    multiple = _CHUNK_MULTIPLE if len(extents) == 1 else 1
    chunk = _chunk(extents[dim], work, processor, threads if free else 1, multiple)
    # A fold of rows takes this order on any number of threads, so that it always rounds alike.
    folds = free and len(extents) > 2 and not all(strides[n][-1] for n in spec.stored)
    if Step(group, (), "", extents[dim], chunk).is_shared or folds:
        order = [dim, *(other for other in range(len(extents)) if other != dim)]
        sizes = (None, *(extents[other] for other in order[1:]))
        strides, extent = [tuple([steps[n] for n in order]) for steps in strides], extents[dim]
    else:
        # One call runs it all, so that every extent is known.
        sizes, strides = (None, *extents), [(0, *steps) for steps in strides]
        extent = chunk = 1
    places = _side_by_side(refs, group.statements[0])
    accesses = tuple(map(Access, [x.dtype for x in refs], strides, places))
    code = emit_kernel(spec._replace(extents=sizes, accesses=accesses), processor)
    return Step(group, tuple(refs), code, extent, chunk)


def _side_by_side(refs: list[Ref], statement: Statement) -> list[tuple[int, int] | None]:
    """See `Access.beside`. Only a formula of many taps gains more than it loses in sharing."""
    if type(statement.action) is not Apply or len(statement.inputs) < _MANY_TAPS:
        return [None] * len(refs)
    kinds = [(x.buffer, x.strides) if type(x.offset) is int else n for n, x in enumerate(refs)]
    kinds = [n if x.buffer is FAILED else kind for n, (x, kind) in enumerate(zip(refs, kinds))]
    firsts = [*map(kinds.index, kinds)]
    return [
        None if first == n else (first, refs[n].offset - refs[first].offset)
        for n, first in enumerate(firsts)
    ]


def _transposition_step(
    group: Group, source: Ref, out: Ref, processor: Processor, threads: int
) -> Step:
    size = source.dtype.itemsize
    side = transposition.tile_size(min(map(usual, out.shape[-2:])), size, processor)
    counts = (*out.shape[:-2], *((n + side - 1) // side for n in out.shape[-2:]))
    code = transposition.emit_transposition(
        counts, out.shape, (source.strides, out.strides), size, side
    )
    return Step(
        group,
        (source, out),
        code,
        counts[0],
        _chunk(counts[0], 3 * out.size * size, processor, threads),
    )


def _contraction_step(
    group: Group, refs: list[Ref], spec: KernelSpec, processor: Processor, threads: int
) -> Step:
    depth = refs[0].shape[len(group.extents) :]
    accesses = tuple([Access(x.dtype, x.strides) for x in refs])
    spec = spec._replace(extents=group.extents, accesses=accesses, depth=depth)
    code, dtype = emit_kernel(spec, processor), refs[0].dtype
    extent = contraction.outer_extent(contraction_of(spec, []), processor)
    products = refs[0].size * dtype.itemsize / 4 * (2 if dtype.kind == "c" else 1)
    epilogue = (
        math.prod(group.extents) * (dtype.itemsize + _WORK_OF_STATEMENT) * len(spec.instructions)
    )
    chunk = _chunk(extent, products * _WORK_OF_MULTIPLY_ADD + epilogue, processor, threads)
    return Step(group, tuple(refs), code, extent, chunk)
