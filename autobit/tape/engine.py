"""The backward pass: one loop over the nodes, newest first, with no recursion.

Note [A part of a gradient]
Reading or writing one row of a tensor must cost the backward pass one row, or a loop over the rows
would take quadratic time. So the pass notes which pending gradients are its own private memory, and
the nodes of such reads and writes work on those in place.
"""

from __future__ import annotations

import threading
import weakref
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial
from heapq import heappop, heappush
from typing import TYPE_CHECKING, Any

from autobit.core import modes
from autobit.core.base import is_writable
from autobit.core.events import announce
from autobit.core.gates import armed
from autobit.core.listeners import with_listeners
from autobit.core.modes import intercepted
from autobit.core.system import SYSTEM
from autobit.core.trees import leaves_of
from autobit.tape import node_hooks
from autobit.tape.custom import FunctionNode
from autobit.tape.nodes import (
    Grads,
    Leaf,
    Node,
    NodeHook,
    Output,
    Parents,
    Riding,
    has_shape,
    next_turn,
    private_copy,
    projected,
    set_grad,
)
from autobit.tape.views import ViewWriteNode, as_plain

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Seeds = Sequence[tuple[Node, "Tensor"]]

_accumulating = threading.Lock()  # threads may share leaves


def _forget_lock() -> None:
    global _accumulating
    _accumulating = threading.Lock()


# The thread that held it does not exist in the child.
SYSTEM.at_fork(after_in_child=_forget_lock)


def gradients(
    seeds: Seeds, targets: Collection[Node] | None, retain_graph: bool, create_graph: bool
) -> dict[Node, Tensor]:
    """The gradient at each of `targets` that the seeds reach; without targets, at every leaf.

    A node on the way that retains its gradient is included.
    """
    walk = Walk(seeds, targets, retain_graph, create_graph)
    modes.call_switched(walk.modes, walk.advance)
    return walk.found


def modes_of_a_pass(create_graph: bool) -> dict[str, bool]:
    switch = modes.grad_modes(create_graph, modes.current.inference and not create_graph)
    if modes.autocasting:
        switch["autocast"] = False
    return switch


