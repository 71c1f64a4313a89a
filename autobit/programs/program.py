"""Recorded calls, optimised and laid out in memory, ready to run again and again."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autobit.bits import apply_bits
from autobit.core.base import wrap
from autobit.core.layout import Array
from autobit.fallbacks import eager_kernel
from autobit.ir.passes.arena import plan_arena
from autobit.ir.passes.common_subexpressions import remove_common_subexpressions
from autobit.ir.passes.dead_code import remove_dead_code
from autobit.ir.passes.fusion import fuse
from autobit.ir.statements import Buffer, Call, Check, Eager, Ref
from autobit.ir.steps import FAILED, MemoryPlan, Step
from autobit.ops.callbacks import CALLBACK
from autobit.programs.backup import Backup, Stopped
from autobit.programs.lowering import lower
from autobit.targets.interface import Arrays, Part, Target
from autobit.targets.llvm.target import host_target


class Aliased(Exception):
    """Memory that the program writes overlaps other memory that it uses. Nothing has been run."""


class Program:
    """A call supplies an array for each of `inputs`, then a new one for each of `results`."""

    def __init__(self, calls: Sequence[Call], inputs: Sequence[Buffer], results: Sequence[Buffer]):
        statements, self.not_lowered = lower(calls)
        self.target: Target = host_target()
        statements = remove_common_subexpressions(self.target.plan(statements))
        groups = fuse(remove_dead_code(statements))
        self.steps = _with_pure_callbacks_first(self.target.schedule(groups))
        uses = [[x.buffer for x in step.refs if x.buffer is not FAILED] for step in self.steps]
        self.memory = MemoryPlan(inputs, results, *plan_arena(uses))
        kept = [statement for group in groups for statement in group.statements]
        self.ops_recorded = len(calls)
        self.bits_folded = sum(
            type(x) is Ref and x.bits.bit_count()
            for statement in kept
            if type(statement.action) is not Eager
            for x in (*statement.inputs, *statement.outputs)
        )
        self.backup = Backup.of(self.steps, calls, set(results))
        self._idle = [Instance(self)]

    def __call__(self, arrays: Arrays) -> None:
        """Run on an array for each given buffer, which must have that buffer's layout."""
        try:
            instance = self._idle.pop()
        except IndexError:
            # Another thread is using the arena.
            instance = Instance(self)
        try:
            instance.start(arrays)()
        finally:
            self._idle.append(instance)

    def instance(self) -> Instance:
        """One for a caller to keep, and to run in one thread at a time."""
        return self._idle.pop() if self._idle else Instance(self)


def _with_pure_callbacks_first(steps: list[Step]) -> list[Step]:
    """Read the live numbers before the kernels start, unless Python code might change them."""

    def callbacks(step: Step, *, pure: bool) -> bool:
        action = step.statement.action
        return (
            type(action) is Eager
            and action.call.op is CALLBACK
            and action.call.params["pure"] is pure
        )

    end = next((n for n, step in enumerate(steps) if callbacks(step, pure=False)), len(steps))
    return sorted(steps[:end], key=lambda step: not callbacks(step, pure=True)) + steps[end:]


