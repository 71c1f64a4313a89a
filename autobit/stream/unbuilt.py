"""The tape of a trace that has closed. It is seldom looked at, so it is built only then."""

from __future__ import annotations

import weakref
from typing import Any

from autobit.core.layout import Array
from autobit.core.storage import Storage
from autobit.stream.dry_run import DryRun
from autobit.stream.entries import Form
from autobit.stream.links import Link
from autobit.stream.trace import lock
from autobit.stream.tree import Step
from autobit.tape.nodes import Node, next_turn
from autobit.tensor import Tensor


class UnbuiltTape:
    """Stands in `_trace` of the tensors that lack their `_node`."""

    __slots__ = ("built", "forms", "memories", "nodes", "step", "tensors", "turn")

    def __init__(
        self,
        step: Step,
        forms: list[Form],
        tensors: dict[int, weakref.ref[Tensor]],
        memories: dict[Any, tuple[Array, Storage | None, int | None]],
        nodes: dict[int, Node],
    ) -> None:
        """`tensors` go by their position among the forms, or by their place if they are inputs.

        The others are for a `DryRun`. A memory also has the version that its storage began with.
        """
        self.step, self.forms, self.turn = step, forms, next_turn()
        self.tensors, self.memories, self.nodes = tensors, memories, nodes
        self.built: dict[int, tuple[Node | None, object]] | None = None

    def requires_grad(self, tensor: Tensor) -> bool:
        return tensor._place < 0 or self.forms[tensor._place].requires_grad

    def link_to(self, tensor: Tensor) -> Link | None:
        """What a later trace can take for the tensor's node, if it has one."""
        return Link(tensor, self, tensor._place) if self.requires_grad(tensor) else None

    def node_at(self, position: int) -> Any:
        self.complete(None)
        assert self.built is not None
        return self.built[position][0]

    def complete(self, tensor: Tensor | None) -> None:
        with lock:
            if self.built is None:
                self.step.head.misfortune += 1
                self.build()
            self._hand_out()

    def build(self) -> DryRun:
        memories = {key: x[:2] for key, x in self.memories.items()}
        then = [
            (x, version) for _, x, version in self.memories.values() if x and version is not None
        ]
        now = [(storage, storage.version) for storage, _ in then]
        try:
            for storage, version in then:
                storage.version = version
            start, run = next_turn(), DryRun(self.step, memories, self.nodes)
        finally:
            for storage, version in now:
                storage.version = version
        twins = {n: run.twin_at(n) for n in self.tensors if n < 0}
        for n, form in reversed([*enumerate(self.forms)]):
            twin = twins[n] = twins[n] if form.place is None else run.twin_at(form.place)
            if form.base is not None and form.base >= 0:
                twins[form.base] = twin._base
        self._backdate([x._node for x in run.result_twins + run.input_twins], start)
        self.built = {n: (twins[n]._node, twins[n]._base_node) for n in self.tensors}
        self.memories, self.nodes = {}, {}
        return run

    def _backdate(self, pending: list[Any], start: int) -> None:
        """Nodes take their turns by age, and these are older than all since the trace closed."""
        count, seen = start - next_turn(), set()
        for node in pending:
            if node is not None and node not in seen and node.turn < start:
                seen.add(node)
                pending += node.parents
        for node in seen:
            node.turn = self.turn + (node.turn - start) / count

    def _hand_out(self) -> None:
        assert self.built is not None
        for position, (node, base_node) in self.built.items():
            tensor = self.tensors[position]()
            if tensor is not None and tensor._trace is self:
                tensor._base_node = base_node.target if type(base_node) is Link else base_node
                tensor._node, tensor._trace = node, None
