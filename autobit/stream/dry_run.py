"""Making a trace's calls again with no kernel, for the tensors and the tape that they make.

The functions are the ones that eager mode runs, so nothing here knows what a node or a view is.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from autobit.core import modes
from autobit.core.base import wrap
from autobit.core.device import CUDA
from autobit.core.gpu import DeviceArray
from autobit.core.layout import Array, Layout
from autobit.core.storage import Placeholder, Storage
from autobit.core.substitution import substituted
from autobit.core.symbols import Scope, Sizes
from autobit.dispatch import Op, Operands, Params
from autobit.ir.statements import Buffer
from autobit.programs.recorder import apart
from autobit.stream.entries import Entry, InputForm, Template
from autobit.stream.recording import EntryRecorder
from autobit.stream.trace import LEAF, READ_ONLY, TAPED
from autobit.stream.tree import Step
from autobit.tape.nodes import Leaf, Node
from autobit.tensor import Tensor


class DryRun(EntryRecorder):
    """It makes a twin of each tensor. A twin lies on blank memory, unless it is given the real.

    `memories` has an array and a storage by buffer, or by the position of an input. Afterwards it
    can go on to record further calls. If the `sizes` are symbols, the twins are stand-ins.
    """

    def __init__(
        self,
        step: Step,
        sizes: Sizes,
        memories: Mapping[Any, tuple[Array, Storage | None]] | None = None,
        nodes: Mapping[int, Node] | None = None,
        passengers: list[Any] | None = None,
        *,
        has_values: bool = True,
    ) -> None:
        """`nodes` are those of inputs, and of the results that have become leaves, by place."""
        super().__init__()
        self.sizes, self.has_values = sizes, has_values
        self._memories, self._nodes = memories or {}, nodes or {}
        self._expected: Iterator[tuple[Op, Any]] | None = None
        self._arrays: dict[Buffer, Array] = {}
        self.input_twins: list[Tensor] = []
        self.result_twins: list[Tensor] = []
        self.input_nodes: list[Node | None] = []
        apart((self,), self._run, step, passengers=passengers)

    @classmethod
    def for_any_sizes(cls, step: Step) -> DryRun:
        if not step.is_general:
            return cls(step, step.exact_sizes)
        return cls(step, Scope(step.seen_sizes).symbols, has_values=False)

    def twin_at(self, place: int) -> Tensor:
        return self.result_twins[place] if place >= 0 else self.input_twins[~place]

    def drop_twins(self) -> None:
        self.input_twins, self.result_twins, self.input_nodes = [], [], []
        self._memories, self._nodes, self._arrays = {}, {}, {}

    def _run(self, end: Step) -> None:
        for entry in end.entries():
            self.replay(entry)

    def replay(self, entry: Entry) -> Any:
        for form in entry.inputs:
            self._enter(form)
        outline, leaves = entry.arguments
        args, kwargs = Template(outline, substituted(leaves, self.sizes)).filled(self.twin_at)
        self._expected = iter(entry.made)
        result = modes.call_switched(entry.modes, lambda: entry.function(*args, **kwargs))
        self._expected = None
        for place, twin in entry.result.places_in(result):
            if place == len(self.result_twins):
                self.result_twins.append(twin)
            if place >= 0 and place in self._nodes and type(twin._node) is Leaf:
                twin._node = self._nodes[place]
        return result

    def _blank(self, layout: Layout, is_writable: bool = True) -> Any:
        if not self.has_values:
            return Placeholder(layout.replace(bits=0), 0)
        if layout.device is CUDA:
            return DeviceArray(layout, 0, None)
        array = layout.over(np.empty(layout.span, np.uint8))
        array.flags.writeable = is_writable
        return array

    def _enter(self, form: InputForm) -> None:
        number, twins = len(self.input_twins), self.input_twins
        layout = substituted(form.layout, self.sizes)
        array, storage = self._memories.get(number) or (self._arrays.get(form.buffer), None)
        if array is None:
            array = self._blank(layout, not form.kind & READ_ONLY)
        if storage is None and form.first_on_storage < number:
            storage = twins[form.first_on_storage]._storage
        twin = wrap(array, layout.bits, storage, layout)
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
        layout = substituted(buffer.layout, self.sizes)
        array, storage = self._memories.get(buffer) or (self._blank(layout), None)
        self.declare_result(array, buffer)
        return wrap(array, layout.bits, storage, layout)
