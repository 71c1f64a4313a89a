"""Recorded calls, optimised and laid out in memory, ready to run again and again."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from autobit.core import subnormals
from autobit.core.collector import without_collecting
from autobit.core.layout import elsewhere
from autobit.core.loading import load_module
from autobit.core.symbols import Scope, Sizes, all_hold, evaluator, is_symbolic, sample_of
from autobit.ir.passes.arena import plan_arena, taken_over
from autobit.ir.passes.common_subexpressions import remove_common_subexpressions
from autobit.ir.passes.copy_forwarding import forward_copies
from autobit.ir.passes.dead_code import remove_dead_code
from autobit.ir.passes.fusion import Group, fuse
from autobit.ir.passes.hoisting import split_off_invariants
from autobit.ir.passes.narrowing import narrow_to_what_is_read
from autobit.ir.statements import Buffer, Call, Eager, Ref, Repeat, Statement
from autobit.ir.steps import FAILED, MemoryPlan
from autobit.ops.callbacks import CALLBACK
from autobit.programs.backup import Backup
from autobit.programs.instance import Instance
from autobit.programs.lowering import lower
from autobit.programs.rolling import with_loops_rolled
from autobit.targets.interface import Arrays, Target
from autobit.targets.llvm.target import host_target

# Pages of an arena that are never touched take no memory.
_SPARE = 1.5
_LEAST_BORROWED = 1 << 18


class Program:
    """A call supplies an array for each of `inputs`, then a new one for each of `results`.

    If the calls hold the symbols of a `scope`, it supplies their sizes too, which must be ones that
    the program `serves`. One that `borrows` keeps no large temporary: a call supplies its `scratch`
    after the results.
    """

    @subnormals.kept()
    def __init__(
        self,
        calls: Sequence[Call],
        inputs: Sequence[Buffer],
        results: Sequence[Buffer],
        scope: Scope | None = None,
        *,
        borrows: bool = False,
    ):
        on_gpu = bool(elsewhere) and any(call.is_on_gpu for call in calls)
        rolled = calls if scope or on_gpu else without_collecting(with_loops_rolled, calls)
        statements, self.not_lowered = lower(rolled, on_gpu=on_gpu)
        self.target: Target = _gpu_target() if on_gpu else host_target()
        groups = fuse(forward_copies(_optimised(statements, self.target), set(results)))
        self.steps = self.target.schedule(_with_pure_callbacks_first(groups))
        self._uses = [
            [x.buffer for x in step.refs if x.buffer is not FAILED] for step in self.steps
        ]
        used = dict.fromkeys(itertools.chain(*self._uses))
        self.numbers = [x for x in used if x.formula is not None]
        owned = [x for x in used if x.is_temporary and borrows]
        self.scratch = [x for x in owned if sample_of(x.layout.span) >= _LEAST_BORROWED]
        for buffer in self.scratch:
            buffer.given = True
        results = [*results, *self.scratch]
        self._given = inputs, [*results, *self.numbers]
        kept = [statement for group in groups for statement in group.statements]
        self.ops_recorded = len(calls)
        self.bits_folded = sum(
            type(x) is Ref and x.bits.bit_count()
            for statement in kept
            if type(statement.action) is not Eager
            for x in (*statement.inputs, *statement.outputs)
        )
        self.backup = Backup.of(self.steps, calls, set(results))
        self.symbols = scope.symbols if scope else ()
        spans: list[Any] = [x.layout.span for x in used if x.is_temporary]
        self.spans = [*dict.fromkeys(x.text for x in spans if is_symbolic(x))]
        self.serves = all_hold(scope.guards if scope else ())
        if scope is not None:
            scope.is_open = False
        self.memory, self.room = self.plan_memory({}, tuple(scope.sample) if scope else ())
        self._idle = [Instance(self)]

    def plan_memory(self, had: dict[str, int], sizes: Sizes) -> tuple[MemoryPlan, dict[str, int]]:
        """With the room for each span that is a formula: what it `had`, or else some to spare."""
        needs = {x: evaluator(x)(sizes) for x in self.spans}
        room = {x: had[x] if n <= had.get(x, -1) else int(_SPARE * n) for x, n in needs.items()}
        homes = taken_over(self.steps)
        uses = [[homes.get(x, x) for x in buffers] for buffers in self._uses]
        offsets, size = plan_arena(
            uses, lambda span: room[span.text] if is_symbolic(span) else span
        )
        offsets |= {x: offsets[home] for x, home in homes.items()}
        return MemoryPlan(*self._given, offsets, size, self.symbols), room

    def written_at_once(self) -> list[Buffer]:
        """The results that only the last run of kernels touches, which nothing can stop."""
        stops = [n for n, x in enumerate(self.steps) if not x.code or x.statement.may_fail]
        earlier = {x for uses in self._uses[: max(stops, default=-1) + 1] for x in uses}
        return [x for x in self._given[1] if x not in earlier and x.formula is None]

    def __call__(self, arrays: Arrays, sizes: Sizes = ()) -> None:
        """Run on an array for each given buffer, which must have that buffer's layout."""
        instance = self.instance()
        try:
            instance.start(arrays, sizes)()
        finally:
            self._idle.append(instance)

    def instance(self) -> Instance:
        """One for a caller to keep, and to run in one thread at a time."""
        try:
            return self._idle.pop()
        except IndexError:
            return Instance(self)  # another thread is using the arena


def _gpu_target() -> Target:
    return load_module("autobit.targets.cuda.target").CudaTarget()


def _optimised(statements: Sequence[Statement], target: Target) -> list[Statement]:
    planned = target.plan(narrow_to_what_is_read(statements))
    kept = remove_dead_code(remove_common_subexpressions(planned))
    for n, statement in enumerate(kept):
        if type(loop := statement.action) is Repeat:
            parts = split_off_invariants(_optimised(loop.body, target), loop.invariant)
            kept[n] = statement._replace(action=replace(loop, groups=[*map(fuse, parts)]))
    return kept


def _with_pure_callbacks_first(groups: list[Group]) -> list[Group]:
    """Read the live numbers before the kernels start, unless Python code might change them."""

    def callbacks(group: Group, *, pure: bool) -> bool:
        action = group.statements[0].action
        return (
            type(action) is Eager
            and action.call.op is CALLBACK
            and action.call.params["pure"] is pure
        )

    end = next((n for n, x in enumerate(groups) if callbacks(x, pure=False)), len(groups))
    return sorted(groups[:end], key=lambda x: not callbacks(x, pure=True)) + groups[end:]
