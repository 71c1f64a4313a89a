"""The tape at the borders of a captured function.

A backward pass inside it must stay inside. One that the caller may start later is rehearsed now.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from autobit.compiler.capture.origins import Unreplayable
from autobit.compiler.capture.owners import Owners
from autobit.compiler.capture.recorder import Recorder
from autobit.compiler.capture.snapshot import Snapshot
from autobit.compiler.gradients import Backward, gradients_at, stretch_of_tape
from autobit.compiler.launch import Launch
from autobit.tape.nodes import Leaf, Node, next_turn
from autobit.tape.views import node_of
from autobit.tensor import Tensor


class TapeBorder:
    def __init__(self, owners: Owners, recorder: Recorder, snapshot: Snapshot) -> None:
        self._owners, self._recorder, self._line = owners, recorder, snapshot.line
        self._start = next_turn()
        self.ran_backward = False

    def is_outside(self, node: Node) -> bool:
        return node.turn > self._start

    def check_pass(self, roots: Iterable[Node]) -> Unreplayable | None:
        """Why a backward pass that the function is starting cannot be replayed, if it cannot."""
        self.ran_backward = True
        for root in roots:
            edge = [root] if self.is_outside(root) else stretch_of_tape(root, self.is_outside)[1]
            for node in edge:
                if not isinstance(node, Leaf):
                    what = "the function runs backward into a history that starts outside it"
                    return Unreplayable(what, "compute that tensor inside, or detach it")
                if node.variable is not None and node.variable not in self._owners:
                    what = "the function differentiates a tensor that no name leads to"
                    return Unreplayable(what, "pass it as an argument")
        return None

    def check_results(self, made: Iterable[Tensor], grads: Iterable[Tensor]) -> None:
        if any(x.requires_grad for x in grads):
            what = "the function leaves a .grad that is on the tape"
            raise Unreplayable(what, "use autograd.grad", self._line("create_graph backward"))
        if any(type(x._node) is Leaf or x._grad is not None for x in made):
            what = "the function returns a leaf that it made, or a tensor with a .grad"
            raise Unreplayable(what, "return it detached", self._line("requires_grad_"))

    def rehearse(
        self,
        made: dict[int, Tensor],
        forward: Launch,
        observed: Callable[[Callable[[], Any]], Any],
    ) -> list[Backward]:
        """The backward pass of each result that is on the tape, by its place; parents come first.

        A pass ends at any other result, so that its hooks and `retain_grad` see the gradient.
        """
        places = {node: place for place, x in made.items() if (node := node_of(x))}
        owners = {node: n for n, x in enumerate(self._owners.tensors()) if (node := node_of(x))}
        ends = owners.keys() | places.keys()
        backwards = []
        for root in sorted(places, key=lambda node: -node.turn):
            inside, edge = stretch_of_tape(root, lambda x: x in ends or self.is_outside(x))
            if self.is_outside(root) or not ends.issuperset(edge):
                what = "a result depends on a tensor on the tape that no name leads to"
                raise Unreplayable(what, "pass that as an argument", self._line())
            if any(node.watchers for node in inside) and not self.ran_backward:
                what = "the function puts a hook, or retain_grad, on a tensor that it makes"
                remedy = "call backward inside the compiled function"
                raise Unreplayable(what, remedy, self._line("retain_grad register_hook"))
            given, own = [x for x in edge if x in owners], [x for x in edge if x not in owners]
            plan = Backward(places[root], [owners[x] for x in given], [places[x] for x in own])
            if edge:
                result = made[plan.result]
                plan = self._recorded(plan, result, inside, given + own, forward, observed)
            backwards.append(plan)
        return backwards

    def _recorded(
        self,
        plan: Backward,
        result: Tensor,
        inside: list[Node],
        edge: list[Node],
        forward: Launch,
        observed: Callable[[Callable[[], Any]], Any],
    ) -> Backward:
        recorder, seed = self._recorder, result.new_ones(result.shape)
        seed_buffer = recorder.declare_input(seed)
        recorder.calls, recorder.reads = [], set()
        try:
            grads = observed(lambda: gradients_at(edge, inside, seed, create_graph=False))
        except (Unreplayable, MemoryError):
            raise
        except Exception as error:
            error.__context__ = None
            return plan._replace(error=error.with_traceback(None))
        found = [x for x in grads if x is not None]
        used = recorder.buffers_used(found)
        known = forward.known_buffers()
        saved = [x for x in used if x.fixed is None and x in known]
        launch = Launch(recorder.calls, [*saved, seed_buffer])
        places = iter(launch.place_all(found, recorder, {}))
        return plan._replace(
            launch=launch,
            saved=[forward.place_of_buffer(buffer) for buffer in saved],
            grads=[None if grad is None else next(places) for grad in grads],
            state=[storage for buffer, storage in recorder.reads if buffer.fixed is not None],
        )