class Walk(Node):
    """A backward pass on its way. It is a node for the sake of Note [Stages]."""

    grad: Any
    at_end: tuple[Callable[[], None], ...] = ()

    def __init__(
        self, seeds: Seeds, targets: Collection[Node] | None, retain_graph: bool, create_graph: bool
    ) -> None:
        if intercepted:
            announce("backward_starts", [node for node, _ in seeds])
        self.turn, self.watchers = next_turn(), None
        self.seeds, self.targets, self.retains = seeds, targets, retain_graph
        self.modes, self.records = modes_of_a_pass(create_graph), create_graph
        self.found: dict[Node, Tensor] = {}
        self._pending: dict[Node, Any] = {}
        self._leaves: dict[Node, Tensor] = {}  # that have been put off
        self._private: dict[Node, weakref.ref[Tensor]] = {}
        self.summaries: dict[Any, Any] = {}  # these two are for the nodes that are deferred
        self.totals: dict[Node, Tensor] = {}
        self.useful = None if targets is None else self.leading_to_targets([x for x, _ in seeds])
        self._arrivals: Iterable[tuple[Any, Any]] = seeds
        # Where it has paused, with `grad`: before a node's hooks, or else before its backward.
        self._node: Node | None = None
        self.awaits_hooks = False

    @property
    def parents(self) -> Parents:  # type: ignore[override]
        return [self._node, *self._pending, *self._leaves, *self.found, *(self.targets or ())]

    @property
    def tensors(self) -> list[Tensor]:
        held = [self.grad, *self._pending.values(), *self._leaves.values(), *self.found.values()]
        return [x for x in leaves_of(held) if x is not None] + [x for _, x in self.seeds]

    def leading_to_targets(self, roots: Iterable[Node]) -> set[Node]:
        """The nodes from which some target can be reached."""
        useful = set(self.targets or ())
        oldest, pending = max(target.turn for target in useful), [*roots]
        seen: dict[Node, Parents] = {}
        while pending:
            if (node := pending.pop()) not in seen:
                seen[node] = parents = node.parents_in(self) if node.is_deferred else node.parents
                pending += [x for x in parents if x is not None and x.turn <= oldest]
        for node in sorted(seen, key=lambda node: -node.turn):
            if not useful.isdisjoint(seen[node]):
                useful.add(node)
        return useful

    def _needs(self, node: Node) -> Parents:
        useful = self.useful
        return (
            node.parents if useful is None else [x if x in useful else None for x in node.parents]
        )

    def take(self, answer: Any) -> None:
        """What the hooks, or the backward of the Function, have returned."""
        node: Any = self._node
        if self.awaits_hooks:
            self.grad = answer
            return
        self._arrivals, self._node = zip(self._needs(node), node.checked(answer)), None
        if not self.retains:
            node.release()

    def pause_at(self, leaf: Node) -> bool:
        """After a walk that `pauses` has come to its end: stop at a leaf, if it is still to do."""
        if leaf not in self._leaves:
            return False
        self._node, self.grad, self.awaits_hooks = leaf, self._leaves.pop(leaf), True
        return True

    def pass_leaves(self) -> None:
        self.found |= self._leaves

    def advance(self, pauses: bool = False) -> Node | None:
        """Go to the end. One that `pauses` stops at hooks and Functions, and puts leaves off."""
        if not pauses:
            self._pending |= self._leaves
        found, pending, private, targets = self.found, self._pending, self._private, self.targets
        queue = sorted([(node.turn, node) for node in pending])
        arrivals, self._arrivals = self._arrivals, ()
        hooked, self._node = self._node, None
        while True:
            for parent, grad in arrivals:
                if parent is None or grad is None:
                    continue
                is_alike = grad._layout.shape is parent.shape or has_shape(grad, parent.shape)
                if grad._dtype is not parent.dtype or not is_alike:
                    grad = projected(grad, parent)
                if intercepted and grad._storage.levels:
                    grad = _over_samples(grad, parent)
                if parent in pending:
                    pending[parent] = pending[parent] + grad
                else:
                    pending[parent] = grad
                    heappush(queue, (parent.turn, parent))
            if hooked is not None:
                node, grad, hooked = hooked, self.grad, None
            elif not queue:
                for call in self.at_end:
                    call()
                return None
            else:
                node = heappop(queue)[1]
                grad = pending.pop(node)
                if pauses and type(node) is Leaf:
                    self._leaves[node], arrivals = grad, ()
                    continue
                if node.watchers is not None:
                    if pauses:
                        self._node, self.grad, self.awaits_hooks = node, grad, True
                        return node
                    grad = run_hooks(node.watchers.hooks.values(), grad)
            if (
                node.is_deferred
                and (passed := node.arrivals(self, grad, pending, queue)) is not None
            ):
                arrivals = passed
                continue
            if node.watchers is not None and (grads := self._watched(node, grad)) is not None:
                arrivals = zip(node.parents, grads)
                continue
            if targets is None:
                if not (needs := node.parents):
                    found[node] = grad
            else:
                needs = self._needs(node)
                if node in targets:
                    found[node] = grad
            if not any(needs):
                arrivals = ()
            elif type(node) is Output:
                arrivals = ()
                if node.source not in pending:
                    pending[node.source] = [None] * node.count
                    heappush(queue, (node.source.turn, node.source))
                grads, position = pending[node.source], node.position
                grads[position] = grad if grads[position] is None else grads[position] + grad
            elif node.is_partial and _may_work_in_place(grad):
                if node in found:
                    private.pop(node, None)
                arrivals = _through_part(node, grad, needs, pending, private)
            elif pauses and type(node) is FunctionNode:
                self._node, self.grad, self.awaits_hooks = node, grad, False
                return node
            else:
                if intercepted:
                    arrivals = zip(needs, _heard_backward(node, needs, grad))
                else:
                    arrivals = zip(needs, node.backward(grad, needs))
                if not self.retains:
                    node.release()

    def _watched(self, node: Node, grad: Any) -> Grads | None:
        """See to what is attached to a node. If that takes running it, the parents' gradients."""
        if node.watched().retainer:
            self.found[node] = grad
        if not node_hooks.has_node_hooks(node):
            return None
        for hook in node_hooks.hooks_on(node, "arrival"):
            hook(self, grad)
        if type(node) is Output or not any(needs := self._needs(node)):
            return None
        if self.targets is not None and node in self.targets:
            self.found[node] = grad
        grads = node_hooks.around(node, grad, needs, partial(_heard_backward, node, needs))
        if not self.retains:
            node.release()
        return grads

    def reached(self) -> set[Node]:
        """The nodes that the seeds lead to, and that the pass is not to leave out."""
        seen = set(pending := [node for node, _ in self.seeds])
        for node in pending:
            pending += (fresh := {x for x in self._needs(node) if x is not None} - seen)
            seen |= fresh
        return seen


def _heard_backward(node: Node, needs: Parents, grad: Any) -> Grads:
    if not modes.current.listeners or node.shown() is not node:
        return node.backward(grad, needs)
    return with_listeners("node", partial(node.backward, grad, needs), node, grad, needs)


def _may_work_in_place(grad: Tensor) -> bool:
    return not (modes.differentiating() or modes.current.listeners or grad._storage.levels)


