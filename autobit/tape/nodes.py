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
from autobit.tape.handles import RemovableHandle, check_hook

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


class NodeHook(NamedTuple):
    """Stands among a node's hooks for one that is not its tensor's; see `node_hooks.py`."""

    when: str  # "before" or "after" its backward, or on the "arrival" of its gradient in a walk
    function: Callable[..., Any]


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
        "_metadata",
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
    # Whether it stands for a tape that the stream has not built, and so has `arrivals` of its own.
    is_deferred = False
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

    def arrivals(self, walk: Any, grad: Any, pending: Any, queue: Any) -> Any:
        """Pairs of a node and its gradient; or None, to be treated like any other node."""
        raise NotImplementedError

    def parents_in(self, walk: Any) -> Parents:
        """Those to which its `arrivals` will lead in the end."""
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
        """What it is the derivative of, such as "MulBackward"."""
        return type(self).__name__

    @property
    def next_functions(self) -> tuple[tuple[Node | None, int], ...]:
        """The parents, each with the position of the output that was used."""
        parents = [self.parents[n] for n in self.input_places()]
        return tuple([(None, 0) if x is None else x.shown().edge() for x in parents])

    def input_places(self) -> Sequence[int]:
        """Which of the parents users see."""
        return range(len(self.parents))

    def edge(self) -> tuple[Node, int]:
        """The node of the op that made its tensor, and which of that op's results it was."""
        return self, 0

    @property
    def metadata(self) -> dict[Any, Any]:
        """A dict for the user's own notes."""
        if not hasattr(self, "_metadata"):
            self._metadata: dict[Any, Any] = {}
        return self._metadata

    def register_prehook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Call `fn(grad_outputs)` before its backward. A tuple that it returns replaces them."""
        return self._add_hook("before", fn)

    def register_hook(self, fn: Callable[..., Any]) -> RemovableHandle:
        """Call `fn(grad_inputs, grad_outputs)` after its backward. It may return new `grad_inputs`.

        Those go with `next_functions`. A leaf's node has none, and calls `fn` once `.grad` is set.
        """
        return self._add_hook("after", fn)

    def _add_hook(self, when: str, function: Callable[..., Any]) -> RemovableHandle:
        check_hook(function)
        announce("unrepeatable", "puts a hook on a `grad_fn`", "put it on the tensor")
        handle = RemovableHandle(hooks := self.watched().hooks)
        hooks[handle.id] = NodeHook(when, function)
        return handle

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

    def edge(self) -> tuple[Node, int]:
        return self.source, self.position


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


def has_shape(grad: Tensor, shape: Shape) -> bool:
    """Tuples compare their items before their lengths, which would put guards on symbols."""
    return grad._layout.ndim == len(shape) and grad._layout.shape == shape


def projected(grad: Tensor, node: Node) -> Tensor:
    """Undo the broadcasting and the promotion that the forward op applied to its operand."""
    if grad._dtype.is_complex and not node.dtype.is_complex:
        grad = grad.real
    if not has_shape(grad, node.shape):
        grad = grad._unbroadcast(node.shape)
    return grad if grad._dtype is node.dtype else grad.to(node.dtype)


def private_copy(grad: Tensor) -> Tensor:
    """A gradient for the user's code, which may write to it. It keeps its bits.

    The original may be shared with other nodes, or with the seed.
    """

    def toggled(tensor: Tensor) -> Tensor:
        tensor = tensor.neg_view() if grad.is_neg() else tensor
        return tensor.conj() if grad.is_conj() else tensor

    return toggled(toggled(grad).clone())
