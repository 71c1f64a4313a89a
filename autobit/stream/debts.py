"""What a trace that defers owes: the pending calls, and the fields of the tensors that they make.

Ctrl-C, or a signal's handler that uses tensors, can come after any call. So work is kept before it
starts, and whoever comes next finishes it.
"""

from __future__ import annotations

from itertools import repeat
from operator import call, is_
from typing import Any, NoReturn

from autobit.core.layout import Array
from autobit.core.storage import lend
from autobit.programs.backup import Stopped
from autobit.stream.causes import Cause, note, tallies
from autobit.stream.dry_run import DryRun
from autobit.stream.entries import Entry
from autobit.stream.handover import Handover, handover_at, trim_older_tapes
from autobit.stream.pieces import NO_WORK, Piece, Work
from autobit.stream.signals import undisturbed
from autobit.stream.trace import (
    ARRAY,
    CLOSING,
    DEFERRING,
    FIRST_ON_ROOT,
    STORAGE,
    TENSOR,
    Trace,
    lock,
)
from autobit.stream.tree import Step
from autobit.tape.stages import STAGES
from autobit.tensor import Tensor

_OWED = frozenset(["_array", "_storage", "_node", "_base", "_base_node"])
_NONES = repeat(None)


def _owed_field(tensor: Tensor, name: str) -> Any:
    if name in _OWED and tensor._trace is not None:
        tensor._trace.complete(tensor)
    return object.__getattribute__(tensor, name)


# Not before some tensor needs it: in Python 3.11 it slows the reading of every field.
Tensor.__getattr__ = _owed_field  # type: ignore[attr-defined]


@undisturbed
def _flags_at(step: Step) -> list[bool]:
    return [x.requires_grad for x in DryRun.for_any_sizes(step).result_twins]


class Lost:
    """Stands in `_trace` of the tensors whose values could not be computed."""

    def __init__(self, error: Exception) -> None:
        self._cause = f"{type(error).__name__}: {error}"

    def complete(self, tensor: Tensor) -> NoReturn:
        raise RuntimeError(
            f"this tensor has no values, since the ops that were to compute them failed "
            f"({self._cause}); compute it again, or run with AUTOBIT_DEFER=never"
        )

    link_to = requires_grad = complete


