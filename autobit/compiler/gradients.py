"""Results that are still on the tape when a compiled function returns.

Note [A replay leaves a tape]
The captured tape is cut wherever gradients meet that may come apart: at each result, and where the
paths from several results join. So each stretch has one way in, and runs once, on the sum that
eager mode gives it. A stretch of built-in ops becomes one node, with a compiled backward pass. A
node that runs the user's Python is made anew from a stencil, and so is a whole stretch whose
backward pass is itself to be recorded or batched. The function never runs again.
"""

from __future__ import annotations

import copy
import weakref
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from autobit.compiler.stencil import Stencil
from autobit.compiler.tensor_program import TensorProgram
from autobit.compiler.undo import Stopped
from autobit.core import modes
from autobit.core.base import alias, wrap
from autobit.core.dtypes import dtype
from autobit.core.layout import Shape
from autobit.ir.statements import Buffer
from autobit.tape import engine
from autobit.tape.nodes import Grads, Node, Output, Parents, next_turn
from autobit.tape.op_nodes import OpNode
from autobit.tape.saved import freed_error
from autobit.tape.views import node_of
from autobit.tensor import Tensor

# A place among the forward program's tensors, and whether only that tensor's memory is wanted.
Held = Sequence[tuple[int, bool]]


def stretch_of_tape(
    roots: Sequence[Node], is_edge: Callable[[Node], bool]
) -> tuple[list[Node], list[Node]]:
    """The nodes from `roots` back to where `is_edge` holds, and those at the edge."""
    inside, seen = [*roots], {*roots}
    edge: list[Node] = []
    for node in inside:
        for parent in node.parents:
            if parent is not None and parent not in seen:
                seen.add(parent)
                (edge if is_edge(parent) else inside).append(parent)
    return inside, edge


def gradients_at(
    edge: Parents, inside: Sequence[Node], seed: Tensor, create_graph: bool
) -> list[Tensor | None]:
    """Run a stretch of tape backward and keep it. Nothing runs at its edge, not even hooks."""
    ends = {node: Node((), seed) for node in dict.fromkeys(edge) if node}
    for node, end in ends.items():
        end.shape, end.dtype, end.turn = node.shape, node.dtype, node.turn
        end.levels = getattr(node, "levels", ())
    parents = [node.parents for node in inside]
    try:
        for node in inside:
            node.parents = [parent and ends.get(parent, parent) for parent in node.parents]
        found = engine.gradients([(inside[0], seed)], set(ends.values()), True, create_graph)
    finally:
        for node, before in zip(inside, parents):
            node.parents = before
    # A node that is listed twice gets its gradient once.
    return [found.pop(ends[node], None) if node else None for node in edge]


def _gathered(held: Held, tensors: Sequence[Tensor]) -> list[Tensor]:
    return [
        wrap(x._array, x._bits, x._storage, x._layout) if only_memory else x
        for n, only_memory in held
        for x in (tensors[n],)
    ]


class Stretch(NamedTuple):
    """How to run the backward pass of some nodes, of which only the newest has other children."""

    shape: Shape
    dtype: dtype
    parents: list[int]  # positions among the nodes of the `Tape`
    held: Held = ()
    state: Sequence[Tensor] = ()  # what it reads besides
    stencil: Stencil | None = None
    program: TensorProgram | None = None
    saved: Sequence[int] = ()  # the program's inputs, among those held
    grads: Sequence[int | None] = ()
    is_freed: bool = True  # by a backward pass, because it has saved tensors
    # What eager mode's backward raises, if it does: the function may have freed the tape itself.
    error: Exception | None = None


class Tape(NamedTuple):
    """The nodes are those of the owners, one for each stretch, and then the stencil's."""

    owners: list[int]
    stretches: list[Stretch]
    stencil: Stencil | None
    held: Held
    oldest_first: list[int]
    results: list[tuple[int, int]]  # a place, and the position of its node

    def attach(self, tensors: list[Tensor], owners: list[Tensor]) -> None:
        nodes: list[Any] = [node_of(owners[n]) for n in self.owners]
        collapsed = [ReplayNode(stretch, tensors) for stretch in self.stretches]
        nodes += collapsed
        if self.stencil:
            nodes += self.stencil.build(_gathered(self.held, tensors), nodes, {})
        for node in collapsed:
            node.parents = [nodes[n] for n in node.stretch.parents]
        for n in self.oldest_first:
            nodes[n].turn = next_turn()
        for place, n in self.results:
            tensors[place]._node = nodes[n]


class ReplayNode(Node):
    """See Note [A replay leaves a tape]."""

    __slots__ = ("held", "is_spent", "stretch", "uses")

    def __init__(self, stretch: Stretch, tensors: list[Tensor]) -> None:
        self.stretch, self.shape, self.dtype = stretch, stretch.shape, stretch.dtype
        self.watchers = None
        self.held: list[Tensor] | None = []
        self.uses: list[tuple[Tensor, Any, int]] = []  # each with its array and version
        self.is_spent = False
        if stretch.error is None:
            self.held = _gathered(stretch.held, tensors)
            self.uses = [(x, x._array, x._storage.version) for x in (*stretch.state, *self.held)]

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        stretch, held = self.stretch, self.held
        if stretch.error is not None:
            raise copy.copy(stretch.error)
        if held is None:
            raise freed_error(self)
        # Another pass may still ask for the other gradients, through nodes that this one leaves.
        self.is_spent = stretch.is_freed and needs == self.parents
        # The plain nodes know which changes matter to the gradients that are needed.
        is_changed = any(x._array is not a or x._storage.version != n for x, a, n in self.uses)
        is_seen = modes.differentiating() or modes.current.interceptors or grad._storage.levels
        grads = None if is_changed or is_seen else self._replayed(held, grad)
        return grads or gradients_at(needs, self._unfolded(held), grad, modes.current.recording)

    def _replayed(self, held: list[Tensor], grad: Tensor) -> Grads | None:
        """None if there is no program, or it fails: perhaps on a gradient that is not needed."""
        stretch = self.stretch
        if stretch.program is None:
            return None
        seed = stretch.program.buffers[len(stretch.saved)]
        assert isinstance(seed, Buffer)
        if grad._layout != seed.layout:
            grad = grad._converted(grad._dtype, None)
        tensors = [*map(held.__getitem__, stretch.saved), grad]
        try:
            stretch.program.run(tensors)
        except Stopped:
            return None
        return [None if n is None else tensors[n] for n in stretch.grads]

    def _unfolded(self, held: list[Tensor]) -> list[Node]:
        """The nodes that this one stands for, its own twin first. That twin's result is its own."""
        assert self.stretch.stencil is not None
        versions = {id(key): version for x, _, version in self.uses for key in (x, x._storage)}
        nodes = self.stretch.stencil.build(held, self.parents, versions)
        for node in sorted(nodes, key=lambda node: -node.turn):
            node.turn = next_turn()
        root: Any = nodes[0]
        if type(root) is OpNode:
            root.params = {**root.params, _ORIGINAL: weakref.ref(self)}
            root.__class__ = _Root
        elif type(root) is Output and isinstance(root.source, OpNode) and root.source.outputs:
            root.source.outputs.redirect(root.position, self)
        return nodes

    def release(self) -> None:
        if self.is_spent:
            self.held, self.uses = None, []

    def name(self) -> str:
        return "CompiledFunctionBackward"


_ORIGINAL = "the node that stands for it"


class _Root(OpNode):
    __slots__ = ()

    def _reconnected(self, out: Any) -> Any:
        tensor = alias(out)
        tensor._node = self.params[_ORIGINAL]()
        return tensor
