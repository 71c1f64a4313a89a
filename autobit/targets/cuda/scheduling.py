"""From groups to kernels: which loops run in parallel, and how many threads share a sum."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from autobit.core.layout import Shape, memory_order
from autobit.core.symbols import sample_of
from autobit.ir.loops import merge_dims
from autobit.ir.passes.fusion import Group, fuse
from autobit.ir.scalar.expression import identity
from autobit.ir.statements import (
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
from autobit.targets.cuda.elements import is_atomic
from autobit.targets.cuda.kernels import BLOCK, Grid, emit_kernel
from autobit.targets.cuda.scatters import standing_dims
from autobit.targets.llvm.kernel_specs import (
    KernelSpec,
    Use,
    lookups_of,
    spec_of,
    stores_of,
    with_live_buffers,
)
from autobit.targets.llvm.loops import Access

# None of these has been tuned on a GPU. So many threads keep a large one busy.
_ENOUGH_THREADS, _MOST_BLOCKS = 1 << 16, 1 << 16
_FEWEST_TERMS, _MANY_TERMS = 4, 256  # for one thread
_OUTPUTS_OF_A_THREAD = 4  # whose loads overlap
_MOST_FOLDS = 8  # whose partial sums fit shared memory


def schedule(groups: Sequence[Group], *, is_deterministic: bool) -> list[Step]:
    steps: list[Step] = []
    for group, live in with_live_buffers([y for x in groups for y in _by_folds(x)]):
        first = group.statements[0]
        if type(first.action) is Eager:
            steps.append(Step(group, (*first.inputs, *first.outputs)))  # type: ignore[arg-type]
        else:
            steps += _steps_of(group, live, is_deterministic)
    return steps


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


def _sharers(outputs: int, terms: int, are_adjacent: bool) -> int:
    """Adjacent ones read the same cache lines, so they pay even where the outputs are many."""
    wanted = max(_ENOUGH_THREADS // outputs, 16 * are_adjacent)
    # Otherwise it is neighbouring outputs that do, and a block needs a few of those.
    most = BLOCK if are_adjacent else BLOCK // min(outputs, 16)
    return max(
        n for n in (1, 4, 16, 64, BLOCK) if n <= max(min(wanted, most, terms // _FEWEST_TERMS), 1)
    )


def _nearest(strides: Shape, dims: range) -> float:
    return min((abs(sample_of(strides[dim])) for dim in dims if strides[dim]), default=math.inf)


def _steps_of(group: Group, live: set[Buffer], is_deterministic: bool) -> Iterator[Step]:
    kind, folds = group.kind, [x for x in group.statements if type(x.action) is Fold]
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
    grid = Grid(len(refs), len(extents), 0, checks=kind is Check)
    if kind is IndexedCopy and not serial and standing_dims(refs[-1]):
        grid = grid._replace(is_atomic=True)
    outputs, sums = sample_of(math.prod(extents)), list[Statement]()
    if serial or folds or kind is Contract:
        terms, *steps = merge_dims(shape, strides, tuple(serial))
        extents, merged = extents + terms, [x + y for x, y in zip(merged, steps)]
        grid = grid._replace(serial=len(terms))
    elif outputs >= _ENOUGH_THREADS * _OUTPUTS_OF_A_THREAD and kind not in (Check, IndexedCopy):
        grid = grid._replace(each=_OUTPUTS_OF_A_THREAD)
    if folds or kind is Contract:
        count, outer, inner = (
            sample_of(math.prod(terms)),
            range(grid.parallel),
            range(grid.parallel, len(extents)),
        )
        read = merged[: 2 if kind is Contract else 1]
        are_adjacent = (
            any(_nearest(x, inner) < _nearest(x, outer[-1:]) < math.inf for x in read)
            or outputs == 1
        )
        sharers = _sharers(outputs, count, are_adjacent)
        grid = grid._replace(sharers=sharers, are_adjacent=are_adjacent and sharers > 1)
        parts = min(
            count // sharers // (_MANY_TERMS // 8), 4 * _ENOUGH_THREADS // (outputs * sharers)
        )
        if folds and count > _MANY_TERMS * sharers and parts > 1:
            grid = grid._replace(parallel=grid.parallel + 1, has_parts=True)
            extents, merged = (parts, *extents), [(0, *x) for x in merged]
            for fold in folds:
                sums += _in_parts(fold, refs, merged, extents[: grid.parallel])
    yield _step(group, refs, numbers, spec, grid, extents, merged)
    for last in fuse(sums):
        yield from _steps_of(last, set(), is_deterministic)


def _in_parts(
    fold: Statement, refs: list[Ref], strides: list[Shape], shape: Shape
) -> list[Statement]:
    """Send a fold's partial sums to a temporary. Returns what adds those up."""
    assert type(fold.action) is Fold
    n = next(n for n, x in enumerate(refs) if x[:5] == fold.outputs[0][:5])
    total, partial = (
        refs[n]._replace(shape=shape, strides=strides[n][: len(shape)]),
        temporary(shape, refs[n].dtype),
    )
    refs[n], strides[n] = partial, partial.strides + strides[n][len(shape) :]
    return [Statement(Fold(identity, (total.dtype,), fold.action.ufunc), (partial,), (total,))]


def _step(
    group: Group,
    refs: list[Ref],
    numbers: list[Number],
    spec: KernelSpec,
    grid: Grid,
    extents: Shape,
    strides: list[Shape],
) -> Step:
    """Only a stride of zero, or of one element in an innermost loop, is part of the code."""
    innermost = grid.parallel - 1, len(extents) - 1
    accesses, words = (
        [],
        [*np.frombuffer(b"".join(x.data.ljust(16) for x in numbers), np.int64).tolist(), *extents],
    )
    for ref, steps in zip(refs, strides):
        size = ref.dtype.itemsize
        known = [
            size if dim in innermost and x == size else None if x else 0
            for dim, x in enumerate(steps)
        ]
        accesses.append(Access(ref.dtype, tuple(known)))
        words += [x for x, fixed in zip(steps, known) if fixed is None]
    accesses += [Access(x.dtype, (0,) * len(extents)) for x in numbers]
    words += [n for x in lookups_of(spec) for n in (x.stride, x.size)]
    code = emit_kernel(spec._replace(accesses=tuple(accesses)), grid)
    each = grid.outputs_of_a_block
    blocks = (math.prod(extents[: grid.parallel]) + each - 1) // each
    return Step(
        group, tuple(refs), code, blocks, min(sample_of(blocks), _MOST_BLOCKS), tuple(words)
    )