class Debt:
    __slots__ = ("handover", "has_failed", "settled", "trace", "work")
    handover: Handover  # of the latest run

    def __init__(self, trace: Trace) -> None:
        self.trace, self.has_failed = trace, False
        self.work: Work | None = None
        self.settled = 0  # the results of the calls that have run

    def concerns(self, tensor: Tensor) -> bool:
        """Whether a tensor of the trace, or on its memory, may not have its values yet."""
        trace = self.trace
        if tensor._trace is trace:
            return True
        inputs, root = trace.inputs, trace.roots.get(id(tensor._storage.root))
        pending = trace.step.entries(trace.flushed)
        return any(inputs[n][FIRST_ON_ROOT] == root for x in pending for n, _ in x.writes)

    def requires_grad(self, place: int) -> bool:
        step: Any = self.trace.step
        if place < 0:
            return True
        if step.entry.has_changed_flags:
            if step.entry.flags_here is None:
                step.entry.flags_here = _flags_at(step)
            return step.entry.flags_here[place]
        while step.parent.result_count > place:
            step = step.parent
        return step.entry.requires_grad[place - step.parent.result_count]

    def prepare(self, entry: Entry) -> None:
        """Do what a call that is about to be deferred needs now."""
        with lock:
            if entry.runs_earlier_calls:
                self.flush()
            for feed in entry.feeds if self.trace.state == DEFERRING else ():
                feed(self.trace)

    def flush(self) -> None:
        """Run the pending calls, and go on deferring.

        If the last one fails on its values, the trace stands before that call, and is closing.
        """
        trace = self.trace
        with lock:
            if trace.state != DEFERRING:
                return
            trace.state, step = CLOSING, trace.step
            if tallies and step.entry and step.entry.may_fail and step.key[0] not in STAGES:
                note(Cause.CHECK, step.key[0])
            self._run(True, self.settled)
            if trace.state == CLOSING and trace.step is step:
                trace.state = DEFERRING

    def values_of(self, tensor: Tensor, *, lends: bool) -> Array | None:
        """The array of a tensor that this trace has made. The calls so far must have run."""
        trace, place = self.trace, tensor._place
        inputs, arrays, handover = trace.inputs, trace.arrays, self.handover
        if trace.debt is not self:
            return None
        form = handover.form_at[place]
        if type(form.source) is int:
            whole, root = inputs[form.source][ARRAY], inputs[form.source][STORAGE].root
        else:
            whole = root = arrays[form.source]
        if lends:
            trace.borrowed = ()
            lend(root)
        return form.on(whole, trace.sizes)

    def pay(self, goes_on: bool) -> DryRun | None:
        """Run the pending calls and complete the tensors. For a trace that `goes_on`, at once."""
        trace = self.trace
        try:
            found = self._run(trace.step.is_ripe_end and not goes_on)
        except Exception as error:
            if self.has_failed:
                self._give_up(error)
            self.has_failed = True
            raise
        if found is None:
            return None
        tensors, handover = found
        if goes_on:
            return handover.give_all(trace, tensors)
        try:
            tape = (handover.give or handover.write_give())(trace, tensors)
        except LookupError:
            if trace.debt is self:
                raise
            return None
        if tape is not None:
            if trace.passengers:
                tape.take_passengers()
            if tape.memories:
                trim_older_tapes(tape)
        for piece, instance, arrays in trace.borrowed:
            if handover.needed.isdisjoint(arrays) and piece.instance is instance:
                piece.spare = arrays
        return None

    def _survivors(self, first: int) -> tuple[list[Any], Handover]:
        """The results from `first` on, with None for those that have died, and what they are owed.

        The earlier ones count as alive, or a step with many reads would take quadratic time.
        """
        step: Any = self.trace.step
        tensors = [*map(call, self.trace.results[first:] if first else self.trace.results)]
        dead = bytes(map(is_, tensors, _NONES))[: step.result_count - first]
        return tensors, step.entry.handovers.get(dead) or handover_at(step, dead)

    def _run(self, fused: bool, first: int = 0) -> tuple[list[Any], Handover] | None:
        trace = self.trace
        step: Any = trace.step
        if not step.depth:
            return None
        found, entry = self._survivors(first), step.entry
        self.handover = found[1]
        if trace.flushed == step.depth:
            return found
        if (work := self.work) is None:
            try:
                work = self._started(step, found[1], fused)
            except LookupError:
                if trace.debt is self:
                    raise
            if trace.debt is not self:  # a signal's handler has done it all
                return None
            self.work = work
        try:
            if work is not None:
                work.finish()
        except Stopped as stopped:
            if not (entry.may_fail and stopped.is_undone):
                raise stopped.error from None
            work = None
        if trace.debt is not self:
            return None
        if work is None:
            # The call must be made again, plainly, so that it raises as it would have.
            trace.step, self.work = step.parent, None
            return self._run(False)
        trace.arrays |= work.filled
        trace.flushed, self.settled, self.work = step.depth, step.result_count, None
        return found

    def _started(self, step: Any, handover: Handover, fused: bool) -> Work | None:
        """None for a call that must be made again, plainly."""
        trace, entry = self.trace, step.entry
        if (piece := entry.piece) is None or piece.after != trace.flushed:
            piece = entry.piece = Piece(step, trace.flushed)
        if not piece.calls:
            trace.was_fused = True
            return NO_WORK
        work = piece.start(trace, handover) if fused else None
        trace.was_fused = work is not None
        if work is None and not entry.may_fail:
            return piece.start_plainly(trace, handover.needed)
        return work

    def _give_up(self, error: Exception) -> None:
        trace, lost = self.trace, Lost(error)
        pending = trace.step.entries(trace.flushed)
        written = [trace.inputs[n][TENSOR] for x in pending for n, _ in x.writes]
        for tensor in {id(x): x for x in written}.values():
            del tensor._array
        for tensor in (*written, *map(call, trace.results)):
            if tensor is not None:
                tensor._trace = lost
        trace.debt = None
