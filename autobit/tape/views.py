"""The history of views, and of writes through them.

Note [In place on a view]
A view remembers its root base and the node that the base had when the view's own node was made. A
recorded write to any view gives the base a new node; the other views notice, and rebuild theirs.
Neither step replays the ops that made the view. Whatever they were, the view is a window on the
base's memory: an offset, a shape, strides, a dtype and bits. The same window, on a copy of the
gradient that has the base's strides and bits, picks out the view's share.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.base import TensorBase, alias, offset_of
from autobit.core.deferring import before_change
from autobit.core.modes import current
from autobit.core.overriding import overrides
from autobit.tape.nodes import Grads, Leaf, Node, Parents, RefusingNode, set_history

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class Sealed(NamedTuple):
    """The `_base_node` of a view whose history cannot be rebuilt from its base's.

    It was taken without recording from a tensor on the tape, or returned by a custom Function.
    """

    base_node: Node | None


_UNRECORDED = Sealed(None)


def seal(view: TensorBase, base: TensorBase) -> None:
    view._base_node = Sealed(base._node)


def is_sealed(view: TensorBase) -> bool:
    return type(view._base_node) is Sealed


def link_view(view: TensorBase, source: Tensor, recording: bool) -> None:
    base = view._base = source if source._base is None else source._base
    owner: Any = base._trace
    if not recording and hasattr(owner, "built") and owner.requires_grad(base):
        view._base_node = _UNRECORDED  # a look at its node would build the stream's tape
    elif base is not source and type(source._base_node) is Sealed:
        view._base_node = source._base_node
    else:
        view._base_node = base._node if recording or base._node is None else _UNRECORDED


def _forget_base(view: Tensor) -> Tensor:
    view._base = None
    return view


def as_own(view: Tensor) -> Tensor:
    """A view of new memory that nothing else holds, as a tensor that is no view."""
    if view._trace is not None and (stream := current.pulse.stream) is not None:
        return stream.change_fields(_forget_base, view)
    return _forget_base(view)


def base_of(tensor: TensorBase) -> Tensor | None:
    """The root base, unless either has since been pointed at other memory."""
    if tensor._base is not None and tensor._base._storage is not tensor._storage:
        tensor._base = None
    return tensor._base


def edge_to(tensor: Any) -> Node | None:
    """`node_of`, for a parent or a root. The stream's link will do, which builds no tape."""
    owner, base = tensor._trace, tensor._base
    if hasattr(owner, "built") and (base is None or base._trace is owner):
        return owner.link_to(tensor) or (node_of(tensor) if owner.requires_grad(tensor) else None)
    return node_of(tensor)


def node_of(tensor: TensorBase) -> Node | None:
    """The tensor's node, brought up to date if it is a view."""
    base = tensor._base
    if base is not None and tensor._base_node is not base._node and base_of(tensor) is not None:
        if tensor._trace is not None and current.pulse.passengers is None:
            before_change(tensor)  # a dry run would make the node at another turn
        _catch_up(tensor, base)
    return tensor._node


def as_plain(x: Tensor) -> Tensor:
    """For the backward pass, whose ops no subclass may take over. A sparse tensor stays."""
    if not overrides(type(x)) or getattr(x, "_must_override", False):
        return x
    tensor = alias(x)
    tensor._node = node_of(x)
    return tensor


def has_node(tensor: TensorBase) -> bool:
    """Without making that of a view, whose turn decides the order of a backward pass."""
    base, seen = tensor._base, tensor._base_node
    if base is None or seen is base._node or base_of(tensor) is None or type(seen) is Sealed:
        return tensor._node is not None
    follows_base = tensor._node is None or _written(seen, base._node)
    return (base if follows_base else tensor)._node is not None


def _catch_up(view: TensorBase, base: TensorBase) -> None:
    seen, node = view._base_node, base._node
    if isinstance(seen, Sealed):
        if view._node and node is not seen.base_node and _written(seen.base_node, node):
            reason = (
                "backward: a custom Function returned a view, whose base has since been modified "
                "inplace; clone the result, in forward or before the write"
            )
            set_history(view, RefusingNode((view._node, node), view, reason))
            seal(view, base)
    elif view._node is None or _written(seen, node):
        if node is None:
            set_history(view, None)
        elif misfit := _misfit(view, base):
            set_history(view, RefusingNode((node,), view, f"backward: {misfit}"))
        else:
            set_history(view, ViewNode((node,), view, view, base))
        view._base_node = node


def _written(old: object, new: Node | None) -> bool:
    """Whether a base changed nodes through a write, and not only `detach_` or `requires_grad_`."""
    return not (new is None or isinstance(new, Leaf)) or hasattr(old, "overwritten")


