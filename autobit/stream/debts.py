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
from autobit.stream.handover import Handover
from autobit.stream.pieces import Piece, Work
from autobit.stream.trace import CLOSING, DEFERRING, Trace, lock
from autobit.tape.stages import STAGES
from autobit.tensor import Tensor

_MOST_HANDOVERS = 16
_OWED = frozenset(["_array", "_storage", "_node", "_base", "_base_node"])
_NONES = repeat(None)


def _owed_field(tensor: Tensor, name: str) -> Any:
    if name in _OWED and tensor._trace is not None:
        tensor._trace.complete(tensor)
    return object.__getattribute__(tensor, name)


# Not before some tensor needs it: in Python 3.11 it slows the reading of every field.
Tensor.__getattr__ = _owed_field  # type: ignore[attr-defined]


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
    __slots__ = ("has_failed", "trace", "work")

    def __init__(self, trace: Trace) -> None:
        self.trace, self.has_failed = trace, False
        self.work: Work | None = None

    def concerns(self, tensor: Tensor) -> bool:
        """Whether a tensor of the trace, or on its memory, may not have its values yet."""
        trace = self.trace
        if tensor._trace is trace:
            return True
        inputs, root = trace.inputs, trace.roots.get(id(tensor._storage.root))
        pending = trace.step.entries(trace.flushed)
        return any(inputs[n].first_on_root == root for x in pending for n, _ in x.writes)

    def requires_grad(self, place: int) -> bool:
        step: Any = self.trace.step
        if place < 0:
            return True
        if step.entry.has_changed_flags:
            if step.entry.flags_here is None:
                step.entry.flags_here = [x.requires_grad for x in DryRun(step).result_twins]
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

    def flush(self) -> bool:
        """Run the pending calls, and go on deferring; False if the last one fails on its values.

        The trace then stands before that call, and is closing.
        """
        trace = self.trace
        with lock:
            if trace.state != DEFERRING:
                return True
            trace.state, step = CLOSING, trace.step
            if tallies and step.entry and step.entry.may_fail and step.key[0] not in STAGES:
                note(Cause.CHECK, step.key[0])
            self._run(True)
            if trace.state == CLOSING and trace.step is step:
                trace.state = DEFERRING
            return trace.step is step

    def values_of(self, tensor: Tensor, *, lends: bool) -> Array:
        """The array of a tensor that this trace has made. The calls so far must have run."""
        trace, handover = self.trace, self._survivors()[1]
        form = next(x for x in handover.forms if x.place == tensor._place)
        if type(form.source) is int:
            whole, root = trace.inputs[form.source].array, trace.inputs[form.source].storage.root
        else:
            whole = root = trace.arrays[form.source]
        if lends:
            trace.borrowed = ()
            lend(root)
        return form.on(whole)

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
        tape = (handover.give or handover.write_give())(trace, tensors)
        if tape is not None and trace.passengers:
            tape.take_passengers()
        for piece, instance, arrays in trace.borrowed:
            if handover.needed.isdisjoint(arrays) and piece.instance is instance:
                piece.spare = arrays
        return None

    def _survivors(self) -> tuple[list[Any], Handover]:
        """The results, with None for those that have died, and what they are owed."""
        step: Any = self.trace.step
        tensors = [*map(call, self.trace.results)]
        dead = bytes(map(is_, tensors, _NONES))[: step.result_count]
        handovers = step.entry.handovers
        if (handover := handovers.get(dead)) is None:
            if len(handovers) >= _MOST_HANDOVERS:
                handovers.clear()
            handover = handovers[dead] = Handover(step, [n for n, x in enumerate(dead) if not x])
        return tensors, handover

    def _run(self, fused: bool) -> tuple[list[Any], Handover] | None:
        trace = self.trace
        step: Any = trace.step
        if not step.depth:
            return None
        found = self._survivors()
        if trace.flushed == step.depth:
            return found
        entry, work = step.entry, self.work
        if work is None:
            piece, handover = entry.piece, found[1]
            if piece is None or piece.after != trace.flushed:
                piece = entry.piece = Piece(step, trace.flushed)
            work = piece.start(trace, handover) if fused else None
            trace.was_fused = work is not None or not piece.calls
            if work is None and not entry.may_fail:
                work = piece.start_plainly(trace, handover.needed)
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
        trace.flushed, self.work = step.depth, None
        return found

    def _give_up(self, error: Exception) -> None:
        trace, lost = self.trace, Lost(error)
        pending = trace.step.entries(trace.flushed)
        written = [trace.inputs[n].tensor for x in pending for n, _ in x.writes]
        for tensor in {id(x): x for x in written}.values():
            del tensor._array
        for tensor in (*written, *map(call, trace.results)):
            if tensor is not None:
                tensor._trace = lost
        trace.debt = None
