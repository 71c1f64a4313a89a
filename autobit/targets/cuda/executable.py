"""A program's kernels on the GPU. Each run of them is one upload of their words, and one graph.

A buffer on the host, such as an optimizer's rate, travels with the words. It comes back if a kernel
writes it. Only that and a check make the host wait.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.core import gpu
from autobit.core.device import CPU
from autobit.core.gpu import DeviceArray, Launch
from autobit.core.layout import Array, Layout, address, memory_of, uploaded
from autobit.core.substitution import substituted
from autobit.core.symbols import Sizes, is_symbolic
from autobit.ir.statements import Buffer, Check, fixed_address
from autobit.ir.steps import FAILED, MemoryPlan, Step
from autobit.targets.interface import Arrays, Part
from autobit.targets.llvm.executable import must_be_disjoint
from autobit.targets.llvm.tables import Table

_MOST_WITH_WORDS, _ALIGNMENT = 1 << 16, 16


def _bytes(count: int) -> DeviceArray:
    return gpu.empty(Layout(np.dtype(np.uint8), (count,), (1,)))


class CudaExecutable:
    """See `targets.interface.Executable`."""

    report_time = None

    def __init__(self, steps: Sequence[Step], memory: MemoryPlan) -> None:
        self.steps, self.memory, self.sizes = steps, memory, Sizes()
        self.position = {x: n for n, x in enumerate(memory.given)}
        buffers = {x.buffer for step in steps for x in step.refs} - {FAILED}
        in_python = {x.buffer for step in steps if not step.code for x in step.refs}
        # The temporaries that lowerings make name no device, and only kernels touch them.
        self.on_host = {
            x for x in buffers if x.layout.device is CPU and (x in in_python or not x.is_temporary)
        }
        self._arena: Any = _bytes(memory.arena_bytes)
        has_own = any(x.is_temporary for x in self.on_host)
        self._host_arena = np.zeros(memory.arena_bytes * has_own, np.uint8)
        launched = {x.buffer for step in steps if step.code for x in step.refs}
        self._tables = {
            x: uploaded(x.fixed) for x in launched if x.is_table and x.fixed is not None
        }
        fixed = {x: fixed_address(x) for x in buffers if x.fixed is not None}
        self.starts = {x: self._arena.address + n for x, n in memory.offsets.items()} | fixed
        self.starts = {x: n for x, n in self.starts.items() if x not in self.on_host}
        self.starts |= {x: table.address for x, table in self._tables.items()}
        disjoint = must_be_disjoint(steps, memory.inputs, self.position, fixed)
        self._pairs = Table([n for x in disjoint for n in x[:5]])
        self.bind: Callable[[Arrays], int] | None = self._overlaps if disjoint else None

    def _overlaps(self, arrays: Arrays) -> int:
        self._pairs.fill(self.sizes)
        first, span, second, offset, other_span = self._pairs.words.reshape(-1, 5).T
        addresses = np.array([*map(address, arrays), 0])
        start, other = addresses[first], addresses[second] + offset
        return int(((other < start + span) & (start < other + other_span)).any())

    def arena_of(self, buffer: Buffer) -> Array:
        return self._host_arena if buffer in self.on_host else self._arena

    def host_bytes(self, buffer: Buffer, arrays: Arrays) -> Array:
        if buffer.is_temporary:
            start = self.memory.offsets[buffer]
            return self._host_arena[start : start + substituted(buffer.layout.span, self.sizes)]
        return memory_of(arrays[self.position[buffer]] if buffer.fixed is None else buffer.fixed)

    def resize(self, sizes: Sizes) -> None:
        self.sizes = sizes

    def kernels(self, first: int, end: int, on_failure: Callable[[int, Arrays], None]) -> Part:
        graph_from = functools.lru_cache(maxsize=16)(lambda start: _Graph(self, start, end))
        graph_from(first)

        def run_kernels(arrays: Arrays, done: list[int], number: int) -> None:
            start = first
            while start < end and not done[number:]:
                if (failed := graph_from(start).run(arrays, done)) is None:
                    break
                on_failure(failed, arrays)
                start = failed + 1
            if not done[number:]:
                done += (0,)

        return run_kernels


class _Graph:
    """Its block of memory holds the status, the words of each kernel, and small host buffers."""

    def __init__(self, program: CudaExecutable, first: int, end: int) -> None:
        self._program, steps = program, program.steps[first:end]
        used = dict.fromkeys(x.buffer for step in steps for x in step.refs)
        hosted = [x for x in used if x in program.on_host and x not in program.starts]
        self._written = {y for x in steps for part in x.group.statements for y in part.writes} & {
            *hosted
        }
        self._waits = bool(self._written) or any(x.group.kind is Check for x in steps)
        size = self._word_bytes = 8 * (1 + sum(1 + len(x.refs) + len(x.words) for x in steps))
        self._small: dict[Buffer, slice] = {}
        for x in hosted:
            if not is_symbolic(span := x.layout.span) and span <= _MOST_WITH_WORDS:
                size += -size % _ALIGNMENT
                self._small[x], size = slice(size, size + span), size + span
        self._large = [x for x in hosted if x not in self._small]
        self._block, self._mirror = _bytes(size), np.zeros(size, np.uint8)
        base = self._block.address
        starts = (
            program.starts | {FAILED: base} | {x: base + at.start for x, at in self._small.items()}
        )
        self._given = [program.position[x] for x in used if x not in starts and x not in hosted]
        sources = [*(program.memory.given[n] for n in self._given), *self._large]
        source_of = {x: n for n, x in enumerate(sources)}

        words: list[Any] = [0]
        launches, patches, driver = [], [], gpu.driver()
        self._step_at: dict[int, int] = {}
        for n, step in enumerate(steps, first):
            self._step_at[at := base + 8 * len(words)] = n
            launches.append(Launch(driver.load(step.code), step.chunk, at, base))
            patches += [
                (len(words) + k, source_of[x.buffer])
                for k, x in enumerate(step.refs, 1)
                if x.buffer in source_of
            ]
            words += (
                step.extent,
                *(starts.get(x.buffer, 0) + x.offset for x in step.refs),
                *step.words,
            )
        self._table, self._launch = Table(words), driver.prepare(launches)
        self._places, self._sources = np.array(patches, np.intp).reshape(-1, 2).T
        self._words = self._mirror[: self._word_bytes].view(np.int64)
        self._launched_for: object = None
        self._copies: list[DeviceArray] = []

    def run(self, arrays: Arrays, run: object) -> int | None:
        """The number of the step whose check has failed, if any. Each `run` launches once."""
        program, mirror = self._program, self._mirror
        if self._launched_for is not run:
            self._table.fill(program.sizes)
            self._copies = [uploaded(program.host_bytes(x, arrays)) for x in self._large]
            given: list[Any] = [*map(arrays.__getitem__, self._given), *self._copies]
            self._words[:] = self._table.words
            self._words[self._places] += np.array([x.address for x in given], np.int64)[
                self._sources
            ]
            for buffer, place in self._small.items():
                mirror[place] = program.host_bytes(buffer, arrays)
            self._block.fill_from(mirror)
            self._launched_for = run
            self._launch()
        if not self._waits:
            return None
        gpu.driver().download(mirror, self._block.address)
        copies = dict(zip(self._large, self._copies))
        for x in self._written:
            program.host_bytes(x, arrays)[:] = (
                copies[x].to_host() if x in copies else mirror[self._small[x]]
            )
        return self._step_at.get(int(self._words[0]))
