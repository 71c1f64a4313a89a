"""One captured run of a function: when it applies, and how to repeat it."""

from __future__ import annotations

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from autobit.compiler.capture.facts import Facts
from autobit.compiler.capture.given import Route, follow
from autobit.compiler.keys import signature
from autobit.compiler.spent_tape import SpentTape
from autobit.compiler.tensor_program import TensorProgram
from autobit.compiler.undo import Journal
from autobit.core.shapes import UndeclaredShape
from autobit.core.source import Source
from autobit.core.storage import Storage
from autobit.core.trees import Outline, unflatten
from autobit.programs.backup import Stopped
from autobit.programs.instance import Aliased
from autobit.tape.views import link_view, seal
from autobit.tensor import Tensor


class Shell(NamedTuple):
    """A result without its tensors."""

    outline: Outline
    constants: dict[int, Any]  # by their position among the leaves
    given: dict[int, Route]  # the same for the caller's own lists and dicts


@dataclass(eq=False)
class Variant:
    """Its inputs are the tensor arguments, and then the old gradients that the function reads.

    An owner is an argument or a tensor of the state, by its position in `arguments + state`. A
    place is a position among the tensors of the program.
    """

    function: Callable[..., Any]
    objects: list[Any]  # arguments that the key knows by id, which they keep while they live
    argument_count: int
    facts: Facts
    state: list[Tensor]
    had_no_grad: list[tuple[Tensor, bool]]
    read_grads: list[tuple[int, tuple[Any, ...]]]  # an owner, and the signature of its gradient
    pinned: dict[int, Tensor]  # inputs that the function also reached as state
    program: TensorProgram
    shell: Shell
    returned: list[int]  # the places of the results, and then of what is stored
    new_grads: list[tuple[int, int | None]]  # an owner, and the place of its new gradient
    new_flags: list[tuple[int, bool]]  # an argument, and its new `requires_grad`
    switches: list[Callable[[], object]]  # each sets a flag of the state
    stores: list[tuple[dict[Any, Any], Any]]  # each a dict of the state, and a key
    written_inputs: list[int]
    written_state: list[Storage]
    tape: SpentTape | None
    views: list[tuple[int, int, bool]]  # the places of a view and its source, and if it is sealed
    journal: Journal | None  # if the function steps a scheduler
    schedules: list[Callable[[], float]]  # for each such step, how many are left
    addresses: set[int]  # numbers in the state that may be the `id` of a tensor
    replays: int = 0

    def __post_init__(self) -> None:
        self._state_ids = frozenset([*map(id, self.state), *self.addresses])
        self._has_like_grads = self._test_of_grads()
        self._written = self.written_state, self.written_inputs
        self._finish = self._finisher()

    def inputs_for(self, arguments: list[Tensor]) -> list[Tensor] | None:
        """The inputs of a replay, or None if this variant does not apply."""
        if not (self._has_like_grads() and self.facts.hold()):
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
        if self.journal is not None:
            if any(steps_left() < len(self.schedules) for steps_left in self.schedules):
                return self.function(*args, **kwargs)
            self.journal.entries = []
        try:
            self.program.run(tensors)
        except Aliased:
            raise
        except Stopped as stopped:
            # Apart from the exception, which must not become the context of the user's.
            error, is_undone, is_last = stopped.error, stopped.is_undone, stopped.is_last
        except BaseException:
            _count_writes(*self._written, tensors)
            raise
        else:
            self.replays += 1
            return self._finish(tensors, args, kwargs)
        if is_undone and type(error) is not UndeclaredShape:  # which eager mode would hide
            del error
            call = functools.partial(self.function, *args, **kwargs)
            return self.journal.run_again(call, self.facts) if self.journal else call()
        if not is_undone and is_last:
            self.replays += 1
            self._finish(tensors, args, kwargs)
        elif not is_undone:
            _count_writes(*self._written, tensors)
        raise error

    def _test_of_grads(self) -> Callable[[], bool]:
        source = Source([])
        tests = [f"{source.name(x)}._grad is {'not ' * (not no)}None" for x, no in self.had_no_grad]
        source.lines.append(f"return {' and '.join(tests) or True}")
        return source.function()

    def _finisher(self) -> Callable[..., Any]:
        """What the function does besides its arithmetic."""
        source = Source(["tensors", "args", "kwargs"])
        name, add, count = source.name, source.lines.append, self.argument_count

        @functools.cache
        def owner(n: int) -> str:
            return f"tensors[{n}]" if n < count else name(self.state[n - count])

        if self.written_state or self.written_inputs:
            add(source.call(_count_writes, *map(name, self._written), "tensors"))
        source.lines += map(source.call, self.switches)
        for n, flag in self.new_flags:
            add(f"tensors[{n}].requires_grad_({flag})")
        for n, place in self.new_grads:
            add(f"{owner(n)}._grad = {None if place is None else f'tensors[{place}]'}")
        if self.tape:
            self.tape.write_attaching(source, owner)
        for place, base, is_sealed in self.views:
            add(source.call(link_view, f"tensors[{place}]", f"tensors[{base}]", "True"))
            if is_sealed:
                add(source.call(seal, f"tensors[{place}]", f"tensors[{place}]._base"))
        leaves, (outline, constants, given) = [f"tensors[{n}]" for n in self.returned], self.shell
        for position, constant in constants.items():
            leaves.insert(position, name(constant))
        for position, route in given.items():
            leaves[position] = source.call(follow, name(route), "(args, kwargs)")
        stored = len(leaves) - len(self.stores)
        results = ", ".join(leaves[:stored])
        if outline is not None:
            results = source.call(unflatten, name(outline), f"iter([{results}])")
        add(f"result = {results}")
        for (holder, key), leaf in zip(self.stores, leaves[stored:]):
            add(f"{name(holder)}[{name(key)}] = {leaf}")
        add("return result")
        return source.function()


def _count_writes(state: list[Storage], inputs: list[int], tensors: list[Tensor]) -> None:
    for storage in state:
        storage.version += 1
    for n in inputs:
        tensors[n]._storage.version += 1