def _misfit(view: TensorBase, base: TensorBase) -> str | None:
    """Why the view's gradient has no place in its base's, if that is so."""
    offset, whole = offset_of(view) - offset_of(base), base._layout
    span = view._layout.span
    if not whole.overlaps_itself() and (not span or 0 <= offset <= whole.span - span):
        return None
    return (
        f"cannot differentiate a view of shape {list(view._layout.shape)}: its base of shape "
        f"{list(whole.shape)} overlaps itself or does not contain it; clone it first"
    )


def check_window(op: str, view: TensorBase, base: TensorBase) -> None:
    if reason := _misfit(view, base):
        raise RuntimeError(f"{op}: {reason}")


class _WindowNode(Node):
    __slots__ = ("offset", "whole", "window")
    is_partial = True

    def __init__(self, parents: Parents, output: TensorBase, view: TensorBase, base: TensorBase):
        super().__init__(parents, output)
        self.whole = base._layout
        self.window = view._layout
        self.offset = offset_of(view) - offset_of(base) if view._layout.size else 0

    def _writable(self, grad: Tensor, is_private: bool) -> Tensor:
        """A gradient of the base that has its strides and bits, and that nothing else holds."""
        fits = is_private and grad._layout == self.whole
        return grad if fits else grad._laid_out(self.whole)


class ViewNode(_WindowNode):
    """A view of a base that has been written since the view was taken."""

    __slots__ = ()

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        return (grad._from_window(self.window, self.offset, self.whole),)

    def added_to(self, total: Tensor, grad: Tensor, is_private: bool) -> Tensor:
        if self.window.overlaps_itself():
            return total + grad._from_window(self.window, self.offset, self.whole)
        total = self._writable(total, is_private)
        total._window(self.window, self.offset).add_(grad)
        return total

    def name(self) -> str:
        return "AsStridedBackward"


class ViewWriteNode(_WindowNode):
    """A base after a write to one of its views. The parents are the old base and the value."""

    __slots__ = ()

    def backward(self, grad: Tensor, needs: Parents, is_private: bool = False) -> Grads:
        rest = self._writable(grad, is_private)
        written = rest._window(self.window, self.offset)
        if needs[0] is None:
            return None, written
        value_grad = written.clone() if needs[1] else None
        # Assigned, since multiplying by zero would turn inf into NaN.
        written.zero_()
        return rest, value_grad

    def name(self) -> str:
        return "CopySlices"


class WriteNode(Node):
    """A tensor after a write to all of it. The parents are its old self and the value."""

    __slots__ = ("replaces",)

    def __init__(self, target: TensorBase, value: Node | None, replaces: bool) -> None:
        super().__init__((target._node if replaces else None, value), target)
        self.replaces = replaces

    def backward(self, grad: Tensor, needs: Parents) -> Grads:
        return grad.new_zeros(grad.shape) if needs[0] else None, grad

    def edge(self) -> tuple[Node, int]:
        value = self.parents[1]
        if self.replaces or value is None or type(value) is Leaf:
            return self, 0
        return value.shown().edge()  # an in-place op shows as the op itself

    def name(self) -> str:
        value = self.parents[1]
        return value.name() if value and not self.parents[0] else "CopyBackwards"


def is_on_tape(tensor: TensorBase) -> bool:
    """Whether a write to the tensor would change a value that has a gradient."""
    base = base_of(tensor)
    if base is None:
        return tensor._node is not None
    return base._node is not None or node_of(tensor) is not None


def check_recordable_write(op: str, target: TensorBase) -> None:
    base = base_of(target)
    if isinstance((target if base is None else base)._node, Leaf):
        what = "a leaf Variable" if base is None else "a view of a leaf Variable"
        raise RuntimeError(
            f"{op}: {what} that requires grad is being used in an in-place operation; "
            "write inside `with autobit.no_grad():`, or to a clone"
        )
    if base is not None:
        if is_sealed(target):
            raise RuntimeError(
                f"{op}: this view was created in no_grad mode, or by a custom Function, and is "
                "being modified inplace with grad mode enabled; write to a clone of it"
            )
        check_window(op, target, base)


def record_write(target: TensorBase, value: Node | None, *, replaces: bool) -> None:
    """Record that `target` holds a new value, which `replaces` the old or was computed from it."""
    base = target._base
    if base is None:
        set_history(target, WriteNode(target, value, replaces))
    else:
        set_history(base, ViewWriteNode((base._node, value), base, target, base))
        node_of(target)
