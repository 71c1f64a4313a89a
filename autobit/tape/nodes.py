"""The nodes of the tape.

Each tensor that requires a gradient has one node, which receives that gradient. A node points to
its parents and never to its own tensor, so a tape holds no reference cycle.
"""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from autobit.core.base import TensorBase
from autobit.core.dtypes import dtype
from autobit.core.events import announce
from autobit.core.layout import Shape
from autobit.core.modes import intercepted

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Parents: TypeAlias = "Sequence[Node | None]"
Grads: TypeAlias = "Sequence[Tensor | None]"

# A node is made after its parents, so counting down gives the order of the backward pass.
next_turn = itertools.count(-1, -1).__next__


class Riding(NamedTuple):
    """Stands among a node's hooks for a table of them; see Note [Stages]."""

    hooks: dict[int, Callable[..., Any]]
    number: int


class Watchers:
    """What users have attached to a node."""

    def __init__(self) -> None:
        self.hooks: dict[int, Any] = {}
        self.after_accumulation: dict[int, Callable[[Tensor], None]] = {}
        self.retainer: weakref.ref[Tensor] | None = None


class Node:
    """A step of the tape. `shape` and `dtype` are those of the gradient that it takes."""

    __slots__ = (
        "__weakref__",
        "dtype",
        "levels",
        "overwritten",
        "parents",
        "shape",
        "turn",
        "watchers",
    )

    # Whether it reads or writes a part of its first parent; see Note [A part of a gradient].
    is_partial = False
    levels: tuple[Any, ...]  # those of `vmap` in which its tensor varies; may be unset if none
    overwritten: bool  # unset until its tensor gets a new value

    def __init__(self, parents: Parents, output: TensorBase) -> None:
        self.parents = parents
        self.shape: Shape = output._layout.shape
        self.dtype: dtype = output._dtype
        self.levels = output._storage.levels
        self.turn = next_turn()
        self.watchers: Watchers | None = None

    def backward(self, grad: Any, needs: Parents) -> Grads:
        """The gradient of each parent; it may be left out where `needs` has None.

        A gradient may still be broadcast or of a wider dtype: the engine undoes both.
        """
        raise NotImplementedError

    def added_to(self, total: Tensor, grad: Tensor, is_private: bool) -> Tensor:
        """For a partial read: `total` plus the parent's gradient, in place if that is private."""
        raise NotImplementedError

    def release(self) -> None:
        """Drop the saved tensors."""

    def swap_saved(self, swap: Callable[[Tensor], Tensor]) -> None:
        """Keep `swap` of each saved tensor in its place."""

    def watched(self) -> Watchers:
        if self.watchers is None:
            self.watchers = Watchers()
        return self.watchers

    def name(self) -> str:
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The parents, each with the position of the output that was used."""
        parents = [parent and parent.shown() for parent in self.parents]
        return tuple((p, p.position if isinstance(p, Output) else 0) for p in parents)

    def shown(self) -> Node:
        """The node that users see in its place."""
        return self

    def __repr__(self) -> str:
        return f"<{self.name()}>"


class Leaf(Node):
    """The end of a path: a tensor that the user asked gradients for."""

    __slots__ = ("_tensor",)

    def __init__(self, tensor: Tensor) -> None:
        super().__init__((), tensor)
        self._tensor = weakref.ref(tensor)

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        return ()

    def name(self) -> str:
        return "AccumulateGrad"

    @property
    def variable(self) -> Tensor | None:
        """The tensor, if it is still alive."""
        return self._tensor()


class Output(Node):
    """One result of an op that has several. Its one parent takes a list of their gradients."""

    __slots__ = ("count", "position", "source")

    def __init__(self, source: Node, position: int, count: int, output: TensorBase) -> None:
        Node.__init__(self, (source,), output)
        self.source, self.position, self.count = source, position, count

    def name(self) -> str:
        return self.source.name()

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        return self.source.next_functions


class RefusingNode(Node):
    """A value whose derivative is not known. It is an error only if that is asked for."""

    __slots__ = ("reason",)

    def __init__(self, parents: Parents, output: TensorBase, reason: str) -> None:
        super().__init__(parents, output)
        self.reason = reason

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        raise RuntimeError(self.reason)

    def name(self) -> str:
        return "Error"


def set_history(tensor: TensorBase, node: Node | None) -> None:
    """Give a tensor the node of its new value. `retain_grad` follows; hooks stay with the old."""
    old, tensor._node = tensor._node, node
    if old is not None:
        old.overwritten = True
        if old.watchers and old.watchers.retainer and node:
            node.watched().retainer, old.watchers.retainer = old.watchers.retainer, None


def set_grad(tensor: TensorBase, grad: Tensor | None) -> None:
    """The one way to rebind `.grad`."""
    if intercepted:
        announce("grad_set", tensor, grad)
    tensor._grad = grad


def zero_grad_of(tensor: TensorBase) -> None:
    if intercepted:
        announce("grad_read")
    if tensor._grad is not None:
        tensor._grad.detach_().zero_()


def private_copy(grad: Tensor) -> Tensor:
    """A gradient for the user's code, which may write to it. It keeps its bits.

    The original may be shared with other nodes, or with the seed.
    """

    def toggled(tensor: Tensor) -> Tensor:
        tensor = tensor.neg_view() if grad.is_neg() else tensor
        return tensor.conj() if grad.is_conj() else tensor

    return toggled(toggled(grad).clone())
