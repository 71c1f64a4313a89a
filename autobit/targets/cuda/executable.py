"""A program's kernels on the GPU. Each run of them is one upload of their words, and one graph.

A buffer on the host, such as an optimizer's rate, travels with the words. It comes back if a kernel
writes it. Only that and a check make the host wait.
"""

from __future__ import annotations

import functools
from bisect import bisect
from collections.abc import Callable, Sequence
from itertools import accumulate
from typing import Any

import numpy as np

from autobit.core import gpu
from autobit.core.device import CPU
from autobit.core.gpu import DeviceArray, Launch
from autobit.core.layout import Array, Layout, address, memory_of, uploaded
from autobit.core.substitution import substituted
from autobit.core.symbols import Sizes
from autobit.ir.statements import Buffer, Check, Ref, fixed_address
from autobit.ir.steps import FAILED, MemoryPlan, Step
from autobit.targets.interface import Arrays, Part
from autobit.targets.llvm.executable import must_be_disjoint
from autobit.targets.llvm.launcher import ABSOLUTE
from autobit.targets.llvm.tables import Table

_MOST_WITH_WORDS, _ALIGNMENT = 1 << 16, 16


def _bytes(count: int) -> DeviceArray:
    return gpu.empty(Layout(np.dtype(np.uint8), (count,), (1,)))


def _overlap(pairs: Table, sizes: Sizes, *places: tuple[int, int]) -> int:
    pairs.fill(sizes)
    first, span, second, offset, other_span = pairs.words.reshape(-1, 5).T
    addresses = np.zeros(places[-1][0] + 2, np.int64)  # the last is for ABSOLUTE
    for position, place in places:
        addresses[position] = place
    start, other = addresses[first], addresses[second] + offset
    return int(((other < start + span) & (start < other + other_span)).any())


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
        pairs = Table([n for x in disjoint for n in x[:5]])
        self._compared = sorted({n for x in disjoint for n in (x[0], x[2])} - {ABSOLUTE})
        # The pool hands out the same few addresses again and again.
        self._overlap_at = functools.lru_cache(maxsize=64)(functools.partial(_overlap, pairs))
        self.bind: Callable[[Arrays], int] | None = self._overlaps if disjoint else None

    def _overlaps(self, arrays: Arrays) -> int:
        return self._overlap_at(self.sizes, *[(n, address(arrays[n])) for n in self._compared])

    def arena_of(self, buffer: Buffer) -> Array:
        return self._host_arena if buffer in self.on_host else self._arena

    def home_of(self, buffer: Buffer) -> Any:
        """The array of a buffer on the host, or its position if each run brings one."""
        if buffer.is_temporary:
            return buffer.layout.over(self._host_arena, self.memory.offsets[buffer])
        return (
            self.position[buffer] if buffer.fixed is None else buffer.layout.within(buffer.fixed, 0)
        )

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
    """Its block of memory holds the status, small host buffers, and the words of each kernel."""

    def __init__(self, program: CudaExecutable, first: int, end: int) -> None:
        self._program, self._first, steps = program, first, program.steps[first:end]
        used = dict.fromkeys(x.buffer for step in steps for x in step.refs)
        hosted = [x for x in used if x in program.on_host and x not in program.starts]
        written = {y for x in steps for part in x.group.statements for y in part.writes}
        self._waits = not written.isdisjoint(hosted) or any(x.group.kind is Check for x in steps)
        small, head = {}, _ALIGNMENT
        for x in filter(_travels_with_words, hosted):
            small[x], head = head, head + x.layout.span + -x.layout.span % _ALIGNMENT
        size = head + 8 * sum(len(x.words) for x in steps)
        self._block, self._mirror = _bytes(size), np.zeros(size, np.uint8)
        self._head, self._words = self._mirror[:head], self._mirror[head:].view(np.int64)
        self._status, base = self._head[:8].view(np.int64).data, self._block.address

        # Each is a place in the mirror, and an array or its position among the given ones.
        cells = {
            x: (x.layout.over(self._mirror, at), program.home_of(x)) for x, at in small.items()
        }
        self._cells_in, self._cells_out = (
            [*cells.values()],
            [cells[x] for x in cells.keys() & written],
        )
        self._large = [(x, x in written) for x in hosted if x not in small]
        starts = program.starts | {FAILED: base} | {x: base + at for x, at in small.items()}
        count = len(program.position)
        position = program.position | {x: count + n for n, (x, _) in enumerate(self._large)}

        words = [x for step in steps for x in step.words]
        # A word, and the array whose address is added to it.
        self._open = [
            (n, position[x.buffer])
            for n, x in enumerate(words)
            if type(x) is Ref and x.buffer not in starts
        ]
        self._table = Table(
            [starts.get(x.buffer, 0) + x.offset if type(x) is Ref else x for x in words]
        )
        self._starts = [*accumulate([8 * len(x.words) for x in steps[:-1]], initial=base + head)]
        self._driver = driver = gpu.driver()
        self._launch = driver.prepare(
            [Launch(driver.load(x.code), x.chunk, at, base) for x, at in zip(steps, self._starts)]
        )
        self._sizes: Sizes | None = None
        self._launched_for: object = None
        self._patches: list[tuple[int, int, int]] = []
        self._copies: list[Any] = []

    def _resize(self, sizes: Sizes) -> None:
        self._sizes = None  # in case of Ctrl-C
        self._table.fill(sizes)
        self._words[:] = self._table.words
        self._patches = [(at, n, self._words.item(at)) for at, n in self._open]
        self._sizes = sizes

    def run(self, arrays: Any, run: object) -> int | None:
        """The number of the step whose check has failed, if any. Each `run` launches once."""
        program, status = self._program, self._status
        if self._launched_for is not run:
            if self._sizes != program.sizes:
                self._resize(program.sizes)
            if self._large:
                self._copies = [uploaded(program.host_bytes(x, arrays)) for x, _ in self._large]
                arrays = (*arrays, *self._copies)
            words, status[0] = self._words.data, 0
            for at, n, offset in self._patches:
                words[at] = arrays[n].address + offset
            for cell, home in self._cells_in:
                cell[...] = arrays[home] if type(home) is int else home
            self._driver.upload(self._block.address, self._mirror)
            self._launched_for = run
            self._launch()
        if not self._waits:
            return None
        self._driver.download(self._head, self._block.address)
        for cell, home in self._cells_out:
            (arrays[home] if type(home) is int else home)[...] = cell
        for (x, is_written), copy in zip(self._large, self._copies):
            if is_written:
                program.host_bytes(x, arrays)[:] = copy.to_host()
        return self._first + bisect(self._starts, status[0]) - 1 if status[0] else None


def _travels_with_words(buffer: Buffer) -> bool:
    layout = buffer.layout
    return not layout.is_symbolic and layout.is_contiguous and layout.span <= _MOST_WITH_WORDS
