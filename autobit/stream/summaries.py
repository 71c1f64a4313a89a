"""The backward pass through the tape of a closed trace, as one program and with nothing built.

It serves a loop of any length, whose body is a trace of its own; see `loops.py`. The program is
found by a dry run of the trace and of the engine. Whatever could tell the difference builds the
tape, and from then on the gradients go to its real nodes.
"""

from __future__ import annotations

from collections.abc import Iterable
from heapq import heappush
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autobit.core import deferring, threads
from autobit.core.base import without_values, wrap
from autobit.core.device import CPU
from autobit.core.layout import Layout
from autobit.core.modes import current
from autobit.core.substitution import resizer, substituted
from autobit.core.symbols import Scope, all_hold
from autobit.ir.statements import Buffer
from autobit.ops.creation.filled import FULL
from autobit.programs.backup import Stopped
from autobit.programs.program import Program
from autobit.programs.recorder import apart
from autobit.stream.dry_run import DryRun
from autobit.stream.recording import moved
from autobit.stream.signals import undisturbed
from autobit.stream.trace import lock
from autobit.tape import engine
from autobit.tape.nodes import Leaf, Node
from autobit.tape.views import node_of
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.stream.unbuilt import UnbuiltTape

_MOST_PLANS = 6
Wanted = tuple[int, ...] | None  # the places of some parents, or all


class Plan(NamedTuple):
    """Its program takes the gradients, the `memories`, and then a total for each of `places`."""

    program: Program
    serves: Any
    memories: list[Any]
    places: list[int]  # of the parents
    is_sum: list[bool]  # whether it adds to that total, as it does for a leaf
    layouts: Any  # of the totals, from the sizes
    still_saved: set[Any]  # the memories that a pass which frees the tape leaves in use
    calls: int


def _dense(layout: Layout) -> Layout:
    return Layout.dense(layout.dtype, layout.shape).replace(device=layout.device)


def _blank(shape: Any, dtype: Any, device: Any, is_zero: bool) -> Tensor:
    if device is CPU:
        return wrap((np.zeros if is_zero else np.empty)(shape, dtype._numpy))
    return FULL.execute((0,), {"shape": shape, "dtype": dtype, "order": None, "device": device})


@undisturbed
def _places_behind(tape: UnbuiltTape) -> dict[int, list[int]]:
    """For each position among its tensors, the places of the parents that it leads to."""
    run = DryRun.for_any_sizes(tape.step)
    parents, behind = _parents_of(run, tape), {}
    for n, own in tape.handover.places.items():
        if node := node_of(twin := run.twin_at(own)):
            seen = engine.Walk([(node, twin)], None, True, False).reached()
            behind[n] = [place for place, parent in parents.items() if parent in seen]
    return behind


def _parents_of(run: DryRun, tape: UnbuiltTape) -> dict[int, Any]:
    return {n: run.input_nodes[~n] if n < 0 else run.twin_at(n)._node for n in tape.nodes}


@undisturbed
def _planned(tape: UnbuiltTape, positions: tuple[int, ...], wanted: Wanted) -> Plan | None:
    step, handover = tape.step, tape.handover
    scope = Scope(tape.sizes[: step.size_count]) if step.is_general else None
    sizes = scope.symbols if scope else step.exact_sizes
    run = DryRun(step, sizes, has_values=False)
    roots = [run.twin_at(handover.places[n]) for n in positions]
    grads = [without_values(_dense(x._layout)) for x in roots]
    given = [run.declare_input(x) for x in grads]
    parents = _parents_of(run, tape)
    places: list[int] = []
    totals: list[Tensor] = []

    def differentiate() -> None:
        seeds: Any = [*zip(map(node_of, roots), grads)]
        targets = None if wanted is None else {parents[n] for n in wanted}
        found = engine.gradients(seeds, targets, False, False)
        for place, node in parents.items():
            if node in found:
                places.append(place)
                totals.append(total := without_values(_dense(found[node]._layout)))
                run.declare_input(total)
                (total.add_ if type(node) is Leaf else total.copy_)(found[node])

    run.calls = []
    apart((run,), differentiate)
    if run.refusal or any(x.op.is_users or not x.op.repeatable for x in run.calls):
        return None
    inputs = {x.buffer: n for n, x in reversed([*enumerate(run.inputs)])}
    made = dict.fromkeys(x.buffer for call in run.calls if not call.in_place for x in call.results)
    written = [run.ref_of(x).buffer for x in totals]
    used = dict.fromkeys(x.buffer for call in run.calls for x in call.refs)
    saved = [
        x for x in used if not (x in made or x in given or x in written or x.fixed is not None)
    ]
    own = {
        x: Buffer(substituted(x.layout, sizes), given=True, is_apart=True)
        for x in (*given, *saved, *written)
    }
    if scope is not None:
        if scope.is_pinned:
            return None
        scope.is_strict = True
    program = Program([moved(x, own) for x in run.calls], [*own.values()], [], scope)
    return Plan(
        program,
        all_hold(scope.guards if scope else ()),
        [inputs.get(x, x) for x in saved],
        places,
        [type(parents[n]) is Leaf for n in places],
        resizer([(x._layout.shape, x._dtype, x._layout.device) for x in totals]),
        handover.saved_in(run),
        len(run.calls),
    )


