"""What the tensors that Python still holds are owed, if a trace stops at some step."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NamedTuple

from autobit.core.layout import Array, Layout
from autobit.core.storage import memory_of
from autobit.ir.statements import Buffer
from autobit.stream.dry_run import DryRun
from autobit.stream.tree import Step
from autobit.tape.nodes import Leaf, Node
from autobit.tape.views import is_sealed, node_of
from autobit.tensor import Tensor

# What a tensor has of the tape.
NOTHING, LEAF_NODE, HISTORY = range(3)


class Form(NamedTuple):
    """A tensor without its memory. A base that Python has dropped has no place."""

    place: int | None
    layout: Layout
    source: Any  # its buffer, or the position of the input that it is a view of
    offset: int | None  # None if it is all of that
    base: int | None  # a position among the forms, or the place of an input
    tape: int
    requires_grad: bool

    def on(self, array: Array) -> Array:
        return array if self.offset is None else self.layout.over(memory_of(array), self.offset)


class Handover:
    """Found by a dry run. Bases come before their views."""

    def __init__(self, step: Step, alive: Iterable[int]) -> None:
        self._run = run = DryRun(step)
        self.forms: list[Form] = []
        self.storages: dict[Buffer, tuple[int, bool]] = {}  # each a version, and `inference`
        self._input_buffers = {x.buffer: n for n, x in enumerate(run.inputs)}
        self._positions = {id(x): ~n for n, x in enumerate(run.input_twins)}
        self._places = {id(run.result_twins[n]): n for n in alive}
        twins = [run.result_twins[n] for n in self._places.values()]
        for twin in twins:
            self._add(twin)
        self.gain_history = sorted(
            {n for x in step.entries() if (n := x.gains_history) is not None}
        )
        self.has_tape = bool(self.gain_history) or any(x.tape == HISTORY for x in self.forms)

        # What the tape behind them has saved, and the inputs whose nodes it leads to.
        self.saved_buffers: set[Buffer] = set()
        self.saved_inputs: list[int] = []
        self.parents: list[int] = []
        self._follow_tape([*twins, *(run.input_twins[n] for n in self.gain_history)])
        self.needed = self.saved_buffers | self.storages.keys()
        del self._run, self._positions, self._places, self._input_buffers

    def _add(self, twin: Tensor) -> int:
        if id(twin) in self._positions:
            return self._positions[id(twin)]
        run, storage, node = self._run, twin._storage, node_of(twin)
        base = None if twin._base is None else self._add(twin._base)
        ref = run.ref_of(twin)
        source: Any = ref.buffer
        if source in self._input_buffers:
            source = next(
                n
                for n, x in enumerate(run.input_twins)
                if x._storage is storage and run.inputs[n].buffer is ref.buffer
            )
            whole = run.input_twins[source]._array
        else:
            whole, self.storages[source] = storage.root, (storage.version, storage.inference)
        if twin._base is not None and (twin._base._node is not None or is_sealed(twin)):
            tape = HISTORY
        else:
            tape = NOTHING if node is None else LEAF_NODE if type(node) is Leaf else HISTORY
        offset = None if twin._array is whole else ref.offset
        place = self._places.get(id(twin))
        self._positions[id(twin)] = len(self.forms)
        self.forms.append(Form(place, twin._layout, source, offset, base, tape, node is not None))
        return len(self.forms) - 1

    def _follow_tape(self, twins: list[Tensor]) -> None:
        run, roots = self._run, set[int]()
        pending: list[Any] = [*twins]
        seen: set[int] = set()
        for x in pending:
            if x is None or id(x) in seen:
                continue
            seen.add(id(x))
            if not isinstance(x, Node):
                pending += x._node, x._base
                continue
            pending += x.parents
            for saved in getattr(x, "tensors", None) or ():
                pending.append(saved)
                buffer = run.ref_of(saved).buffer
                if buffer in self._input_buffers:
                    roots.add(run.inputs[self._input_buffers[buffer]].first_on_root)
                else:
                    self.saved_buffers.add(buffer)
        self.saved_inputs = [n for n, x in enumerate(run.inputs) if x.first_on_root in roots]
        self.parents = [n for n, node in enumerate(run.input_nodes) if node and id(node) in seen]
