"""An edge from one trace's tape to another's that has not been built."""

from __future__ import annotations

from typing import Any

from autobit.core.loading import load_module
from autobit.core.modes import is_in_a_mode
from autobit.tape.nodes import Grads, Node, Parents, next_turn
from autobit.tensor import Tensor


class Link(Node):
    """It passes a gradient on. It is never a tensor's own node, so it has no hooks."""

    __slots__ = ("position", "tape")
    is_deferred = True

    def __init__(self, tensor: Tensor, tape: Any, position: int) -> None:
        self.shape, self.dtype, self.levels = tensor._layout.shape, tensor._dtype, ()
        self.turn, self.watchers = next_turn(), None
        self.tape, self.position = tape, position

    @property
    def target(self) -> Node:
        return self.tape.node_at(self.position)

    @property
    def parents(self) -> Parents:  # type: ignore[override]
        return (self.target,)

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        return (grad,)

    def _summary_in(self, walk: Any) -> Any:
        """A walk that has taken one for the tape keeps to it."""
        tape = self.tape
        is_new = tape not in walk.summaries and tape.built is None
        if is_new and not (walk.records or is_in_a_mode()):
            walk.summaries[tape] = load_module("autobit.stream.summaries").Summary(tape)
        return walk.summaries.get(tape)

    def parents_in(self, walk: Any) -> Parents:
        summary = self._summary_in(walk)
        return self.parents if summary is None else summary.parents_at(self.position)

    def arrivals(self, walk: Any, grad: Tensor, pending: Any, queue: Any) -> Any:
        if (summary := self._summary_in(walk)) is None:
            return None
        if walk.useful is None or self in walk.useful:
            summary.take(self.position, grad, pending, queue)
        return ()

    def shown(self) -> Node:
        return self.target

    def stands_for(self, node: Node | None) -> bool:
        """Without building anything."""
        if type(node) is Link:
            return node.tape is self.tape and node.position == self.position
        return self.tape.built is not None and self.target is node
