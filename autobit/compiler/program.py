"""Recorded calls, optimised and laid out in memory, ready to run again and again."""

from __future__ import annotations

import functools
import itertools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.bits import apply_bits
from autobit.compiler.lowering import lower
from autobit.compiler.undo import Backup, Stopped
from autobit.core.base import wrap
from autobit.core.layout import CACHE_LINE, Array, address
from autobit.core.storage import memory_of
from autobit.core.threads import get_num_threads
from autobit.fallbacks import eager_kernel
from autobit.ir.passes.arena import plan_arena
from autobit.ir.passes.dead_code import remove_dead_code
from autobit.ir.passes.fusion import fuse
from autobit.ir.passes.repeats import remove_repeats
from autobit.ir.statements import Buffer, Call, Check, Eager, Ref, fixed_address
from autobit.ops.callbacks import HOST
from autobit.targets.llvm import driver, machine, pool
from autobit.targets.llvm.autotuning import ThreadTuner
from autobit.targets.llvm.kernel_specs import FAILED
from autobit.targets.llvm.scheduling import Step, make_steps

Arrays = tuple[Array, ...]
Part = Callable[[Arrays, bool], None]


class Aliased(Exception):
    """Memory that the program writes overlaps other memory that it uses. Nothing has been run."""


class Program:
    """`given` lists the buffers whose arrays each call supplies: first inputs, then new results."""

    def __init__(self, calls: Sequence[Call], inputs: Sequence[Buffer], results: Sequence[Buffer]):
        statements, self.not_lowered = lower(calls)
        groups = fuse(remove_dead_code(remove_repeats(statements)))
        self.threads = get_num_threads()
        self.steps = _with_pure_hosts_first(make_steps(groups, self.threads))
        modules = [step.code for step in self.steps if step.code]
        self.addresses = dict(zip(modules, machine.addresses_of(modules)))
        uses = [[x.buffer for x in step.refs if x.buffer is not FAILED] for step in self.steps]
        self.offsets, self.arena_bytes = plan_arena(uses)
        self.inputs, self.given = inputs, [*inputs, *results]
        self.used = {buffer for buffers in uses for buffer in buffers}
        kept = [statement for group in groups for statement in group.statements]
        self.written = {buffer for statement in kept for buffer in statement.writes}
        self.ops_recorded = len(calls)
        self.bits_folded = sum(
            type(x) is Ref and x.bits.bit_count()
            for statement in kept
            if type(statement.action) is not Eager
            for x in (*statement.inputs, *statement.outputs)
        )
        self.backup = Backup.of(self.steps, calls, set(results))
        self._idle = [_Instance(self)]

    def __call__(self, arrays: Arrays) -> None:
        """Run on an array for each given buffer, which must have that buffer's layout."""
        try:
            instance = self._idle.pop()
        except IndexError:
            # Another thread is using the arena.
            instance = _Instance(self)
        try:
            instance.run(arrays)
        finally:
            self._idle.append(instance)


def _with_pure_hosts_first(steps: list[Step]) -> list[Step]:
    """Read the live numbers before the kernels start, unless Python code might change them."""

    def hosts(step: Step, *, pure: bool) -> bool:
        action = step.statement.action
        return (
            type(action) is Eager and action.call.op is HOST and action.call.params["pure"] is pure
        )

    end = next((n for n, step in enumerate(steps) if hosts(step, pure=False)), len(steps))
    return sorted(steps[:end], key=lambda step: not hosts(step, pure=True)) + steps[end:]


def _words(rows: Sequence[Any]) -> Array:
    return np.array(rows, np.int64)


