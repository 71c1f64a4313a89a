"""The tape at the borders of a captured function.

A backward pass inside it must stay inside. For one that the caller may start later, see Note [A
replay leaves a tape].
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any

from autobit.compiler.capture.origins import Unreplayable
from autobit.compiler.capture.owners import Owners
from autobit.compiler.capture.recorder import CaptureRecorder
from autobit.compiler.capture.snapshot import Snapshot
from autobit.compiler.gradients import Stretch, Tape, gradients_at, stretch_of_tape
from autobit.compiler.stencil import Maker, NeedsNode, NoStencil, Stencil
from autobit.compiler.tensor_program import TensorProgram
from autobit.core.base import wrap
from autobit.core.device import CPU
from autobit.core.storage import memory_of
from autobit.ir.statements import Buffer
from autobit.ops.creation.filled import ones
from autobit.tape.custom import FunctionNode
from autobit.tape.nodes import Leaf, Node, Output, next_turn
from autobit.tape.op_nodes import OpNode, PackedNode
from autobit.tape.saved import freed_error, overwritten_error
from autobit.tape.views import node_of
from autobit.tensor import Tensor


class TapeBorder:
    def __init__(self, owners: Owners, recorder: CaptureRecorder, snapshot: Snapshot) -> None:
        self._owners, self._recorder, self._snapshot = owners, recorder, snapshot
        self._line, self._start = snapshot.line, next_turn()
        self._ran_backward = False

    def is_outside(self, node: Node) -> bool:
        return node.turn > self._start

    def check_pass(self, roots: Iterable[Node]) -> Unreplayable | None:
        """Why a backward pass that the function is starting cannot be replayed, if it cannot."""
        self._ran_backward = True
        for root in roots:
            edge = [root] if self.is_outside(root) else stretch_of_tape([root], self.is_outside)[1]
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

    def tape_of(
        self, made: dict[int, Tensor], forward: TensorProgram, passed: set[int]
    ) -> Tape | None:
        """How to give the results, which are listed by their places, their history.

        `passed` has the `id` of each container among the arguments and the results.
        """
        results = {place: node for place, x in made.items() if (node := node_of(x))}
        if not results:
            return None
        owners = {node: n for n, x in enumerate(self._owners.tensors()) if (node := node_of(x))}
        roots = dict.fromkeys(results.values())
        inside, edge = stretch_of_tape([*roots], lambda x: x in owners or self.is_outside(x))
        if any(map(self.is_outside, roots)) or not owners.keys() >= {*edge}:
            what = "a result depends on a tensor on the tape that no name leads to"
            raise Unreplayable(what, "pass that as an argument", self._line())
        errors = _errors_of(roots, inside)
        is_retained = any(x.watchers and x.watchers.retainer for x in roots if x not in errors)
        if is_retained or (any(node.watchers for node in inside) and not self._ran_backward):
            what = "the function puts a hook, or retain_grad, on a tensor that it makes"
            remedy = "call backward inside the compiled function"
            raise Unreplayable(what, remedy, self._line("retain_grad register_hook"))
        planner = _Planner(
            self._owners, self._recorder, self._snapshot, forward, passed, self.is_outside
        )
        given = {node: owners[node] for node in edge}
        try:
            while True:
                try:
                    return planner.tape(results, given, errors)
                except NeedsNode as need:
                    if need.args[0] not in owners:
                        raise NoStencil("tensor's history") from None
                    given[need.args[0]] = owners[need.args[0]]
        except NoStencil as reason:
            what = f"the backward pass needs a {reason} that a replay cannot make again"
            remedy = "keep only tensors and numbers for it, or call backward inside the function"
            refusal = Unreplayable(what, remedy, self._line("backward"))
        if not self._ran_backward:
            raise refusal
        # Such a function seldom has a second backward pass, and should not be slow for it.
        return planner.tape(results, given, dict.fromkeys(roots, refusal))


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
    """The roots whose backward pass would raise before it comes to another."""
    errors: dict[Node | None, Exception] = {}
    for node in sorted(inside, key=lambda node: -node.turn):
        inherited = (errors[x] for x in node.parents if x in errors and x not in roots)
        if error := _own_error(node) or next(inherited, None):
            errors[node] = error
    return {root: errors[root] for root in roots if root in errors}


def _runs_users_code(node: Node) -> bool:
    is_users_op = isinstance(node, OpNode) and node.derivative.is_users
    return is_users_op or type(node) in (FunctionNode, PackedNode) or node.watchers is not None


def _cut(roots: Collection[Node], nodes: Sequence[Node]) -> tuple[list[list[Node]], list[Node]]:
    """The stretches, and the nodes that stay on their own. All lists have the newest first."""
    children: defaultdict[Node | None, list[Node]] = defaultdict(list)
    stretch_of: dict[Node, Node | None] = {}  # by its first node
    for node in nodes:
        homes = {stretch_of[child] for child in children[node]}
        is_shared = len(homes) != 1 or None in homes or node in roots
        has_several = any(type(child) is Output for child in children[node])
        if _runs_users_code(node) or (is_shared and has_several):
            # The engine hands the gradients of several results over as one list.
            stretch_of |= dict.fromkeys([node, *(children[node] if has_several else ())])
        else:
            stretch_of[node] = node if is_shared else homes.pop()
        for parent in node.parents:
            children[parent].append(node)
    members: defaultdict[Node | None, list[Node]] = defaultdict(list)
    for node in nodes:
        members[stretch_of[node]].append(node)
    alone = members.pop(None, [])
    if any(getattr(node, "levels", ()) for node in (*members, *alone)):
        return [], [*nodes]  # the levels of `vmap` must be the same on both sides of a cut
    return [*members.values()], alone


class _Planner:
    """It is also the `Source` of each stencil, and lists the tensors that the latest one holds."""

    def __init__(
        self,
        owners: Owners,
        recorder: CaptureRecorder,
        snapshot: Snapshot,
        forward: TensorProgram,
        passed: set[int],
        is_outside: Callable[[Node], bool],
    ) -> None:
        self._owners, self._recorder, self._forward = owners, recorder, forward
        self._arguments = {id(x.tensor): n for n, x in enumerate(owners.arguments)}
        self._buffers = forward.known_buffers()
        self.is_lasting = snapshot.has_reached
        self._held: dict[tuple[int, bool], int] = {}
        self._state: list[Tensor] = []
        self._passed, self._is_outside = passed, is_outside
        self._shared: Collection[Node] = ()

    def tape(
        self, results: dict[int, Node], given: dict[Node, int], errors: dict[Node, Any]
    ) -> Tape:
        roots = dict.fromkeys(results.values())
        live, _ = stretch_of_tape(
            [x for x in roots if x not in errors], lambda x: x in given or x in errors
        )
        stretches, alone = _cut(roots, sorted(live, key=lambda node: node.turn))
        nodes = [*given, *errors, *(members[0] for members in stretches), *alone]
        position = {node: n for n, node in enumerate(nodes)}
        self._shared = position.keys()
        plans = []
        for root, error in errors.items():
            _, edge = stretch_of_tape([root], lambda x: x in given or x in roots)
            plans.append(Stretch(root.shape, root.dtype, [position[x] for x in edge], error=error))
        plans += [self._stretch(members, position) for members in stretches]
        stencil = self._stencil(alone, nodes[: -len(alone)]) if alone else None
        turns = [x.turn for x in nodes[: len(nodes) - len(alone)]] + (
            stencil.turns if stencil else []
        )
        return Tape(
            owners=[*given.values()],
            stretches=plans,
            stencil=stencil,
            held=[*self._held] if alone else [],
            oldest_first=sorted(range(len(given), len(turns)), key=lambda n: -turns[n]),
            results=[(place, position[node]) for place, node in results.items()],
        )

    def _stencil(self, inside: list[Node], outside: list[Node]) -> Stencil:
        self._held, self._state = {}, []
        return Stencil(inside, outside, self)

    def _stretch(self, members: list[Node], position: dict[Node, int]) -> Stretch:
        root = members[0]
        _, edge = stretch_of_tape([root], position.__contains__)
        while True:
            try:
                stencil = self._stencil(members, edge)
                break
            except NeedsNode as need:
                if need.args[0] not in position:
                    raise
                edge.append(need.args[0])
        plan = Stretch(
            root.shape,
            root.dtype,
            [position[x] for x in edge],
            stencil=stencil,
            is_freed=any(isinstance(x, OpNode) and x.recipe.is_freed for x in members),
        )
        plan = self._compiled(plan, members, edge) if edge else plan
        return plan._replace(held=[*self._held], state=self._state)

    def _compiled(self, plan: Stretch, members: list[Node], edge: list[Node]) -> Stretch:
        """With a program, unless its backward pass raises, or does what a replay cannot."""
        recorder, seed = self._recorder, ones(plan.shape, dtype=plan.dtype, device=CPU)
        seed_buffer = recorder.declare_input(seed)
        grads = recorder.rehearse(lambda: gradients_at(edge, members, seed, create_graph=False))
        if grads is None:
            return plan
        found = [x for x in grads if x is not None]
        saved = [x for x in recorder.buffers_used(found) if x.fixed is None and x in self._buffers]
        program = TensorProgram(recorder.calls, [*saved, seed_buffer])
        places = iter(program.place_all(found, recorder, {}))
        return plan._replace(
            program=program,
            saved=[*map(self._hold_buffer, saved)],
            grads=[None if grad is None else next(places) for grad in grads],
        )

    def _hold(self, place: int, only_memory: bool) -> int:
        return self._held.setdefault((place, only_memory), len(self._held))

    def _hold_buffer(self, buffer: Buffer) -> int:
        return self._hold(self._forward.place_of_buffer(buffer), True)

    def is_passed(self, value: Any) -> bool:
        return id(value) in self._passed

    def is_private(self, node: Node) -> bool:
        return not (node in self._shared or self._is_outside(node) or self._is_an_owners(node))

    def _is_an_owners(self, node: Node) -> bool:
        return type(node) is Leaf and node.variable is not None and node.variable in self._owners

    def given(self, tensor: Tensor) -> Maker | None:
        if id(tensor) in self._arguments:
            n = self._hold(self._arguments[id(tensor)], False)
            return lambda held, made: held[n]
        if tensor not in self._owners:
            return None
        self._recorder.ref_of(tensor)  # which counts as a use
        self._state.append(tensor)
        return lambda held, made: tensor

    def values(self, tensor: Tensor) -> Maker:
        ref = self._recorder.ref_of(tensor)
        if ref.buffer.fixed is not None:
            array, storage = tensor._array, tensor._storage
            self._state.append(wrap(array, ref.bits, storage))
            return lambda held, made: wrap(array, ref.bits, storage)
        if ref.buffer not in self._buffers:
            raise NoStencil("`.grad`")
        n, layout = self._hold_buffer(ref.buffer), ref.layout
        if ref._replace(bits=0) == ref.buffer.whole:
            return lambda held, made: wrap(held[n]._array, ref.bits, held[n]._storage)
        return lambda held, made: wrap(
            layout.over(memory_of(held[n]._array), ref.offset), ref.bits, held[n]._storage
        )
