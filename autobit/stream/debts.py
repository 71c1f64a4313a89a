"""What a trace that defers owes: the pending calls, and the fields of the tensors that they make.

Ctrl-C, or a signal's handler that uses tensors, can come between any two lines. So each stage is
kept before it starts, and whoever comes next finishes it.
"""

from __future__ import annotations

from typing import Any, NoReturn

from autobit.compiler.undo import Stopped
from autobit.core.base import without_fields
from autobit.core.layout import Array
from autobit.core.storage import Storage, lend
from autobit.stream.dry_run import DryRun
from autobit.stream.handover import HISTORY, LEAF_NODE, Handover
from autobit.stream.pieces import Piece, Work
from autobit.stream.trace import CLOSING, DEFERRING, Trace, lock
from autobit.stream.unbuilt import UnbuiltTape
from autobit.tape.nodes import Leaf
from autobit.tensor import Tensor

_MOST_HANDOVERS = 16
_OWED = frozenset(["_array", "_storage", "_node", "_base", "_base_node"])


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
    __slots__ = ("failures", "parting", "trace", "work")

    def __init__(self, trace: Trace) -> None:
        self.trace, self.failures = trace, 0
        self.work: Work | None = None
        self.parting: Any = None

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

    def flush(self) -> bool:
        """Run the pending calls, and go on deferring. False if the last one fails on its values.

        The trace then stands before that call, and has closed or is about to.
        """
        trace = self.trace
        with lock:
            if trace.state != DEFERRING:
                return True
            trace.state, step = CLOSING, trace.step
            self._run(fused=True)
            if trace.state == CLOSING and trace.step is step:
                trace.state = DEFERRING
            return trace.step is step

    def values_of(self, tensor: Tensor, *, lends: bool) -> Array:
        """The array of a tensor that this trace has made, just after a flush."""
        trace = self.trace
        _, handover = self._survivors()
        form = next(x for x in handover.forms if x.place == tensor._place)
        if type(form.source) is int:
            whole, root = trace.inputs[form.source].array, trace.inputs[form.source].storage.root
        else:
            whole = root = trace.arrays[form.source]
        if lends:
            lend(root)
        return form.on(whole)

    def pay(self, *, goes_on: bool) -> DryRun | None:
        """Run the pending calls and complete the tensors. For a trace that `goes_on`, at once."""
        trace = self.trace
        try:
            if self.parting is None:
                found = self._run(fused=trace.step.is_ripe_end and not goes_on)
                if trace.debt is not self or found is None:
                    return None
                self.parting = self._parting(*found, goes_on)
            return self._hand_over(goes_on)
        except Exception as error:
            self.failures += 1
            if self.failures > 1:
                self._give_up(error)
            raise

    def _survivors(self) -> tuple[list[Any], Handover]:
        """The results, with None for those that have died, and what they are owed."""
        step: Any = self.trace.step
        tensors = [reference() for reference in self.trace.results[: step.result_count]]
        alive = tuple([n for n, x in enumerate(tensors) if x is not None])
        handovers = step.entry.handovers
        if (handover := handovers.get(alive)) is None:
            if len(handovers) >= _MOST_HANDOVERS:
                handovers.clear()
            handover = handovers[alive] = Handover(step, alive)
        return tensors, handover

    def _run(self, *, fused: bool) -> tuple[list[Any], Handover] | None:
        trace = self.trace
        while (step := trace.step).depth:
            tensors, handover = self._survivors()
            if trace.flushed == step.depth:
                return tensors, handover
            work = self.work = self.work or self._started(handover, fused)
            try:
                filled = None if work is None else work()
            except Stopped as stopped:
                if not (step.entry and step.entry.may_fail and stopped.is_undone):
                    raise stopped.error from None
                filled = None
            if trace.debt is not self:
                break
            if filled is None:
                trace.step, self.work, fused = step.parent, None, False  # type: ignore[assignment]
                continue
            arrays = {**trace.arrays, **filled}
            kept = {x: arrays[x] for x in handover.needed}
            trace.arrays, trace.flushed, self.work = kept, step.depth, None
            return tensors, handover
        return None

    def _started(self, handover: Handover, fused: bool) -> Work | None:
        """None for a call that must be made again, plainly."""
        trace = self.trace
        entry: Any = trace.step.entry
        if entry.piece is None or entry.piece.after != trace.flushed:
            entry.piece = Piece(trace.step, trace.flushed)
        work = entry.piece.start(trace, handover.needed) if fused else None
        trace.was_fused = work is not None or not entry.piece.calls
        if work is None and not entry.may_fail:
            return entry.piece.start_plainly(trace, handover.needed)
        return work

    def _parting(self, tensors: list[Any], handover: Handover, goes_on: bool) -> Any:
        """Each tensor with its fields, and the tape. Nothing that Python can see changes yet."""
        trace = self.trace
        inputs, arrays, storages = trace.inputs, trace.arrays, {}
        for buffer, (version, inference) in handover.storages.items():
            storage = storages[buffer] = Storage()
            storage.root, storage.version, storage.inference = arrays[buffer], version, inference
        fields: list[Any] = []
        for form in handover.forms:
            place, layout, source, offset, base, _, _ = form
            if type(source) is int:
                _, array, storage = inputs[source][:3]
            else:
                storage = storages[source]
                array = storage.root
            if base is not None:
                base = fields[base][0] if base >= 0 else _base_of(inputs[~base])
            tensor = without_fields(layout) if place is None else tensors[place]
            fields.append((tensor, array if offset is None else form.on(array), storage, base))
        if not (handover.has_tape or goes_on):
            return handover, fields, None

        tape = UnbuiltTape(trace.step, handover.forms)
        for buffer in handover.needed if goes_on else handover.saved_buffers:
            kept = storages.get(buffer)
            tape.memories[buffer] = arrays[buffer], kept
            if kept is not None:
                tape.versions.append((kept, 0))
        for n in range(trace.step.input_count) if goes_on else handover.saved_inputs:
            x = inputs[n]
            tape.memories[n] = x.array, x.storage
            if x.first_on_storage == n:
                tape.versions.append((x.storage, x.version))
        for n in range(trace.step.input_count) if goes_on else handover.parents:
            if (node := inputs[n].node) is not None:
                tape.nodes[~n] = node
        return handover, fields, tape

    def _hand_over(self, goes_on: bool) -> DryRun | None:
        trace, (handover, fields, tape) = self.trace, self.parting
        for n, (form, (tensor, array, storage, base)) in enumerate(zip(handover.forms, fields)):
            if tensor._trace is not trace and form.place is not None:
                continue
            tensor._array, tensor._storage, tensor._base = array, storage, base
            if form.tape == HISTORY:
                tape.hold(tensor, n)
                continue
            node = Leaf(tensor) if form.tape == LEAF_NODE else None
            if node is not None and tape is not None:
                tape.nodes[form.place] = node
            tensor._node, tensor._base_node, tensor._trace = node, None, None
        for n in handover.gain_history:
            tensor = trace.inputs[n].tensor
            if tensor._trace is trace:
                tape.hold(tensor, ~n)
        if not goes_on:
            return None

        run: DryRun = tape.build()
        tape.complete(None)
        for form, (tensor, *_) in zip(handover.forms, fields):
            if form.place is not None:
                tensor._trace, tensor._place = trace, form.place
                run.declare_twin(tensor, run.twin_at(form.place))
        for n in handover.gain_history:
            tensor = trace.inputs[n].tensor
            tensor._trace, tensor._place = trace, ~n
        run.drop_twins()
        return run

    def _give_up(self, error: Exception) -> None:
        trace, lost = self.trace, Lost(error)
        pending = trace.step.entries(trace.flushed)
        written = [trace.inputs[n].tensor for x in pending for n, _ in x.writes]
        for tensor in {id(x): x for x in written}.values():
            del tensor._array
        for tensor in (*written, *(reference() for reference in trace.results)):
            if tensor is not None:
                tensor._trace = lost
        trace.debt = None


def _base_of(x: Any) -> Tensor:
    return x.tensor if x.base is None else x.base
