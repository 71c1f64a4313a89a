"""One captured run of a function: when it applies, and how to repeat it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter, is_
from typing import Any

from autobit.autograd.grad_mode import enable_grad
from autobit.compiler.capture.facts import Facts
from autobit.compiler.gradients import Backward, ReplayNode, gradients_at, stretch_of_tape
from autobit.compiler.launch import Launch
from autobit.compiler.trees import flatten, unflatten
from autobit.core.storage import Storage
from autobit.tape.nodes import Grads, Leaf, Parents
from autobit.tape.views import node_of
from autobit.tensor import Tensor

_grad_of = attrgetter("_grad")


def signature(tensor: Tensor) -> tuple[Any, ...]:
    """All that a replay assumes of a tensor that may be another one on each call."""
    array, node = tensor._array, node_of(tensor)
    kind = node and (type(node) is Leaf, node.watchers)
    form = tensor._dtype, array.shape, array.strides, tensor._bits
    return type(tensor), *form, kind, array.flags.writeable, tensor._grad is None


@dataclass(eq=False)
class Variant:
    """Its inputs are the tensor arguments, and then the old gradients that the function reads.

    An owner is an argument or a tensor of the state, by its position in `arguments + state`.
    """

    facts: Facts
    state: list[Tensor]
    had_no_grad: list[bool]
    read_grads: list[tuple[int, tuple[Any, ...]]]  # an owner, and the signature of its gradient
    pinned: dict[int, Tensor]  # inputs that the function also reached as state
    launch: Launch
    outline: Any
    returned: list[int]
    new_grads: list[tuple[int, int | None]]  # an owner, and the place of its new gradient
    new_flags: list[tuple[int, bool]]  # an argument, and its new `requires_grad`
    written_inputs: list[int]
    written_state: list[Storage]
    backwards: list[Backward]
    is_pure: bool
    replays: int = 0

    def __post_init__(self) -> None:
        self._state_ids = frozenset(map(id, self.state))

    def inputs_for(self, arguments: list[Tensor]) -> list[Tensor] | None:
        """The inputs of a replay, or None if this variant does not apply."""
        if list(map(is_, map(_grad_of, self.state), repeat(None))) != self.had_no_grad:
            return None
        if not self.facts.hold():
            return None
        inputs, owners = list(arguments), arguments + self.state if self.read_grads else []
        for owner, expected in self.read_grads:
            grad = owners[owner]._grad
            if grad is None or signature(grad) != expected:
                return None
            inputs.append(grad)
        for n, tensor in enumerate(inputs):
            pinned = self.pinned.get(n)
            if tensor is not pinned and (pinned is not None or id(tensor) in self._state_ids):
                return None
        return inputs

    def why_not(self) -> str:
        """What keeps this variant from applying, in the user's terms."""
        changes = self.facts.broken()
        return f"`{changes[0].path}`" if changes else "a `.grad`, or which tensors are arguments"

    def replay(self, tensors: list[Tensor], count: int, eagerly: Callable[[], Any]) -> Any:
        """Run on the inputs, of which `count` are arguments. `eagerly` makes the same call."""
        owners = tensors[:count] + self.state
        arrays = self.launch.prepare(tensors)
        try:
            self.launch.program(arrays)
        finally:
            for storage in self.written_state:
                storage.version += 1
            for n in self.written_inputs:
                tensors[n]._storage.version += 1
        self.replays += 1
        for n, flag in self.new_flags:
            tensors[n].requires_grad_(flag)
        for owner, place in self.new_grads:
            owners[owner]._grad = None if place is None else tensors[place]
        for backward in self.backwards:
            position = self.returned.index(backward.result)
            recompute = functools.partial(self._recompute, eagerly, position)
            parents = [node_of(owners[n]) for n in backward.parents]
            tensors[backward.result]._node = ReplayNode(parents, backward, tensors, recompute)
        return unflatten(self.outline, map(tensors.__getitem__, self.returned))

    def _recompute(
        self, eagerly: Callable[[], Any], position: int, grad: Tensor, parents: Parents
    ) -> Grads:
        if not (self.is_pure and self.facts.hold()):
            raise RuntimeError(
                "compile: create_graph=True runs a compiled forward pass again, but this one draws "
                "random numbers, writes to a tensor, or reads state that has changed; compile the "
                "function that calls grad or backward instead"
            )
        results: list[Any] = []
        with enable_grad():
            flatten(eagerly(), results)
        edge: Sequence[Any] = parents
        inside, _ = stretch_of_tape(results[position].grad_fn, set(edge).__contains__)
        return gradients_at(edge, inside, grad, create_graph=True)
