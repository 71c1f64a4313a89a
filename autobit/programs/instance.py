"""A loaded program with an arena of its own, and the Python that runs between its kernels."""

from __future__ import annotations

import functools
import itertools
import operator
import time
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.bits import apply_bits
from autobit.core.base import wrap
from autobit.core.device import CUDA
from autobit.core.gpu import DeviceArray, on_host
from autobit.core.layout import Array, memory_of
from autobit.core.substitution import resizer, substituted
from autobit.core.symbols import Sizes, evaluator
from autobit.fallbacks import eager_kernel
from autobit.ir.statements import Buffer, Check, Eager, Ref
from autobit.ir.steps import MemoryPlan, Step
from autobit.ops.callbacks import CALLBACK
from autobit.programs.backup import Stopped
from autobit.targets.interface import Arrays, Part

if TYPE_CHECKING:
    from autobit.programs.program import Program


class Aliased(Exception):
    """Memory that the program writes overlaps other memory that it uses. Nothing has been run."""


def _counting(count: int) -> Array:
    return np.arange(count, dtype=np.int32)


class Instance:
    def __init__(self, program: Program) -> None:
        self._steps, self._backup, self.serves = program.steps, program.backup, program.serves
        self.calls_eager_kernels = bool(program.not_lowered)
        self._load = functools.partial(program.target.load, program.steps)
        self._plan_memory = program.plan_memory if program.symbols else None
        self._spans = evaluator(f"[{','.join(program.spans)}]")
        self._numbers = evaluator(f"[{','.join(x.formula.text for x in program.numbers)}]")
        self._makers = [_counting if x.layout.ndim else np.array for x in program.numbers]
        self._sizes: list[Sizes] = [()]  # of the latest run
        self._scale = 1  # roughly how its work has grown with them
        self._lay_out(program.memory, program.room)

    def _lay_out(self, memory: MemoryPlan, room: dict[str, int]) -> None:
        self._room = dict.fromkeys(room, -1)  # in case of Ctrl-C
        self._executable = executable = self._load(memory)
        position = {buffer: n for n, buffer in enumerate(memory.given)}
        self._views = views = functools.partial(
            _view, executable.arena_of, memory.offsets, position
        )
        self._on_failure = functools.partial(_handle_failure, self._steps, views, self._sizes)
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
        self.arena_bytes = memory.arena_bytes
        # Memory of the state, or the Ref of an argument; and room for its values, if that is fixed.
        self._spares: list[tuple[Any, Array | None]] = [
            (
                ref if ref.buffer.given else views(ref, ()),
                None
                if memory.symbols or ref.buffer.layout.device is CUDA
                else np.empty(ref.shape, ref.dtype),
            )
            for ref in self._backup.refs
        ]
        self._room = room

    def _resize(self, sizes: Sizes) -> Arrays:
        """Returns the numbers that follow from the sizes."""
        spans = self._spans(sizes)
        self._scale = sum(spans) + 1
        if self._plan_memory and any(map(operator.gt, spans, self._room.values())):
            self._lay_out(*self._plan_memory(self._room, sizes))
        self._sizes[0] = sizes
        self._executable.resize(sizes)
        return tuple(map(operator.call, self._makers, self._numbers(sizes)))

    def start(self, arrays: Arrays, sizes: Sizes = ()) -> Callable[[], None]:
        """Returns what runs the program. After Ctrl-C it can be called again, to run the rest."""
        if sizes:
            arrays += self._resize(sizes)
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
            report_time((time.perf_counter() - start) / self._scale)

    def _back_up(self, arrays: Arrays) -> Callable[[], None]:
        """Keep what the program is about to change, and return how to put it back."""
        pairs: list[tuple[Array, Array]] = []
        for kept, spare in self._spares:
            live = (
                self._views(substituted(kept, self._sizes[0]), arrays)
                if type(kept) is Ref
                else kept
            )
            if spare is not None:
                spare[...] = live
            pairs.append((live, live.copy() if spare is None else spare))
        bookmarks = [x._stream.bookmark() for x in self._backup.generators]

        def undo() -> None:
            for live, spare in pairs:
                _overwrite(live, spare)
            for go_back in bookmarks:
                go_back()

        return undo

    def _callback(self, step: Step) -> Part:
        assert type(step.statement.action) is Eager
        call, (_, inputs, outputs), views = step.statement.action.call, step.statement, self._views
        sizes = self._sizes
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

        # Without its results, a call has no symbols but in its numbers and parameters.
        bare = tuple([... if type(x) is Ref else x for x in call.operands])
        resized = resizer((call._replace(operands=bare, results=()), inputs, outputs))

        def run_eagerly(arrays: Arrays, done: list[int], number: int) -> None:
            own, *refs = resized(sizes[0])
            # An op that works in place knows its target among its operands by identity.
            tensors = {x: wrap(views(x, arrays), x.bits) for each in refs for x in each}
            given, written = ([tensors[x] for x in each] for each in refs)
            if not done[number:]:
                eager_kernel.run(own, given, written)
            if not done[number:]:
                done += (0,)

        return run_eagerly


def _view(
    arena_of: Callable[[Buffer], Array],
    offsets: Mapping[Buffer, int],
    position: dict[Buffer, int],
    ref: Ref,
    arrays: Arrays,
) -> Array:
    buffer = ref.buffer
    if buffer in offsets:
        return ref.layout.over(arena_of(buffer), offsets[buffer] + ref.offset)
    owner = arrays[position[buffer]] if buffer.fixed is None else buffer.fixed
    return ref.layout.within(owner, ref.offset)


def _handle_failure(
    steps: list[Step],
    views: Callable[[Ref, Arrays], Array],
    sizes: list[Sizes],
    failed: int,
    arrays: Arrays,
) -> None:
    check, inputs, outputs = steps[failed].statement
    assert type(check) is Check
    buffers = [x.buffer for x in inputs[len(check.dtypes) :] if type(x) is Ref]
    refs = [x._replace(buffer=buffer) for x, buffer in zip(check.arguments, buffers)]
    stored = [views(x, arrays) for x in substituted(refs, sizes[0])]
    copies = [*map(on_host, stored)]
    arguments = (apply_bits(x, ref.bits) for x, ref in zip(copies, refs))
    check.on_failure(*arguments, **substituted(check.params, sizes[0]))
    for target, copy, _ in zip(stored, copies, outputs):
        if copy is not target:
            _overwrite(target, memory_of(copy))


def _overwrite(target: Any, source: Any) -> None:
    if type(target) is DeviceArray:
        target.fill_from(source)
    else:
        target[...] = source