def _through_part(
    node: Node, grad: Tensor, needs: Parents, pending: dict[Node, Any], private: dict[Node, Any]
) -> Iterable[tuple[Any, Any]]:
    """See Note [A part of a gradient]. Returns what has still to arrive at the parents."""

    def is_private(owner: Node, tensor: Tensor) -> bool:
        return owner in private and private.pop(owner)() is tensor

    whole = needs[0]
    if isinstance(node, ViewWriteNode):
        grads = node.backward(grad, needs, is_private(node, grad))
    elif whole is not None and whole in pending:
        total = pending[whole]
        pending[whole] = total = node.added_to(total, grad, is_private(whole, total))
        private[whole] = weakref.ref(total)
        return ()
    else:
        grads = node.backward(grad, needs)
    if whole is not None and whole not in pending and grads[0] is not None:
        private[whole] = weakref.ref(grads[0])
    return zip(needs, grads)


def _over_samples(grad: Tensor, node: Node) -> Tensor:
    """Sum for a tensor that the samples of a finished `vmap` shared. Inside, each keeps its own."""
    for level in reversed(grad._storage.levels):
        if not (level.live or level in getattr(node, "levels", ())):
            grad = level.total(grad)
    return grad


def run_hooks(hooks: Collection[Any], grad: Tensor) -> Tensor:
    listed = [
        x
        for hook in hooks
        if type(hook) is not NodeHook
        for x in (hook.hooks.values() if type(hook) is Riding else (hook,))
    ]
    if listed:
        grad = private_copy(grad)
    for hook in listed:
        if (changed := hook(grad)) is not None:
            grad = node_hooks.checked_replacement(hook, changed, grad)
    return grad


def owner_of(node: Node) -> Tensor | None:
    """The tensor whose `.grad` a plain backward fills from this node."""
    if isinstance(node, Leaf):
        tensor = node._tensor()
        if tensor is None or not isinstance(tensor._node, Leaf):
            return None
        if tensor._node is not node and tensor._node.shape != node.shape:
            raise RuntimeError(
                f"backward: a leaf had shape {list(node.shape)} in the forward pass, and now has "
                f"{list(tensor.shape)}; reshape it before the forward pass or after backward"
            )
        return tensor
    return retainer_of(node)


def retainer_of(node: Node) -> Tensor | None:
    return node.watchers.retainer() if node.watchers and node.watchers.retainer else None


def accumulate(grads: Sequence[tuple[Tensor, Tensor]], seeds: Seeds, create_graph: bool) -> None:
    """Add gradients to `.grad`. This comes last, so that a failed backward changes nothing."""
    if intercepted and any(set(g._storage.levels) - set(x._storage.levels) for x, g in grads):
        raise RuntimeError(
            "backward: inside vmap each sample has a gradient of its own, and .grad holds only "
            "one; use autobit.func.grad, or call backward on what vmap returns"
        )
    modes.call_switched(modes.grad_modes(create_graph, False), store_grads, grads, seeds)


def summed(tensor: Tensor, old: Tensor | None, grad: Tensor, seeds: Seeds) -> Tensor:
    """The new `.grad` of a tensor, which may be the old one."""
    if old is not None:
        plain = as_plain(old) if armed else old
        if not modes.current.recording and _can_add_to(old, seeds):
            plain.add_(grad)
            return old
        grad = plain + grad
    # Always a copy: it has the tensor's memory order, no bits, and no other owner.
    return grad._converted(tensor._dtype, tensor._layout.order)


def accumulating() -> threading.Lock:
    return _accumulating


def store_grads(grads: Sequence[tuple[Tensor, Tensor]], seeds: Seeds) -> None:
    if is_watched := any(x._node and x._node.watchers for x, _ in grads):
        given = [(x, node_hooks.before(_leaf_of(x), [grad])[0]) for x, grad in grads]
        grads = [(x, grad) for x, grad in given if grad is not None]
    with _accumulating:
        for tensor, grad in grads:
            if (new := summed(tensor, tensor._grad, grad, seeds)) is not tensor._grad:
                set_grad(tensor, new)
    if is_watched:
        for tensor, grad in grads:
            after_accumulation([tensor])
            node_hooks.after(_leaf_of(tensor), (), [grad])


def _leaf_of(tensor: Tensor) -> Node | None:
    return tensor._node if type(tensor._node) is Leaf else None


def after_accumulation(tensors: Iterable[Tensor]) -> None:
    for tensor in tensors:
        if tensor._node and tensor._node.watchers:
            for hook in list(tensor._node.watchers.after_accumulation.values()):
                hook(tensor)


def _can_add_to(grad: Tensor, seeds: Seeds) -> bool:
    """Whether a `.grad`, which the user may have assigned, can take a sum in place."""
    for _, seed in seeds:
        if seed._storage.root is grad._storage.root:
            return False
    if grad._bits or grad._node or not is_writable(grad):
        return False
    return not grad._layout.overlaps_itself()
