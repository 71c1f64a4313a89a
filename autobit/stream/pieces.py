"""The calls between two points of a trace, as one program."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from autobit.compiler.program import Aliased, Instance, Program
from autobit.core import deferring, threads
from autobit.core.base import wrap
from autobit.core.layout import Array, Layout, allocator
from autobit.core.storage import memory_of
from autobit.fallbacks import eager_kernel
from autobit.ir.statements import Buffer, Call, Ref
from autobit.stream.recording import moved, refs_in
from autobit.stream.trace import Trace
from autobit.stream.tree import Step

# Started work. It runs what is left of itself, and returns the buffers that it has filled.
Work = Callable[[], dict[Buffer, Array]]

_MOST_PROGRAMS, _MOST_ARENA_BYTES = 256, 1 << 28
# They outlive the tree, so that a new seed costs no compiling. The least recently made first.
_programs: dict[Any, Instance] = {}


def _allocator(layout: Layout) -> Callable[[], Array]:
    # NumPy would choose the strides of an empty array.
    return allocator(layout) if layout.size else lambda: layout.over(np.empty(0, np.uint8))


class Piece:
    def __init__(self, end: Step, after: int) -> None:
        entries = end.entries(after)
        self.after, self.calls = after, [call for entry in entries for call in entry.calls]
        forms = [form for entry in end.entries() for form in entry.inputs]
        positions = {form.buffer: n for n, form in enumerate(forms)}
        self._made = dict.fromkeys(
            ref.buffer for call in self.calls if not call.in_place for ref in call.results
        )
        used = dict.fromkeys(ref.buffer for call in self.calls for ref in refs_in(call))
        given = [x for x in used if x not in self._made and x.fixed is None]
        self._inputs = {x: positions[x] for x in given if x in positions}
        self._carried = [x for x in given if x not in positions]

        sharers = Counter(forms[n].first_on_root for n in self._inputs.values())
        self._may_overlap = {
            x for x, n in self._inputs.items() if sharers[forms[n].first_on_root] > 1
        }
        self._may_overlap.update(*(entry.lent for entry in entries))
        self._path = tuple([step.key for step in end.back_to(0)])

        self.instance: Instance | None = None
        self._can_compile = bool(self.calls)
        self._covers: set[Buffer] = set()
        self._outputs: list[Buffer] = []
        self._allocators: list[Callable[[], Array]] = []

    def start(self, trace: Trace, needed: set[Buffer]) -> Work | None:
        """Fused; or None if it cannot be."""
        if not needed <= self._covers or self.instance is None:
            self._compile(needed)
        if self.instance is None:
            return None
        inputs, carried = trace.inputs, trace.arrays
        made = [allocate() for allocate in self._allocators]
        arrays = [inputs[n][1] for n in self._inputs.values()]
        try:
            finish = self.instance.start((*arrays, *[carried[x] for x in self._carried], *made))
        except Aliased:
            return None
        filled = dict(zip(self._outputs, made))
        return lambda: finish() or filled

    def _compile(self, needed: set[Buffer]) -> None:
        covers = self._covers | needed
        outputs = [x for x in self._made if x in covers]
        if self._can_compile and (self.instance is None or outputs != self._outputs):
            self.instance = None
            key = self._path, self.after, threads._count, tuple([x in covers for x in self._made])
            try:
                instance = _programs.get(key) or _kept(key, self._program(outputs))
            except Exception:
                # The plain kernels are always right. A test wants to hear of it all the same.
                self._can_compile = False
                if deferring.Settings.defer == "always":
                    raise
                return
            self._outputs, self._allocators = outputs, [_allocator(x.layout) for x in outputs]
            self.instance = instance
        self._covers = covers

    def _program(self, outputs: list[Buffer]) -> Instance:
        given = [*self._inputs, *self._carried]
        own = {x: Buffer(x.layout) for x in self._made}
        for x in (*given, *outputs):
            own[x] = Buffer(x.layout, given=True, is_apart=x not in self._may_overlap)
        calls = [moved(call, own) for call in self.calls]
        return Program(calls, [own[x] for x in given], [own[x] for x in outputs]).instance()

    def start_plainly(self, trace: Trace, needed: set[Buffer]) -> Work:
        """One eager kernel for each call."""
        arrays = {x: trace.inputs[n].array for x, n in self._inputs.items()}
        arrays |= {x: trace.arrays[x] for x in self._carried}
        return functools.partial(_interpret, self.calls[::-1], arrays, needed)


def _kept(key: Any, instance: Instance) -> Instance:
    _programs[key] = instance
    while len(_programs) > _MOST_PROGRAMS or (
        len(_programs) > 1 and sum(x.arena_bytes for x in _programs.values()) > _MOST_ARENA_BYTES
    ):
        del _programs[next(iter(_programs))]
    return instance


def _interpret(
    left: list[Call], arrays: dict[Buffer, Array], needed: Collection[Buffer]
) -> dict[Buffer, Array]:
    """Run and remove calls, the last first."""
    last_use: dict[Buffer, Call] = {x.buffer: call for call in left[::-1] for x in refs_in(call)}
    while left:
        call = left[-1]
        refs = refs_in(call)
        for ref in () if call.in_place else call.results:
            arrays[ref.buffer] = _allocator(ref.buffer.layout)()
        tensors = {x: wrap(_view(x, arrays), x.bits) for x in refs}
        inputs = [x for x in call.operands if type(x) is Ref]
        eager_kernel.run(call, inputs, call.results, tensors)
        del left[-1:]
        for ref in refs:
            if last_use[ref.buffer] is call and ref.buffer not in needed:
                arrays.pop(ref.buffer, None)
    return arrays


def _view(ref: Ref, arrays: dict[Buffer, Array]) -> Array:
    buffer = ref.buffer
    whole = arrays[buffer] if buffer.fixed is None else buffer.fixed
    if not ref.offset and (whole.strides, whole.shape) == (ref.strides, ref.shape):
        if whole.dtype == ref.dtype:
            return whole
    return ref.layout.over(memory_of(whole), ref.offset)
