"""A program's kernels on this host: an arena, the pointers into it, and jobs for the launcher."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from autobit.core.layout import CACHE_LINE, Array, address
from autobit.core.symbols import Sizes
from autobit.ir.statements import Buffer, fixed_address
from autobit.ir.steps import FAILED, MemoryPlan, Step
from autobit.targets.interface import Arrays, Part
from autobit.targets.llvm import machine, pool
from autobit.targets.llvm.autotuning import ThreadTuner
from autobit.targets.llvm.launcher import ABSOLUTE, Disjoint, KernelCall, Patch, job_words, launcher
from autobit.targets.llvm.tables import Table


class CpuExecutable:
    """See `targets.interface.Executable`."""

    def __init__(self, steps: Sequence[Step], memory: MemoryPlan, threads: int) -> None:
        room = np.zeros(memory.arena_bytes + 2 * CACHE_LINE, np.uint8)
        room = room[-address(room) % CACHE_LINE :]
        self._failed, self.arena = room[:1], room[CACHE_LINE:]
        self._symbols = memory.symbols
        self._sizes: Sizes = ()
        refs = [ref for step in steps for ref in step.refs]
        fixed = {x: fixed_address(x) for x in {ref.buffer for ref in refs} if x.fixed is not None}
        arena = address(self.arena)
        starts = {x: arena + offset for x, offset in memory.offsets.items()}
        starts |= fixed | {FAILED: address(self._failed)}
        # Jobs hold the address of this table, which has a stretch for each step.
        self._pointers = Table(
            [starts[x.buffer] + x.offset if x.buffer in starts else 0 for x in refs]
        )
        table, position = self._pointers.address, {x: n for n, x in enumerate(memory.given)}
        patches = [
            Patch(table + 8 * n, position[ref.buffer], ref.offset)
            for n, ref in enumerate(refs)
            if ref.buffer not in starts
        ]
        disjoint = must_be_disjoint(steps, memory.inputs, position, fixed)
        self.bind: Callable[[Arrays], int] | None = None
        self._binding: dict[str, Any] = {"array_count": len(memory.given), "patches": patches}
        self._binder: Table | None = None
        # With nothing to check, the first kernels take the addresses as they start.
        if disjoint or not (steps and steps[0].code):
            self._binder = Table(job_words(disjoint=disjoint, **self._binding))
            self.bind = functools.partial(launcher(), self._binder.words)

        modules = [step.code for step in steps if step.code]
        code = dict(zip(modules, machine.addresses_of(modules)))
        slots = itertools.accumulate([len(step.refs) for step in steps], initial=0)
        self._calls = [
            KernelCall(code.get(step.code, 0), step.extent, step.chunk, table + 8 * slot)
            for step, slot in zip(steps, slots)
        ]
        self._workers = threads - 1
        self._tuner = ThreadTuner() if any(step.is_shared for step in steps) else None
        self.report_time: Callable[[float], None] | None = (
            self._tuner.report if self._tuner else None
        )

    def arena_of(self, buffer: Buffer) -> Array:
        return self.arena

    def resize(self, sizes: Sizes) -> None:
        self._sizes = sizes
        self._pointers.fill(sizes)
        if self._binder is not None:
            self._binder.fill(sizes)

    def _jobs(self, start: int, end: int, **binding: Any) -> list[Table]:
        """For one thread, and for all."""
        shared, rest = self._calls[start:end], {"sizes": self._symbols, **binding}
        alone = [call._replace(chunk=call.extent) for call in shared]
        return [
            Table(job_words(calls=x, failed=address(self._failed), **rest)) for x in (alone, shared)
        ]

    def kernels(self, first: int, end: int, on_failure: Callable[[int, Arrays], None]) -> Part:
        launch, tuner, workers, is_sized = launcher(), self._tuner, self._workers, self._symbols

        @functools.lru_cache(maxsize=16)
        def jobs_from(start: int) -> list[Table]:
            return self._jobs(start, end, **({} if start or self._binder else self._binding))

        jobs = jobs_from(first)

        def run_kernels(arrays: Arrays, done: list[int], number: int) -> None:
            threaded = tuner is not None and tuner.threaded
            if threaded:
                pool.wake(workers)
            if is_sized:
                jobs[threaded].fill(self._sizes)
            # No call parts the test, the kernels and the note, so no signal can.
            launching = map(launch, (jobs[threaded].words,), (arrays,))
            if not done[number:]:
                done.extend(launching)
            start = first
            while ran := done[-1]:
                start += ran
                on_failure(start - 1, arrays)
                (job := jobs_from(start)[threaded]).fill(self._sizes)
                done[-1] = launch(job.words, arrays)

        return run_kernels


def must_be_disjoint(
    steps: Sequence[Step],
    inputs: Sequence[Buffer],
    position: Mapping[Buffer, int],
    fixed: Mapping[Buffer, int],
) -> list[Disjoint]:
    """Each input against the others and the fixed memory, where either is written."""
    used = {ref.buffer for step in steps for ref in step.refs}
    written = {x for step in steps for statement in step.group.statements for x in statement.writes}
    inputs = [x for x in inputs if x in used and not x.is_apart]
    array = {**position, **dict.fromkeys(fixed, ABSOLUTE)}
    return [
        Disjoint(array[x], x.layout.span, array[other], fixed.get(other, 0), other.layout.span)
        for n, x in enumerate(inputs)
        for other in (*inputs[:n], *fixed)
        if x in written or other in written
    ]