class Instance:
    """A loaded program with an arena of its own, and the Python that runs between its kernels."""

    def __init__(self, program: Program) -> None:
        self._steps, memory = program.steps, program.memory
        self._executable = executable = program.target.load(self._steps, memory)
        position = {buffer: n for n, buffer in enumerate(memory.given)}
        self._views = views = functools.partial(_view, executable.arena, memory.offsets, position)
        self._on_failure = functools.partial(_handle_failure, self._steps, views)
        self._parts: list[Part] = []
        self._first_steps: list[int] = []
        for native, run in itertools.groupby(enumerate(self._steps), lambda x: bool(x[1].code)):
            numbers, steps = zip(*run)
            if native:
                first, end = numbers[0], numbers[-1] + 1
                self._parts.append(executable.kernels(first, end, self._on_failure))
            else:
                self._parts += map(self._callback, steps)
            self._first_steps += numbers[:1] if native else numbers
        self.calls_eager_kernels = bool(program.not_lowered)
        self._backup, self.arena_bytes = program.backup, memory.arena_bytes
        # Memory of the state, or the Ref of an argument; and room for its values.
        self._spares: list[tuple[Any, Array]] = [
            (ref if ref.buffer.given else views(ref, ()), np.empty(ref.shape, ref.dtype))
            for ref in self._backup.refs
        ]

    def start(self, arrays: Arrays) -> Callable[[], None]:
        """Returns what runs the program. After Ctrl-C it can be called again, to run the rest."""
        if (bind := self._executable.bind) is not None and bind(arrays):
            raise Aliased
        undo = self._back_up(arrays) if self._spares or self._backup.generators else None
        return functools.partial(self._finish, arrays, [], undo)

    def _finish(self, arrays: Arrays, done: list[int], undo: Callable[[], None] | None) -> None:
        parts, report_time = self._parts, self._executable.report_time
        number, start = len(done) - 1, time.perf_counter() if report_time else 0
        try:
            if done and done[-1]:
                raise RuntimeError("a program was interrupted just as one of its checks failed")
            while (number := len(done)) < len(parts):
                parts[number](arrays, done, number)
        except Exception as error:
            is_undone = self._first_steps[number] < self._backup.reach
            if is_undone and undo:
                undo()
            is_last = number == len(parts) - 1 and not self._steps[-1].code
            raise Stopped(error, is_undone, is_last) from None
        if report_time is not None:
            report_time(time.perf_counter() - start)

    def _back_up(self, arrays: Arrays) -> Callable[[], None]:
        """Keep what the program is about to change, and return how to put it back."""
        pairs: list[tuple[Any, Array]] = [
            (self._views(x, arrays) if type(x) is Ref else x, y) for x, y in self._spares
        ]
        for live, spare in pairs:
            spare[...] = live
        bookmarks = [x._stream.bookmark() for x in self._backup.generators]

        def undo() -> None:
            for live, spare in pairs:
                live[...] = spare
            for go_back in bookmarks:
                go_back()

        return undo

    def _callback(self, step: Step) -> Part:
        assert type(step.statement.action) is Eager
        call, (_, inputs, outputs), views = step.statement.action.call, step.statement, self._views
        if call.op is CALLBACK and not inputs and all(ref.buffer.is_temporary for ref in outputs):
            # A memoryview takes a number in a third of an array's time.
            cells: list[Any] = [views(ref, ()).reshape(1).data for ref in outputs]
            function = call.params["function"]

            def read_numbers(arrays: Arrays, done: list[int], number: int) -> None:
                for cell, value in zip(cells, function() or ()):
                    cell[0] = float(value)
                if not done[number:]:
                    done += (0,)

            return read_numbers

        def run_eagerly(arrays: Arrays, done: list[int], number: int) -> None:
            tensors = {ref: wrap(views(ref, arrays), ref.bits) for ref in step.refs}
            if not done[number:]:
                eager_kernel.run(call, inputs, outputs, tensors)
            if not done[number:]:
                done += (0,)

        return run_eagerly


def _view(
    arena: Array,
    offsets: Mapping[Buffer, int],
    position: dict[Buffer, int],
    ref: Ref,
    arrays: Arrays,
) -> Array:
    buffer = ref.buffer
    if buffer in offsets:
        return ref.layout.over(arena, offsets[buffer] + ref.offset)
    owner = arrays[position[buffer]] if buffer.fixed is None else buffer.fixed
    return ref.layout.within(owner, ref.offset)


def _handle_failure(
    steps: list[Step], views: Callable[[Ref, Arrays], Array], failed: int, arrays: Arrays
) -> None:
    check, inputs, _ = steps[failed].statement
    assert type(check) is Check
    buffers = [x.buffer for x in inputs[len(check.dtypes) :] if type(x) is Ref]
    refs = [x._replace(buffer=buffer) for x, buffer in zip(check.arguments, buffers)]
    check.on_failure(*(apply_bits(views(x, arrays), x.bits) for x in refs))
