"""Which backward passes a trace can take; see Note [Stages]."""

from __future__ import annotations

from typing import Any

from autobit.core.deferring import Frozen
from autobit.stream.causes import Cause, note
from autobit.stream.keys import tensors_in
from autobit.stream.links import Link
from autobit.stream.policy import Policy
from autobit.stream.trace import CLOSING, LEAF, NODE, Trace
from autobit.tape.nodes import Leaf, Node
from autobit.tape.stages import STAGES, is_staged
from autobit.tape.views import edge_to
from autobit.tensor import Tensor

_NONE_HOOKED = Frozen()


def leaves_of(trace: Trace) -> tuple[list[Tensor], Frozen]:
    """Those that a deferred pass may reach, and which of them have hooks, in the engine's order."""
    leaves: list[Tensor] = []
    if trace.state >= CLOSING:
        return leaves, _NONE_HOOKED
    if len(trace.inputs) != trace.step.input_count:
        trace.rewind()
    hooked = []
    for x, _, _, node, _, _, kind, _, _ in trace.inputs:
        if kind & LEAF and node is not None and x._node is node:
            if node.watchers is not None and node.watchers.hooks:
                if node.turn < trace.turn:
                    continue  # its hooks would come in the middle of the pass
                hooked.append((node.turn, len(leaves)))
            leaves.append(x)
    for x in trace.made_leaves:
        if trace.debt is not None or (type(x._node) is Leaf and x._node.watchers is None):
            leaves.append(x)
    return leaves, Frozen([n for _, n in sorted(hooked)]) if hooked else _NONE_HOOKED


def is_plain(function: Any, args: Any) -> bool:
    """Whether a stage begins a pass that can take a closed trace's tape without building it."""
    return function is STAGES[0] and not args[4][3]


def is_own_tape(
    trace: Trace, policy: Policy, roots: Any, leaves: list[Tensor], is_plain: bool
) -> bool | None:
    """Whether the trace's keys tell all that a pass would meet. The policy hears of the rest.

    None if it leads through one of the trace's inputs, as it then does each time.
    """
    foreign = {x[NODE] for x in trace.inputs if type(x[NODE]) is not Leaf}
    known = {x._node for x in leaves}
    pending: list[Node | None] = [edge_to(x) for x in tensors_in(roots)]
    seen: set[Node] = set()
    earlier: list[float] = []
    is_own, oldest = True, policy.recent[0][0] if policy.recent else trace.turn
    for node in pending:
        if node is None or node in seen:
            continue
        seen.add(node)
        if type(node) is Leaf:
            is_own = is_own and node in known
            continue
        if node.turn > trace.turn and type(node) is not Link:
            earlier.append(node.turn)
        if node.turn > trace.turn or node in foreign or not is_staged(node):
            is_own = False
        if type(node) is Link and node.tape.built is None:
            earlier.append(node.tape.turn)
            is_own = False
            pending += node.tape.nodes.values() if node.tape.turn <= oldest else ()
        elif node.turn <= oldest:
            pending += node.parents
    if not is_own:
        note(Cause.BACKWARD)
        policy.note_needed(earlier, is_plain)
    return None if is_plain and not seen.isdisjoint(foreign) and policy.loops.tops else is_own
