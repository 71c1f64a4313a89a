"""Results that are still on the tape when a compiled function returns.

The backward pass of each is captured right after the forward pass, and later replayed by one node.
"""

from __future__ import annotations

import copy
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from autobit.compiler.graph import Buffer
from autobit.compiler.launch import Launch
from autobit.core import modes
from autobit.core.layout import Layout
from autobit.core.storage import Storage
from autobit.tape import engine
from autobit.tape.nodes import Grads, Node, Parents
from autobit.tape.saved import freed_error
from autobit.tensor import Tensor


def stretch_of_tape(root: Node, is_edge: Callable[[Node], bool]) -> tuple[list[Node], list[Node]]:
    """The nodes from `root` back to where `is_edge` holds, and those at the edge."""
    inside, seen = [root], {root}
    edge: list[Node] = []
    for node in inside:
        for parent in node.parents:
            if parent is not None and parent not in seen:
                seen.add(parent)
                (edge if is_edge(parent) else inside).append(parent)
    return inside, edge


def gradients_at(
    edge: Sequence[Node], inside: Sequence[Node], seed: Tensor, create_graph: bool
) -> list[Tensor | None]:
    """Run a stretch of tape backward and keep it. Nothing runs at its edge, not even hooks."""
    ends = {node: Node((), seed) for node in dict.fromkeys(edge)}
    for node, end in ends.items():
        end.shape, end.dtype, end.turn = node.shape, node.dtype, node.turn
    parents = [node.parents for node in inside]
    try:
        for node in inside:
            node.parents = [parent and ends.get(parent, parent) for parent in node.parents]
        found = engine.gradients([(inside[0], seed)], set(ends.values()), True, create_graph)
    finally:
        for node, before in zip(inside, parents):
            node.parents = before
    # A node that is listed twice gets its gradient once.
    return [found.pop(ends[node], None) for node in edge]


class Backward(NamedTuple):
    """How to run one result's backward pass. Places count in the forward launch's tensors."""

    result: int
    # The parents of its node: owners by their position, and then other results by their place.
    owners: list[int]
    other_results: list[int]
    launch: Launch | None = None
    saved: Sequence[int] = ()
    grads: Sequence[int | None] = ()
    state: Iterable[Storage] = ()
    # What eager mode's backward raises, if it does: the function may have freed the tape itself.
    error: Exception | None = None


class ReplayNode(Node):
    """`recompute` stands in when the backward pass is itself to be recorded."""

    __slots__ = ("backward_pass", "recompute", "saved", "versions")

    def __init__(
        self,
        parents: Parents,
        backward: Backward,
        tensors: list[Tensor],
        recompute: Callable[[Backward, Tensor, Parents], Grads] | None,
    ) -> None:
        super().__init__(parents, tensors[backward.result])
        self.backward_pass, self.recompute = backward, recompute
        self.saved: list[Tensor] | None = [tensors[n].detach() for n in backward.saved]
        storages = [*backward.state, *(x._storage for x in self.saved)]
        self.versions = [(storage, storage.version) for storage in storages]

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        plan = self.backward_pass
        if plan.error is not None:
            raise copy.copy(plan.error)
        if self.saved is None or plan.launch is None or self.recompute is None:
            raise freed_error(self)
        if any(storage.version != version for storage, version in self.versions):
            raise RuntimeError(
                f"{self.name()}: a tensor that the backward pass needs has been modified by an "
                "inplace operation since the forward pass; clone it before the write"
            )
        if modes.differentiating() or grad._storage.levels:
            return self.recompute(plan, grad, self.parents)
        seed = plan.launch.buffers[len(self.saved)]
        assert isinstance(seed, Buffer)
        if Layout.of(grad._array, grad._bits) != seed.layout:
            grad = grad._converted(grad._dtype, None)
        tensors = [*self.saved, grad]
        plan.launch.run(tensors)
        return [None if n is None else tensors[n] for n in plan.grads]

    def release(self) -> None:
        self.saved = self.recompute = None
        self.versions = []

    def name(self) -> str:
        return "CompiledFunctionBackward"
