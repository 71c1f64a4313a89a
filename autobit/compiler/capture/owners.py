"""The tensors that a function is given, and their gradients, as they were before it ran."""

from __future__ import annotations

from typing import Any, NamedTuple

from autobit.compiler.capture.origins import OnMeta
from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.compiler.keys import signature
from autobit.core.layout import Array
from autobit.ir.statements import Buffer
from autobit.tape.nodes import Leaf, Node
from autobit.tape.views import node_of
from autobit.tensor import Tensor


def _hooks_of(node: Node | None) -> tuple[Any, ...]:
    watchers = node and node.watchers
    return (*watchers.hooks, *watchers.after_accumulation, watchers.retainer) if watchers else ()


def is_toggled(old: Node | None, new: Node | None) -> bool:
    """Whether `requires_grad_` took a tensor from one node to the other."""
    return {type(old), type(new)} == {Leaf, type(None)}


class Input(NamedTuple):
    """A tensor that each call supplies anew: an argument, or an old gradient."""

    tensor: Tensor
    buffer: Buffer
    signature: tuple[Any, ...]
    array: Array
    bits: int
    node: Node | None
    hooks: tuple[Any, ...]

    @classmethod
    def declare(cls, tensor: Tensor, recorder: CaptureRecorder) -> Input:
        buffer, node = recorder.declare_input(tensor), node_of(tensor)
        memory = tensor._array, tensor._bits
        return cls(tensor, buffer, signature(tensor), *memory, node, _hooks_of(node))

    def is_toggled(self) -> bool:
        return is_toggled(self.node, node_of(self.tensor))

    def is_altered(self) -> bool:
        """Whether more has changed than its values and its `requires_grad`."""
        tensor, node = self.tensor, node_of(self.tensor)
        if tensor._array is not self.array or tensor._bits != self.bits:
            return True
        return not (node is self.node or self.is_toggled()) or _hooks_of(node) != self.hooks


class Owners:
    """The arguments and the tensors of the state: all whose `.grad` a replay reads and sets."""

    def __init__(self, arguments: list[Tensor], recorder: CaptureRecorder) -> None:
        self.arguments = [Input.declare(x, recorder) for x in arguments]
        self.state: list[Tensor] = []
        self._recorder = recorder
        self._old_grads = {id(x): self._declare_grad(x) for x in arguments}
        self._grads_set: dict[int, Tensor | None] = {}
        self._dropped: set[int] = set()

    def had_no_grad(self) -> list[tuple[Tensor, bool]]:
        """For each tensor of the state of which that matters."""
        kept = (x for x in self.state if id(x) not in self._dropped)
        return [(x, self._old_grads[id(x)] is None) for x in kept]

    def _declare_grad(self, tensor: Tensor) -> Input | None:
        return None if tensor._grad is None else Input.declare(tensor._grad, self._recorder)

    def add(self, tensor: Tensor) -> None:
        if tensor.is_meta:
            self._recorder.stop(OnMeta())
        elif tensor not in self:
            self.state.append(tensor)
            self._old_grads[id(tensor)] = self._declare_grad(tensor)

    def __contains__(self, tensor: Tensor) -> bool:
        return id(tensor) in self._old_grads

    def tensors(self) -> list[Tensor]:
        return [x.tensor for x in self.arguments] + self.state

    def old_grads(self) -> list[Input | None]:
        return [self._old_grads[id(x)] for x in self.tensors()]

    def note_grad(self, tensor: Tensor, grad: Tensor | None, is_unseen: bool) -> None:
        """The function itself is setting this `.grad`, perhaps with no look at the old one."""
        if tensor in self:
            if is_unseen and self._old_grads[id(tensor)]:
                self._dropped.add(id(tensor))
            self._grads_set[id(tensor)] = grad

    def _grad_left(self, tensor: Tensor) -> Tensor | None:
        old = self._old_grads[id(tensor)]
        return self._grads_set.get(id(tensor), old and old.tensor)

    def has_foreign_grads(self) -> bool:
        """Whether a `.grad` is not what the function left there."""
        return any(x._grad is not self._grad_left(x) for x in self.tensors())

    def new_grads(self) -> dict[int, Tensor | None]:
        """By position, the gradients that the function has replaced."""
        pairs = enumerate(zip(map(self._grad_left, self.tensors()), self.old_grads()))
        return {n: grad for n, (grad, old) in pairs if grad is not (old and old.tensor)}
