"""A loop over other kernels, as one kernel. Threads share its runs, or a lone run's kernels."""

from __future__ import annotations

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core.layout import CACHE_LINE
from autobit.core.symbols import is_symbolic
from autobit.ir.passes.fusion import Group
from autobit.ir.statements import Buffer, Ref, Repeat, constant_table, temporary
from autobit.ir.steps import FAILED, Step
from autobit.targets.llvm import linking, pool
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.loops import KERNEL_PARAMETERS


def _laid_out(once: Sequence[Step], each_turn: Sequence[Step]) -> tuple[dict[Buffer, Any], Any]:
    """Each temporary's offset, and their end. Spans may be formulas, so only equal ones share."""
    steps = [[x.buffer for x in step.refs if x.buffer.is_temporary] for step in (*once, *each_turn)]
    last_step = {x: n for n, buffers in enumerate(steps) for x in buffers}
    lasting = {x for buffers in steps[: len(once)] for x in buffers}
    offsets: dict[Buffer, Any] = {FAILED: 0}
    free: defaultdict[Any, list[Any]] = defaultdict(list)
    end: Any = 0
    for n, buffers in enumerate(steps):
        for x in buffers:
            if x not in offsets and free[x.layout.span]:
                offsets[x] = free[x.layout.span].pop()
            elif x not in offsets:
                offsets[x], end = end, end + (x.layout.span // CACHE_LINE + 1) * CACHE_LINE
        for x in dict.fromkeys(buffers):
            if last_step[x] == n and x not in lasting and x is not FAILED:
                free[x.layout.span].append(offsets[x])
    del offsets[FAILED]
    return offsets, end + CACHE_LINE


def repetition_step(
    group: Group, once: Sequence[Step], each_turn: Sequence[Step], threads: int
) -> Step:
    action, inputs, outputs = group.statements[0]
    assert type(action) is Repeat
    *counts, turns = action.counts
    runs, steps = math.prod(counts), [*once, *each_turn]
    lanes = threads if is_symbolic(runs) else min(threads, runs)
    offsets, size = _laid_out(once, each_turn)
    used = dict.fromkeys(x.buffer for step in steps for x in step.refs)
    others = [x for x in used if not (x in offsets or x in action.parameters or x is FAILED)]
    stacks: list[Ref] = [*inputs, *outputs]  # type: ignore[list-item]
    if shares_within := any(step.is_shared for step in steps):
        others.append(constant_table(pool.sharing_table()).buffer)
    refs = [*stacks, *(x.whole for x in others), temporary((lanes * size,), np.dtype(np.uint8))]

    function = Function("kernel", KERNEL_PARAMETERS)
    let, advance = function.let, function.advance
    pointers = [function.field("%pointers", n, "ptr") for n in range(len(refs))]
    table = let(f"alloca ptr, i64 {max([len(step.refs) for step in steps], default=1)}")
    bodies = {step.code: linking.units_of(step.code) for step in steps}
    names = {code: [*units][-1] for code, units in bodies.items()}
    function.declarations |= {f"declare void @{x}({KERNEL_PARAMETERS})" for x in names.values()}
    starts = {FAILED: pointers[len(stacks) - 1], **dict(zip(others, pointers[len(stacks) :]))}

    def call(steps: Sequence[Step], starts: dict[Buffer, str]) -> None:
        for step in steps:
            for n, ref in enumerate(step.refs):
                place = advance(starts[ref.buffer], ref.offset)
                function.do(f"store ptr {place}, ptr {advance(table, n, 8)}")
            code, (extent, chunk) = names[step.code], map(function.index, (step.extent, step.chunk))
            if step.is_shared:
                share, state = (function.field(starts[others[-1]], n, "ptr") for n in range(2))
                job = f"ptr @{code}, ptr {table}, ptr %sizes, i64 {extent}, i64 {chunk}"
                function.do(f"call void {share}(ptr {state}, {job})")
            else:
                function.do(f"call void @{code}(ptr {table}, ptr %sizes, i64 0, i64 {extent})")

    def run(number: Index, scratch: dict[Buffer, str]) -> None:
        firsts = pointers[: len(stacks)]
        for dim in reversed(range(len(counts))):
            count = function.index(counts[dim])
            index, number = (let(f"{name} i64 {number}, {count}") for name in ("urem", "udiv"))
            firsts = [advance(x, index, ref.strides[dim]) for x, ref in zip(firsts, stacks)]

        def at(turn: Index) -> dict[Buffer, str]:
            moved = {}
            for buffer, (n, shift, mask) in action.parameters.items():
                index = let(f"and i64 {let(f'add i64 {turn}, {function.index(shift)}')}, {mask}")
                moved[buffer] = advance(firsts[n], index, stacks[n].strides[len(counts)])
            return starts | scratch | moved

        call(once, at(0))
        function.loop(0, turns, 1, lambda turn, _: call(each_turn, at(turn)))

    def lane(n: Index, _: list[str]) -> None:
        own, each = advance(pointers[-1], n, size), function.index((runs + lanes - 1) // lanes)
        scratch = {x: advance(own, offset) for x, offset in offsets.items()}
        first = let(f"mul i64 {n}, {each}")
        end = function.smallest(let(f"add i64 {first}, {each}"), runs)
        function.loop(first, end, 1, lambda number, _: run(number, scratch))

    function.loop("%start", "%stop", 1, lane)
    code = linking.with_callees(function.module(), bodies.values())
    return Step(group, tuple(refs), code, lanes, 1, shares_within=shares_within)
