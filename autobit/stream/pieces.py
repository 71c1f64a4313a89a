"""The calls between two points of a trace, as one program."""

from __future__ import annotations

import functools
from collections import Counter
from collections.abc import Callable, Collection
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from autobit.core import deferring, threads
from autobit.core.base import wrap
from autobit.core.device import CPU
from autobit.core.layout import Array, Layout, allocator
from autobit.core.modes import current
from autobit.core.source import Source
from autobit.core.substitution import substituted
from autobit.core.symbols import Scope, Sizes, all_hold
from autobit.fallbacks import eager_kernel
from autobit.ir.statements import Buffer, Call, Ref
from autobit.programs.instance import Aliased, Instance
from autobit.programs.program import Program
from autobit.stream.handover import Handover
from autobit.stream.recording import moved
from autobit.stream.signals import undisturbed
from autobit.stream.sized_source import sized
from autobit.stream.trace import ARRAY, Trace
from autobit.stream.tree import Step


class Work(NamedTuple):
    finish: Callable[[], None]  # runs what is left of it
    filled: dict[Buffer, Array]


NO_WORK = Work(lambda: None, {})
_NAMES = {"Work": Work, "new": tuple.__new__}
_MOST_PROGRAMS, _MOST_ARENA_BYTES, _MOST_VARIANTS = 256, 1 << 28, 4
# They outlive the tree, so that a new seed costs no compiling. The least recently made first.
_programs: dict[Any, Instance] = {}


def _allocator(layout: Layout) -> Callable[[], Array]:
    # NumPy would choose the strides of an empty array.
    is_direct = layout.size or layout.device is not CPU
    return allocator(layout) if is_direct else lambda: layout.over(np.empty(0, np.uint8))