class _Instance:
    """An arena, and the tables that point a program's kernels into it."""

    def __init__(self, program: Program) -> None:
        self._steps, self._offsets = program.steps, program.offsets
        self._workers = program.threads - 1
        self._tuner = (
            ThreadTuner() if any(step.chunk < step.extent for step in self._steps) else None
        )
        memory = np.zeros(program.arena_bytes + 2 * CACHE_LINE, np.uint8)
        memory = memory[-address(memory) % CACHE_LINE :]
        self._failed, self._arena = memory[:1], memory[CACHE_LINE:]
        self._failed_address = address(self._failed)
        self._position = {buffer: n for n, buffer in enumerate(program.given)}
        self._build_tables(program)
        self._parts: list[Part] = []
        self._first_steps: list[int] = []
        for native, run in itertools.groupby(enumerate(self._steps), lambda x: bool(x[1].code)):
            numbers, steps = zip(*run)
            if native:
                self._parts.append(self._native(numbers[0], numbers[-1] + 1))
            else:
                self._parts += map(self._callback, steps)
            self._first_steps += numbers[:1] if native else numbers
        self._backup, views = program.backup, self._views()
        # Memory of the state, or the Ref of an argument; and room for its values.
        self._spares: list[tuple[Any, Array]] = [
            (ref if ref.buffer.given else views(ref, ()), np.empty(ref.shape, ref.dtype))
            for ref in self._backup.refs
        ]

    def _build_tables(self, program: Program) -> None:
        fixed = [x for x in program.used if x.fixed is not None]
        position = {buffer: n for n, buffer in enumerate([*program.given, *fixed])}
        starts = {x: fixed_address(x) for x in fixed} | {FAILED: self._failed_address}
        arena = address(self._arena)
        starts |= {x: arena + offset for x, offset in self._offsets.items()}
        refs = [ref for step in self._steps for ref in step.refs]
        pointers = _words([starts.get(ref.buffer, 0) + ref.offset for ref in refs])
        first = address(pointers)
        patches = [
            (first + 8 * n, position[ref.buffer], ref.offset)
            for n, ref in enumerate(refs)
            if ref.buffer not in starts
        ]
        inputs = [x for x in program.inputs if x in program.used]
        pairs = [
            (position[x], x.layout.span, position[other], other.layout.span)
            for n, x in enumerate(inputs)
            for other in (*inputs[:n], *fixed)
            if x in program.written or other in program.written
        ]
        bases = [starts.get(buffer, 0) for buffer in position]
        lists = [_words(rows) for rows in (bases, patches, pairs)]
        lengths = len(program.given), len(patches), len(pairs)
        binding = _words([(address(words), length) for words, length in zip(lists, lengths)])
        slots = itertools.accumulate([len(step.refs) for step in self._steps], initial=0)
        rows = [
            (program.addresses.get(s.code, 0), first + 8 * n, s.extent, s.chunk)
            for s, n in zip(self._steps, slots)
        ]
        tables = [_words([(*row[:3], row[2]) for row in rows]), _words(rows)]
        self._tables = pointers, lists, binding, tables  # native code holds their addresses
        self._bind = functools.partial(driver.bind(), address(binding))
        self._alone_or_threaded = [address(table) for table in tables]

    def run(self, arrays: Arrays) -> None:
        self._bind(arrays, self._failed_address)
        if self._failed[0]:
            raise Aliased
        tuner, start = self._tuner, time.perf_counter()
        threaded = tuner is not None and tuner.threaded
        undo = self._back_up(arrays) if self._spares or self._backup.generators else None
        try:
            for part in self._parts:
                part(arrays, threaded)
        except Exception as error:
            is_undone = self._first_steps[self._parts.index(part)] < self._backup.reach
            if is_undone and undo:
                undo()
            is_last = part is self._parts[-1] and not self._steps[-1].code
            raise Stopped(error, is_undone, is_last) from None
        if tuner is not None:
            tuner.report(time.perf_counter() - start)

    def _back_up(self, arrays: Arrays) -> Callable[[], None]:
        """Keep what the program is about to change, and return how to put it back."""
        pairs: list[tuple[Any, Array]] = [
            (self._views()(x, arrays) if type(x) is Ref else x, y) for x, y in self._spares
        ]
        for live, spare in pairs:
            spare[...] = live
        streams = [(bits := x._stream.bit_generator, bits.state) for x in self._backup.generators]

        def undo() -> None:
            for live, spare in pairs:
                live[...] = spare
            for bits, state in streams:
                bits.state = state

        return undo

    def _native(self, first: int, end: int) -> Part:
        run, tables, failed = driver.run(), self._alone_or_threaded, self._failed_address
        workers, steps, views, flag = self._workers, self._steps, self._views(), self._failed

        def run_kernels(arrays: Arrays, threaded: bool) -> None:
            if threaded:
                pool.wake(workers)
            start = first
            while start < end:
                stopped = run(pool.ADDRESS, tables[threaded], failed, start, end)
                if stopped < 0:
                    return
                _handle_failure(steps[stopped], views, arrays)
                flag[0], start = 0, stopped + 1

        return run_kernels

    def _views(self) -> Callable[[Ref, Arrays], Array]:
        return functools.partial(_view, self._arena, self._offsets, self._position)

    def _callback(self, step: Step) -> Part:
        assert type(step.statement.action) is Eager
        call, (_, inputs, outputs), views = (
            step.statement.action.call,
            step.statement,
            self._views(),
        )
        if call.op is HOST and not inputs and all(ref.buffer.is_temporary for ref in outputs):
            cells, function = [views(ref, ()) for ref in outputs], call.params["function"]

            def read_numbers(arrays: Arrays, threaded: bool) -> None:
                for cell, number in zip(cells, function() or ()):
                    cell[()] = float(number)

            return read_numbers

        def run_eagerly(arrays: Arrays, threaded: bool) -> None:
            tensors = {ref: wrap(views(ref, arrays), ref.bits) for ref in step.refs}
            eager_kernel.run(call, inputs, outputs, tensors)

        return run_eagerly


def _view(
    arena: Array, offsets: dict[Buffer, int], position: dict[Buffer, int], ref: Ref, arrays: Arrays
) -> Array:
    buffer = ref.buffer
    if buffer in offsets:
        return ref.layout.over(arena, offsets[buffer] + ref.offset)
    owner = arrays[position[buffer]] if buffer.fixed is None else buffer.fixed
    return ref.layout.over(memory_of(owner), ref.offset)


def _handle_failure(step: Step, views: Callable[[Ref, Arrays], Array], arrays: Arrays) -> None:
    check, inputs, _ = step.statement
    assert type(check) is Check
    buffers = [x.buffer for x in inputs[len(check.dtypes) :] if type(x) is Ref]
    refs = [x._replace(buffer=buffer) for x, buffer in zip(check.arguments, buffers)]
    check.on_failure(*(apply_bits(views(x, arrays), x.bits) for x in refs))
