"""The tape at the borders of a captured function.

A backward pass inside it must stay inside. One that the caller may start later is the stream's.
"""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable
from typing import Any

from autobit.compiler.capture.origins import OnTape, Unreplayable
from autobit.compiler.capture.owners import Owners
from autobit.compiler.capture.snapshot import Snapshot
from autobit.compiler.spent_tape import SpentResult, SpentTape
from autobit.tape.custom import FunctionNode
from autobit.tape.nodes import Leaf, Node, next_turn
from autobit.tape.op_nodes import OpNode
from autobit.tape.saved import freed_error, overwritten_error
from autobit.tape.views import node_of
from autobit.tensor import Tensor


class TapeBorder:
    def __init__(self, owners: Owners, snapshot: Snapshot) -> None:
        self._owners, self._line, self._start = owners, snapshot.line, next_turn()
        self._ran_backward = False

    def is_outside(self, node: Node) -> bool:
        return node.turn > self._start

    def check_pass(self, roots: Iterable[Node]) -> Unreplayable | None:
        """Why a backward pass that the function is starting cannot be replayed, if it cannot."""
        self._ran_backward = True
        for root in roots:
            edge = [root] if self.is_outside(root) else _stretch([root], self.is_outside)[1]
            for node in edge:
                if not isinstance(node, Leaf):
                    what = "the function runs backward into a history that starts outside it"
                    return Unreplayable(what, "compute that tensor inside, or detach it")
                if node.variable is not None and node.variable not in self._owners:
                    what = "the function differentiates a tensor that no name leads to"
                    return Unreplayable(what, "pass it as an argument")
        return None

    def check_results(self, made: Collection[Tensor], grads: Iterable[Tensor]) -> None:
        if any(x.requires_grad for x in grads):
            what = "the function leaves a .grad that is on the tape"
            raise Unreplayable(what, "use autograd.grad", self._line("create_graph backward"))
        if any(type(x) is not Tensor or vars(x) for x in made):
            what = "the function returns a tensor that has attributes, or is of a subclass"
            raise Unreplayable(what, "return a plain one", self._line())
        if any(type(x._node) is Leaf or x._grad is not None for x in made):
            what = "the function returns a leaf that it made, or a tensor with a .grad"
            raise Unreplayable(what, "return it detached", self._line("requires_grad_"))

    def tape_of(self, made: dict[int, Tensor]) -> SpentTape | None:
        """How to give the results, which are listed by their places, their history."""
        results = {place: node for place, x in made.items() if (node := node_of(x))}
        if not results:
            return None
        owners = {node: n for n, x in enumerate(self._owners.tensors()) if (node := node_of(x))}
        roots = dict.fromkeys(results.values())
        inside, edge = _stretch([*roots], lambda x: x in owners or self.is_outside(x))
        if any(map(self.is_outside, roots)) or not owners.keys() >= {*edge}:
            what = "a result depends on a tensor on the tape that no name leads to"
            raise Unreplayable(what, "pass that as an argument", self._line())
        errors = _errors_of(roots, inside)
        is_retained = any(x.watchers and x.watchers.retainer for x in roots if x not in errors)
        if is_retained or (any(node.watchers for node in inside) and not self._ran_backward):
            what = "the function puts a hook, or retain_grad, on a tensor that it makes"
            remedy = "call backward inside the compiled function"
            raise Unreplayable(what, remedy, self._line("retain_grad register_hook"))
        if len(errors) < len(roots):
            raise OnTape(self._line())
        oldest_first = sorted(results, key=lambda place: -results[place].turn)
        position = {node: n for n, node in enumerate([*edge, *map(results.get, oldest_first)])}
        spent = []
        for place in oldest_first:
            _, parents = _stretch([root := results[place]], position.__contains__)
            spent.append(SpentResult(place, [position[x] for x in parents], errors[root]))
        return SpentTape([owners[node] for node in edge], spent)


def _stretch(roots: list[Node], is_edge: Callable[[Node], bool]) -> tuple[list[Node], list[Node]]:
    """The nodes from `roots` back to where `is_edge` holds, and those at the edge."""
    inside, seen = [*roots], {*roots}
    edge: list[Node] = []
    for node in inside:
        for parent in node.parents:
            if parent is not None and parent not in seen:
                seen.add(parent)
                (edge if is_edge(parent) else inside).append(parent)
    return inside, edge


def _own_error(node: Node) -> Exception | None:
    saved: Any = ()
    if type(node) is FunctionNode:
        saved = node.saved and [(x, version) for x, version, _ in node.saved]
    elif isinstance(node, OpNode):
        saved = node.tensors and zip(node.tensors, node.versions)
    if saved is None:
        return freed_error(node)
    stale = (x for x in saved if isinstance(x[0], Tensor) and x[0]._version != x[1])
    return next((overwritten_error(node, *x) for x in stale), None)


def _errors_of(roots: Collection[Node], inside: Iterable[Node]) -> dict[Node, Exception]:
    """The roots whose backward pass would raise."""
    errors: dict[Node | None, Exception] = {}
    for node in sorted(inside, key=lambda node: -node.turn):
        inherited = (errors[x] for x in node.parents if x in errors)
        if error := _own_error(node) or next(inherited, None):
            errors[node] = error
    return {root: errors[root] for root in roots if root in errors}
