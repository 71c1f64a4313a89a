"""One captured run of a function: when it applies, and how to repeat it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from itertools import repeat
from operator import attrgetter, is_
from typing import Any

from autobit.compiler.capture.facts import Facts
from autobit.compiler.gradients import Backward, ReplayNode, gradients_at, stretch_of_tape
from autobit.compiler.keys import signature
from autobit.compiler.launch import Launch
from autobit.compiler.program import Aliased
from autobit.compiler.rewind import Effects, Rewind
from autobit.compiler.trees import flatten, unflatten
from autobit.core.grad_mode import enable_grad
from autobit.core.storage import Storage
from autobit.tape.nodes import Grads, Parents
from autobit.tape.views import node_of
from autobit.tensor import Tensor

_grad_of = attrgetter("_grad")
_version_of = attrgetter("_storage.version")


@dataclass(eq=False)
class Variant:
    """Its inputs are the tensor arguments, and then the old gradients that the function reads.

    An owner is an argument or a tensor of the state, by its position in `arguments + state`. A
    place is a position among the tensors of the launch.
    """

    function: Callable[..., Any]
    objects: list[Any]  # arguments that the key knows by id, which they keep while they live
    argument_count: int
    facts: Facts
    state: list[Tensor]
    had_no_grad: list[bool]
    read_grads: list[tuple[int, tuple[Any, ...]]]  # an owner, and the signature of its gradient
    pinned: dict[int, Tensor]  # inputs that the function also reached as state
    launch: Launch
    outline: Any
    returned: list[int]  # the places of the results, and then of what is stored
    new_grads: list[tuple[int, int | None]]  # an owner, and the place of its new gradient
    new_flags: list[tuple[int, bool]]  # an argument, and its new `requires_grad`
    switches: list[Callable[[], object]]  # each sets a flag of the state
    stores: list[tuple[dict[Any, Any], Any]]  # each a dict of the state, and a key
    written_inputs: list[int]
    written_state: list[Storage]
    backwards: list[Backward]
    effects: Effects | None  # if the function may have to run again, and can
    replays: int = 0

    def __post_init__(self) -> None:
        self._state_ids = frozenset(map(id, self.state))
        written = set(self.written_state)
        self._only_read = [x for x in self.state if x._storage not in written]

    def inputs_for(self, arguments: list[Tensor]) -> list[Tensor] | None:
        """The inputs of a replay, or None if this variant does not apply."""
        if list(map(is_, map(_grad_of, self.state), repeat(None))) != self.had_no_grad:
            return None
        if not self.facts.hold():
            return None
        inputs = arguments
        if self.read_grads:
            inputs, owners = list(arguments), arguments + self.state
            for owner, expected in self.read_grads:
                grad = owners[owner]._grad
                if grad is None or signature(grad) != expected:
                    return None
                inputs.append(grad)
        if self.pinned or not self._state_ids.isdisjoint(map(id, inputs)):
            for n, tensor in enumerate(inputs):
                pinned = self.pinned.get(n)
                if tensor is not pinned and (pinned is not None or id(tensor) in self._state_ids):
                    return None
        return inputs

    def why_not(self) -> str:
        """What keeps this variant from applying, in the user's terms."""
        changes = self.facts.broken()
        return f"`{changes[0].path}`" if changes else "a `.grad`, or which tensors are arguments"

    def replay(self, tensors: list[Tensor], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """Run on `tensors`, the inputs of the call with these arguments."""
        owners = tensors[: self.argument_count] + self.state
        rewind = self.effects and Rewind(self.effects)
        try:
            self.launch.run(tensors)
        except Aliased:
            raise
        except BaseException:
            self._count_writes(tensors)
            raise
        self._count_writes(tensors)
        self.replays += 1
        for switch in self.switches:
            switch()
        for n, flag in self.new_flags:
            tensors[n].requires_grad_(flag)
        for owner, place in self.new_grads:
            owners[owner]._grad = None if place is None else tensors[place]
        if self.backwards:
            call = functools.partial(self.function, *args, **kwargs)
            self._put_on_tape(tensors, owners, call, rewind)
        results = map(tensors.__getitem__, self.returned)
        result = unflatten(self.outline, results)
        for holder, key in self.stores:
            holder[key] = next(results)
        return result

    def _count_writes(self, tensors: list[Tensor]) -> None:
        for storage in self.written_state:
            storage.version += 1
        for n in self.written_inputs:
            tensors[n]._storage.version += 1

    def _put_on_tape(
        self,
        tensors: list[Tensor],
        owners: list[Tensor],
        call: Callable[[], Any],
        rewind: Rewind | None,
    ) -> None:
        read, writes = [], 0
        if rewind:
            rewind.finish()
            read = tensors[: self.argument_count] + self._only_read
            writes = sum(map(_version_of, read))
        recompute = functools.partial(self._recompute, call, rewind, read, writes)
        for backward in self.backwards:
            parents = [node_of(owners[n]) for n in backward.owners]
            parents += [tensors[place]._node for place in backward.other_results]
            tensors[backward.result]._node = ReplayNode(parents, backward, tensors, recompute)

    def _recompute(
        self,
        call: Callable[[], Any],
        rewind: Rewind | None,
        read: list[Tensor],
        writes: int,
        backward: Backward,
        grad: Tensor,
        parents: Parents,
    ) -> Grads:
        """A backward pass that can be differentiated, from running the forward pass on the tape."""
        if rewind is None or writes != sum(map(_version_of, read)) or not self.facts.hold():
            raise RuntimeError(
                "compile: create_graph=True runs a compiled forward pass again, but this one reads "
                "state that has changed, or writes to an argument, a .grad or over 1 MiB of state; "
                "compile the function that calls grad or backward instead"
            )

        def both_passes() -> Grads:
            nodes: dict[int, Any] = dict(zip(self.returned, map(node_of, self._results_of(call))))
            edge: list[Any] = [*parents[: len(backward.owners)]]
            edge += [nodes[place] for place in backward.other_results]
            inside, _ = stretch_of_tape(nodes[backward.result], set(edge).__contains__)
            return gradients_at(edge, inside, grad, create_graph=True)

        return rewind.run(both_passes)

    def _results_of(self, call: Callable[[], Any]) -> list[Any]:
        """What an eager call returns and stores. The state keeps the tensors that it has."""
        results: list[Any] = []
        kept = [holder[key] for holder, key in self.stores]
        try:
            flatten(enable_grad()._run(call), results)
            return results + [holder[key] for holder, key in self.stores]
        finally:
            for (holder, key), tensor in zip(self.stores, kept):
                holder[key] = tensor
