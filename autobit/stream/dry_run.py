"""Making a trace's calls again with no kernel, for the tensors and the tape that they make.

The functions are the ones that eager mode runs, so nothing here knows what a node or a view is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from autobit.core import modes
from autobit.core.base import wrap
from autobit.core.layout import Array, Layout
from autobit.core.storage import Storage
from autobit.dispatch import Op, Operands, Params
from autobit.ir.statements import Buffer
from autobit.stream.entries import InputForm
from autobit.stream.recording import EntryRecorder
from autobit.stream.trace import LEAF, READ_ONLY, TAPED
from autobit.stream.tree import Step
from autobit.tape.nodes import Leaf, Node
from autobit.tensor import Tensor

_NO_MODES: dict[str, Any] = dict.fromkeys(["listeners", "vmaps", "duals", "saving"], ())
_NO_MODES |= {"observer": None, "function_modes": ()}


def _blank(layout: Layout) -> Array:
    return layout.over(np.empty(layout.span, np.uint8))


class DryRun(EntryRecorder):
    """It makes a twin of each tensor. A twin lies on blank memory, unless it is given the real.

    `memories` has an array and a storage by buffer, or by the position of an input. Afterwards it
    can go on to record further calls.
    """

    def __init__(
        self,
        step: Step,
        memories: Mapping[Any, tuple[Array, Storage | None]] | None = None,
        nodes: Mapping[int, Node] | None = None,
        passengers: list[Any] | None = None,
    ) -> None:
        """`nodes` are those of inputs, and of the results that have become leaves, by place."""
        super().__init__()
        self._memories, self._nodes = memories or {}, nodes or {}
        self._expected: Iterator[tuple[Op, Any]] | None = None
        self._arrays: dict[Buffer, Array] = {}
        self.input_twins: list[Tensor] = []
        self.result_twins: list[Tensor] = []
        self.input_nodes: list[Node | None] = []
        pulse = modes.current.pulse
        before = pulse.stream, pulse.patience, pulse.is_held, pulse.passengers
        modes.intercepted.append(None)
        try:
            pulse.stream, pulse.is_held, pulse.passengers = None, True, passengers
            modes.call_switched({**_NO_MODES, "interceptors": (self,)}, self._run, step)
        finally:
            pulse.stream, pulse.patience, pulse.is_held, pulse.passengers = before
            modes.intercepted.pop()

    def twin_at(self, place: int) -> Tensor:
        return self.result_twins[place] if place >= 0 else self.input_twins[~place]

    def drop_twins(self) -> None:
        self.input_twins, self.result_twins, self.input_nodes = [], [], []
        self._memories, self._nodes, self._arrays = {}, {}, {}

    def _run(self, end: Step) -> None:
        for entry in end.entries():
            for form in entry.inputs:
                self._enter(form)
            args, kwargs = entry.arguments.filled(self.twin_at)
            self._expected = iter(entry.made)
            result = modes.call_switched(entry.modes, lambda: entry.function(*args, **kwargs))  # noqa: B023
            for place, twin in entry.result.places_in(result):
                if place == len(self.result_twins):
                    self.result_twins.append(twin)
                if place >= 0 and place in self._nodes and type(twin._node) is Leaf:
                    twin._node = self._nodes[place]
        self._expected = None

    def _enter(self, form: InputForm) -> None:
        number, twins = len(self.input_twins), self.input_twins
        array, storage = self._memories.get(number) or (self._arrays.get(form.buffer), None)
        if array is None:
            array = _blank(form.layout)
            array.flags.writeable = not form.kind & READ_ONLY
        if storage is None and form.first_on_storage < number:
            storage = twins[form.first_on_storage]._storage
        twin = wrap(array, form.layout.bits, storage, form.layout)
        if storage is None and form.first_on_root < number:
            twin._storage.root = twins[form.first_on_root]._storage.root
        if form.kind & (LEAF | TAPED):
            stand_in = Leaf(twin) if form.kind & LEAF else Node((), twin)
            twin._node = self._nodes.get(~number, stand_in)
        self._arrays[form.buffer] = array
        self.declare_input(twin, form.buffer)
        twins.append(twin)
        self.add_input(form)
        self.input_nodes.append(twin._node)

    def record(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        if self._expected is None:
            return super().record(op, operands, params, target)
        if target is not None:
            return None
        recorded, made = next(self._expected)
        if recorded is not op:
            raise RuntimeError(f"a deferred call ran {recorded.name}, and now runs {op.name}")
        return tuple(map(self._result, made)) if type(made) is tuple else self._result(made)

    def _result(self, buffer: Buffer) -> Tensor:
        array, storage = self._memories.get(buffer) or (_blank(buffer.layout), None)
        self.declare_result(array, buffer)
        return wrap(array, buffer.layout.bits, storage, buffer.layout)
