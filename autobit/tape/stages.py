"""A backward pass as calls that the stream can defer, with the user's Python between them.

Note [Stages]
A stage walks the tape up to the next hook or `Function`, and returns what that needs. It takes and
gives only tensors and plain values, so it can be deferred like any call. The user's own objects
ride beside the trace as its passengers, known by number. The state of the walk is the node of an
empty tensor, so that it is built on demand, like the rest of the tape.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.deferring import Frozen, plainly
from autobit.core.modes import call_switched, current
from autobit.tape import engine
from autobit.tape.custom import FunctionNode
from autobit.tape.engine import Walk
from autobit.tape.node_hooks import has_node_hooks
from autobit.tape.nodes import Node, Riding
from autobit.tape.views import node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

HOOKS, LEAF_HOOKS, FUNCTION = range(3)


class Pause(NamedTuple):
    state: Tensor
    kind: int
    numbers: list[int]  # of passengers, or of a leaf
    grads: list[Any]


def attach_hooks(number: int, tensor: Tensor) -> None:
    node: Any = node_of(tensor)
    passengers = current.pulse.passengers
    node.watched().hooks[~number] = Riding(passengers[number] if passengers else {}, number)


def is_staged(node: Node) -> bool:
    """Whether all the user's code at a node, which is no leaf, is among a trace's passengers."""
    watchers = node.watchers
    return watchers is None or (
        watchers.retainer is None and {*map(type, watchers.hooks.values())} == {Riding}
    )


def _shown(walk: Walk) -> Tensor:
    """A stage must return a new tensor, and one gradient may reach several hooks, as from a sum."""
    return call_switched(walk.modes, walk.grad.view, walk.grad._layout.shape)


def _stage(walk: Walk, leaves: list[Tensor], hooked: Frozen, goal: Frozen, *wanted: Any) -> Any:
    node: Any = call_switched(walk.modes, walk.advance, True)
    grads: list[Any]
    if node is None:
        leaf = next((n for n in hooked if walk.pause_at(leaves[n]._node)), None)
        if leaf is None:
            walk.pass_leaves()
            return goal[0](walk, leaves, *wanted)
        kind, passengers, grads = LEAF_HOOKS, [leaf], [_shown(walk)]
    elif walk.awaits_hooks:
        hooks: Any = node.watched().hooks
        kind, passengers, grads = HOOKS, [x.number for x in hooks.values()], [_shown(walk)]
    else:
        assert isinstance(node, FunctionNode)
        kind, passengers = FUNCTION, [node.number]
        grads = call_switched(walk.modes, node.arguments_for, walk.grad)
        try:
            node.saved_tensors  # noqa: B018
        except RuntimeError:
            current.pulse.is_unusual = True  # it is the Function's to raise, if it asks for them
    state = walk.seeds[0][1].new_zeros(0)
    state._node = walk
    return Pause(state, kind, passengers, grads)


def _first(
    roots: Any, leaves: list[Tensor], hooked: Frozen, goal: Frozen, start: Any, *wanted: Any
) -> Any:
    return _stage(goal[1](roots, *start), leaves, hooked, goal, *wanted)


def _next(
    state: Any, leaves: list[Tensor], hooked: Frozen, goal: Frozen, answer: Any, *wanted: Any
) -> Any:
    walk = state._node
    walk.take(answer)
    return _stage(walk, leaves, hooked, goal, *wanted)


STAGES = _first, _next


def _rest(state: Any, answer: Any) -> Walk:
    walk: Any = node_of(state)
    walk.take(answer)
    call_switched(walk.modes, walk.advance)
    return walk


def _answer(pause: Pause, leaves: list[Tensor], passengers: list[Any], retains: bool) -> Any:
    """Run the user's code."""
    if pause.kind == FUNCTION:
        ctx = passengers[pause.numbers[0]]
        answer = ctx._rule(ctx, *pause.grads)
        if not retains and ctx._owner is not None:
            ctx.to_save = ()
        return answer
    if pause.kind == LEAF_HOOKS:
        tables = [leaves[pause.numbers[0]]._node.watched().hooks]  # type: ignore[union-attr]
    else:
        tables = [passengers[n] for n in pause.numbers]
    return engine.run_hooks([hook for x in tables for hook in x.values()], pause.grads[0])


def in_stages(
    stream: Any,
    goal: Frozen,
    roots: Any,
    start: tuple[Any, ...],
    wanted: Callable[[list[Tensor]], Iterable[Any]],
    deliver: Callable[[list[Tensor], Any], Any],
) -> Any:
    """Offer a pass to the stream.

    `goal` is two functions: `(walk, leaves, *wanted(leaves))` gives what the last stage returns,
    and `(roots, *start)` the walk. `start` ends with `retain_graph` and `create_graph`.

    The result is that of `deliver(leaves, returned)`; or a finished `Walk`, if the stream took
    only some stages; or NotImplemented, if it took none.
    """
    function: Any = _first
    given, (retains, records) = start, start[-2:]
    passengers = stream.trace.passengers
    while True:
        with engine.accumulating():
            leaves, hooked = stream.leaves()
            arguments = roots, leaves, hooked, goal, given, *wanted(leaves)
            if hooked and any(has_node_hooks(leaves[n]._node) for n in hooked):
                outcome = NotImplemented
            else:
                outcome = stream.differentiate(function, arguments)
            if outcome is not NotImplemented and type(outcome) is not Pause:
                outcome = deliver(leaves, outcome)
                break
        if outcome is NotImplemented:
            return outcome if function is _first else plainly(_rest, roots, given)
        modes = engine.modes_of_a_pass(records)
        given = call_switched(modes, _answer, outcome, leaves, passengers, retains)
        function, roots = _next, outcome.state
        if current.pulse.stream is not stream:
            return plainly(_rest, roots, given)
    del roots, given, arguments  # or the state of the walk would count as still in use
    if not retains:
        stream.pause_here()
    return outcome