class Piece:
    def __init__(self, end: Step, after: int, number: int = 0) -> None:
        self._end, self._number = end, number
        self._variant: Piece | None = None  # for the sizes that its program does not serve
        entries = end.entries(after)
        self.after, self.calls = after, [call for entry in entries for call in entry.calls]
        forms = [form for entry in end.entries() for form in entry.inputs]
        positions = {form.buffer: n for n, form in enumerate(forms)}
        self._made = dict.fromkeys(
            ref.buffer for call in self.calls if not call.in_place for ref in call.results
        )
        used = dict.fromkeys(ref.buffer for call in self.calls for ref in call.refs)
        given = [x for x in used if x not in self._made and x.fixed is None]
        self._inputs = {x: positions[x] for x in given if x in positions}
        self._carried = [x for x in given if x not in positions]

        sharers = Counter(forms[n].first_on_root for n in self._inputs.values())
        self._may_overlap = {
            x for x, n in self._inputs.items() if sharers[forms[n].first_on_root] > 1
        }
        self._may_overlap.update(*(entry.lent for entry in entries))
        self._path = tuple([step.identity for step in end.back_to(0)])

        self.instance: Instance | None = None
        self._can_compile = True
        self._serves = all_hold(())
        self._covers: frozenset[Buffer] = frozenset()
        self._outputs: list[Buffer] = []
        # Most of what only the tape has saved dies with its trace, which gives the arrays back.
        self.spare: dict[Buffer, Array] | None = None
        self._start: Callable[[Trace], Work] | None = None

    def start(self, trace: Trace, handover: Handover) -> Work | None:
        """Fused; or None if it cannot be."""
        if self._can_compile and (self._start is None or not handover.needed <= self._covers):
            self._compile(handover, trace.sizes[: self._end.size_count])
        if self._start is None:
            return None
        if trace.sizes and not self._serves(trace.sizes):
            if self._variant is None and self._number + 1 < _MOST_VARIANTS:
                self._variant = Piece(self._end, self.after, self._number + 1)
            return None if self._variant is None else self._variant.start(trace, handover)
        try:
            work = self._start(trace)
        except Aliased:
            return None
        current.pulse.ops_fused += len(self.calls)
        return work

    def _starter(self, instance: Instance, saved: list[Buffer]) -> Callable[[Trace], Work]:
        source = Source(["trace"], _NAMES)
        name, add = source.name, source.lines.append
        shown = self._outputs[: len(self._outputs) - len(saved)]
        arrays = [f"inputs[{n}][{ARRAY}]" for n in self._inputs.values()]
        if len(self._carried) > 1:
            arrays.append(f"*{source.call(itemgetter(*self._carried), 'trace.arrays')}")
        else:
            arrays += [f"trace.arrays[{name(x)}]" for x in self._carried]
        if count := self._end.size_count:
            # Arrays that come back would seldom have the sizes that are wanted.
            add(f"s = trace.sizes[:{count}]")
            shown, saved = self._outputs, []
        made = [f"{name(x)}: {sized(source, x.layout, _allocator)}()" for x in shown]
        add(f"inputs, filled = trace.inputs, {{{', '.join(made)}}}")
        if saved:
            allocators = {x: _allocator(x.layout) for x in saved}
            fresh = source.call(lambda: {x: make() for x, make in allocators.items()})
            add(f"piece = {name(self)}")
            add(f"saved, piece.spare = piece.spare or {fresh}, None")
            add("trace.borrowed += ((piece, piece.instance, saved),)")
            add("filled |= saved")
        finish = source.call(
            instance.start,
            f"({''.join(f'{x}, ' for x in arrays)}*filled.values(),)",
            *["s"] * self._end.is_general,
        )
        add(f"return new(Work, ({finish}, filled))")
        return source.function()

    @undisturbed
    def _compile(self, handover: Handover, sizes: Sizes) -> None:
        covers = self._covers | handover.needed
        is_enough = self._start is not None and all(
            x in self._covers for x in covers & self._made.keys()
        )
        if not is_enough:
            self._start = self.instance = self.spare = None
            saved = [x for x in self._made if x in covers and x not in handover.storages]
            outputs = [x for x in self._made if x in handover.storages] + saved
            position = {x: n for n, x in enumerate(self._made)}
            places = tuple([position[x] for x in outputs])
            key = self._path, self.after, self._number, threads._count, places
            try:
                instance = _programs.get(key) or _kept(key, self._program(outputs, sizes))
            except Exception:
                # The plain kernels are always right. A test wants to hear of it all the same.
                self._can_compile = False
                if deferring.Settings.defer == "always":
                    raise
                return
            self._outputs, self.instance, self._serves = outputs, instance, instance.serves
            if instance.calls_eager_kernels:
                deferring.hope(False)
            self._start = self._starter(instance, saved)
        self._covers = covers

    def _program(self, outputs: list[Buffer], sizes: Sizes) -> Instance:
        scope = Scope(sizes, is_strict=True) if self._end.is_general else None
        given, sizes = [*self._inputs, *self._carried], scope.symbols if scope else sizes
        own = {x: Buffer(substituted(x.layout, sizes)) for x in (*self._made, *given)}
        for x in (*given, *outputs):
            own[x].given, own[x].is_apart = True, x not in self._may_overlap
        calls = [moved(call, own) for call in substituted(self.calls, sizes)]
        return Program(calls, [own[x] for x in given], [own[x] for x in outputs], scope).instance()

    def start_plainly(self, trace: Trace, needed: Collection[Buffer]) -> Work:
        """One eager kernel for each call."""
        current.pulse.ops_eager += len(self.calls)
        arrays = {x: trace.inputs[n][ARRAY] for x, n in self._inputs.items()}
        arrays |= {x: trace.arrays[x] for x in self._carried}
        calls = substituted(self.calls[::-1], trace.sizes)
        return Work(functools.partial(_interpret, calls, arrays, needed, trace.sizes), arrays)


def _kept(key: Any, instance: Instance) -> Instance:
    _programs[key] = instance
    while len(_programs) > _MOST_PROGRAMS or (
        len(_programs) > 1 and sum(x.arena_bytes for x in _programs.values()) > _MOST_ARENA_BYTES
    ):
        del _programs[next(iter(_programs))]
    return instance


@undisturbed
def _interpret(
    left: list[Call], arrays: dict[Buffer, Array], needed: Collection[Buffer], sizes: Sizes
) -> None:
    """Run and remove calls, the last first."""
    last_use: dict[Buffer, Call] = {x.buffer: call for call in left[::-1] for x in call.refs}
    while left:
        call = left[-1]
        refs = call.refs
        for ref in () if call.in_place else call.results:
            arrays[ref.buffer] = _allocator(substituted(ref.buffer.layout, sizes))()
        tensors = {x: wrap(_view(x, arrays), x.bits) for x in refs}
        inputs = [tensors[x] for x in call.operands if type(x) is Ref]
        eager_kernel.run(call, inputs, [tensors[x] for x in call.results])
        del left[-1:]
        for ref in refs:
            if last_use[ref.buffer] is call and ref.buffer not in needed:
                arrays.pop(ref.buffer, None)


def _view(ref: Ref, arrays: dict[Buffer, Array]) -> Array:
    buffer = ref.buffer
    whole = arrays[buffer] if buffer.fixed is None else buffer.fixed
    if (
        not ref.offset
        and type(whole) is np.ndarray
        and (whole.dtype, whole.shape, whole.strides) == ref[2:5]
    ):
        return whole
    return ref.layout.within(whole, ref.offset)