def _plan_for(tape: UnbuiltTape, positions: tuple[int, ...], wanted: Wanted) -> Plan | None:
    plans, key = tape.handover.plans, (positions, wanted, threads._count)
    for its_key, plan in plans:
        if its_key == key and (plan is None or plan.serves(tape.sizes)):
            return plan
    if len(plans) >= _MOST_PLANS:
        return None
    try:
        plan = _planned(tape, positions, wanted)
    except Exception:
        plan = None  # the real nodes raise, if there is anything to raise
        if deferring.Settings.defer == "always" and not tape.step.has_pass and not tape.sizes:
            raise
    plans.append((key, plan))
    return plan


class Summary(Node):
    """It stands for all the nodes of a tape, in one pass. Its gradient is a dict by position."""

    __slots__ = ("tape",)
    is_deferred = True
    parents = ()

    def __init__(self, tape: UnbuiltTape) -> None:
        self.tape, self.turn, self.watchers = tape, tape.turn - 1, None

    def parents_at(self, position: int) -> list[Node]:
        tape, handover = self.tape, self.tape.handover
        with lock:
            if not tape.passengers and tape.built is None:
                handover.behind = handover.behind or _places_behind(tape)
                if position in handover.behind:
                    return [tape.nodes[n] for n in handover.behind[position]]
        return [tape.node_at(position)]

    def take(self, position: int, grad: Tensor, pending: dict[Node, Any], queue: list[Any]) -> None:
        if (grads := pending.get(self)) is None:
            grads = pending[self] = {}
            heappush(queue, (self.turn, self))
        grads[position] = grads[position] + grad if position in grads else grad

    def arrivals(self, walk: Any, grad: dict[int, Tensor], *_: Any) -> Iterable[tuple[Any, Any]]:
        tape, positions, devices = self.tape, tuple(sorted(grad)), self.tape.handover.devices
        with lock:
            wanted = walk.useful and tuple([n for n, x in tape.nodes.items() if x in walk.useful])
            is_plain = tape.is_as_it_was() and all(
                type(x) is Tensor and x._layout.device is devices.get(n) for n, x in grad.items()
            )
            if is_plain and wanted != () and (plan := _plan_for(tape, positions, wanted)):
                arrivals = self._run(plan, walk, [grad[n] for n in positions])
                if not walk.retains:
                    tape.spend(positions, wanted, plan.still_saved)
                return arrivals
        arrivals = [(tape.node_at(n), x) for n, x in grad.items()]
        if walk.useful is not None:
            walk.useful |= walk.leading_to_targets([node for node, _ in arrivals])
        return arrivals

    def _run(self, plan: Plan, walk: Any, grads: list[Tensor]) -> list[tuple[Node, Tensor]]:
        tape, pending = self.tape, walk._pending
        sizes = tape.sizes[: tape.step.size_count] if tape.step.is_general else ()
        arrays = [
            (x if x._layout.is_contiguous and not x._bits else x._converted(x._dtype, None))._array
            for x in grads
        ]
        arrays += [tape.memories[key][0] for key in plan.memories]
        arrivals, nodes = [], [tape.nodes[place] for place in plan.places]
        is_distinct = len({*nodes}) == len(nodes)
        for node, is_sum, (shape, dtype, device) in zip(nodes, plan.is_sum, plan.layouts(sizes)):
            total = pending.get(node) if is_sum and is_distinct else None
            if type(total) is not Tensor:
                total = _blank(shape, dtype, device, is_sum)
                arrivals.append((node, total))
            elif total is not walk.totals.get(node):
                total = pending[node] = total._converted(total._dtype, None)
            if is_sum:
                walk.totals[node] = total
            arrays.append(total._array)
        try:
            plan.program(tuple(arrays), sizes)
        except Stopped as stopped:
            raise stopped.error from None
        current.pulse.ops_fused += plan.calls
        return arrivals
