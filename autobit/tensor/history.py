"""A tensor's own place on the tape: `requires_grad`, `grad`, hooks, `data`."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, cast

from autobit.core import dtypes
from autobit.core.base import TensorBase, check_on_device, layout_of, rebind, wrap
from autobit.core.deferring import before_change
from autobit.core.device import META
from autobit.core.layout import dense_strides, elsewhere
from autobit.core.loaded_weights import widened_for
from autobit.core.modes import current
from autobit.core.shapes import as_shape
from autobit.core.storage import Storage
from autobit.tape import backward
from autobit.tape.handles import RemovableHandle as RemovableHandle
from autobit.tape.nodes import Leaf, Node, set_grad
from autobit.tape.stages import attach_hooks
from autobit.tape.views import check_recordable_write, has_node, node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__: list[str] = []


def required_node(op: str, tensor: Tensor) -> Node:
    layout_of(op, tensor)
    node = node_of(tensor)
    if node is None:
        raise RuntimeError(
            f"{op}: the tensor doesn't require gradient; call requires_grad_() first"
        )
    return node


def _on_own_counter(tensor: Tensor, version: int) -> Tensor:
    """An alias whose writes are not counted against `tensor`, nor the other way round."""
    storage, alias = Storage(), None
    is_watched = current.interceptors or current.listeners or current.vmaps
    if is_watched or tensor._trace is not None or (old := tensor._storage).levels:
        alias = tensor.detach()
        if alias._trace is not None:
            before_change(alias)
        if (old := tensor._storage).levels:
            return alias
    storage.root, storage.inference, storage.version = old.root, old.inference, version
    if alias is None:
        return wrap(tensor._array, (layout := tensor._layout).bits, storage, layout)
    alias._storage = storage
    return alias


def _leaf_for(tensor: Tensor) -> Leaf:
    """The node of a tensor that is to require grad: that of its last time, hooks and all.

    A leaf is no view, so its `_base_node` is free to keep the node in between.
    """
    leaf, idle = Leaf(tensor), tensor._base_node
    if isinstance(idle, Leaf) and idle.variable is tensor:
        if (idle.shape, idle.dtype) == (leaf.shape, leaf.dtype):
            return idle
        leaf.watchers = idle.watchers
    return leaf


def _become_leaf(input: Tensor) -> Tensor:
    node_of(input)
    input._base, input._node = None, _leaf_for(input)
    return input


def requires_grad_(input: Tensor, requires_grad: bool = True) -> Tensor:
    """Ask for gradients of this leaf, or stop asking."""
    if not isinstance(requires_grad, bool):
        raise TypeError(f"requires_grad is {requires_grad!r}; pass True or False")
    if requires_grad == input.requires_grad:
        return input
    if requires_grad:
        if not dtypes.is_inexact(input._dtype):
            raise RuntimeError(
                f"requires_grad: only tensors of floating point and complex dtype can require "
                f"gradients, got {input._dtype}; convert it with .float()"
            )
        if (stream := current.pulse.stream) is not None and stream.has_made(input):
            stream.make_leaf(_become_leaf, input)
        else:
            before_change(input)
            _become_leaf(input)
    elif node := node_of(input):
        if input._trace is not None:
            before_change(input)
        if not isinstance(node, Leaf):
            raise RuntimeError(
                "requires_grad: you can only change the flag of leaf variables, and this tensor "
                f"came from {node.name()}; use detach()"
            )
        input._node, input._base_node = None, node
    return input


def reset_leaf(input: Tensor) -> None:
    """Keep a leaf's node and gradient in step with a new shape or dtype."""
    node, form = input._node, (input._layout.shape, input._dtype)
    if node is not None and (node.shape, node.dtype) != form:
        requires_grad_(requires_grad_(input, False))
    if input._grad is not None and input._grad._layout.shape != form[0]:
        set_grad(input, None)


def _replace_memory(op: str, input: Tensor, source: Tensor) -> None:
    if op != "data" or META in (source.device, input.device):
        check_on_device(op, "the source", source, input.device)
    node, changed = node_of(input), (input.shape, input._dtype) != (source.shape, source._dtype)
    if node and changed and not (isinstance(node, Leaf) and dtypes.is_inexact(source._dtype)):
        raise RuntimeError(
            f"{op}: {input._dtype} of shape {list(input.shape)} is on the tape, and cannot become "
            f"{source._dtype} of shape {list(source.shape)}; detach it first"
        )
    rebind(input, source)
    input._base = None
    reset_leaf(input)


class Methods(TensorBase):
    __slots__ = ()

    _reset_leaf = reset_leaf
    requires_grad_ = requires_grad_

    @property
    def requires_grad(self) -> bool:
        """Whether ops on this tensor are recorded."""
        if self._trace is not None and (known := self._trace.requires_grad(self)) is not None:
            return known
        return has_node(self)

    @requires_grad.setter
    def requires_grad(self: Any, value: bool) -> None:
        requires_grad_(self, value)

    @property
    def grad_fn(self) -> Node | None:
        """The node of the op that made this tensor; None for a leaf."""
        if self._trace is not None and not self.requires_grad:
            return None  # which needs no catching up
        node = node_of(self)
        return None if node is None or isinstance(node, Leaf) else node.edge()[0]

    @property
    def output_nr(self) -> int:
        """Which of the results of its `grad_fn` the tensor is."""
        node = node_of(self)
        return 0 if node is None else node.edge()[1]

    def _is_view(self: Any) -> bool:
        return self._base is not None

    def module_load(self: Any, other: Tensor, assign: bool = False) -> Tensor:
        """What loading `other` from a state_dict leaves: this memory, or with `assign` its own."""
        return (other if assign else self.copy_(other)).detach()

    @property
    def is_leaf(self) -> bool:
        """Whether the tensor is not the result of a recorded op."""
        return self.grad_fn is None

    @property
    def grad(self) -> Tensor | None:
        """The gradient that `backward` has accumulated, for a leaf or after `retain_grad`."""
        return self._grad

    @grad.setter
    def grad(self, grad: Tensor | None) -> None:
        if grad is not None:
            shape = layout_of("grad", grad).shape
            if grad._dtype is not self._dtype:
                grad = cast("Tensor", widened_for(self, grad))
            if grad is self or grad._dtype is not self._dtype or shape != self._layout.shape:
                raise RuntimeError(
                    f"grad: cannot assign a {grad._dtype} gradient of shape {list(shape)} to a "
                    f"{self._dtype} tensor of shape {list(self._layout.shape)}; "
                    "assign another tensor of the same dtype and shape, or None"
                )
            if elsewhere:
                check_on_device("grad", "the gradient", grad, self._layout.device)
        set_grad(self, grad)

    @grad.deleter
    def grad(self) -> None:
        set_grad(self, None)

    @property
    def data(self: Any) -> Tensor:
        """A view that the tape does not see at all: writes to it do not move the version."""
        return self.detach() if current.vmaps else _on_own_counter(self, 0)

    @data.setter
    def data(self: Any, source: Tensor) -> None:
        layout_of("data", source)
        if source._dtype is not self._dtype:
            source = widened_for(self, source)
        # To a node that has saved the tensor, another shape or dtype counts as a write.
        reshaped = (source._layout.shape, source._dtype) != (self._layout.shape, self._dtype)
        dual = None if reshaped else self._dual
        if source._storage.root is not self._storage.root:
            _replace_memory("data", self, _on_own_counter(source, self._storage.version))
        elif source._array is not self._array or source._bits != self._bits:
            _replace_memory(
                "data", self, wrap(source._array, source._bits, self._storage, source._layout)
            )
        # Otherwise this is the end of `x.data -= step`, and the tensor keeps its ties to its views.
        self._storage.version += reshaped
        self._dual = dual

    def set_(
        self: Any,
        source: Tensor | None = None,
        storage_offset: int = 0,
        size: Sequence[int] | None = None,
        stride: Sequence[int] | None = None,
    ) -> Tensor:
        """Make the tensor read the memory of `source`, with its bits; without one, make it empty.

        It takes the source's shape and strides too, unless `size` is given.
        """
        source = self.new_zeros(0) if source is None else source
        if hasattr(source, "_viewed_as"):  # a storage
            source = source._viewed_as("set_", self._dtype)
        layout_of("set_", source)
        if size is None:
            source = widened_for(self, source)
        if size is not None:
            steps = stride or dense_strides(as_shape("set_", (size,)), 1)
            source = source.as_strided(size, steps, source.storage_offset() + storage_offset)
        elif storage_offset or stride:
            raise TypeError("set_: storage_offset and stride need a size; pass one")
        if source._dtype is not self._dtype:
            raise RuntimeError(f"set_: got {source._dtype}; pass a {self._dtype} tensor")
        if current.recording and (self.requires_grad or source.requires_grad):
            check_recordable_write("set_", self)
            raise RuntimeError("set_ has no derivative; call it inside no_grad, or use copy_")
        old = self._storage
        _replace_memory("set_", self, source)
        old.version += 1
        self._storage.version = max(self._storage.version, old.version)
        return self

    def detach_(self: Any) -> Tensor:
        """Cut the tensor itself off from the tape."""
        if self.requires_grad or self._base is not None or self._trace is not None:
            before_change(self)
        self._base = self._node = self._dual = None
        return self

    def backward(
        self: Any,
        gradient: Tensor | None = None,
        retain_graph: bool | None = None,
        create_graph: bool = False,
        inputs: backward.Inputs | None = None,
    ) -> None:
        """Add this tensor's gradient to `.grad` of the leaves. See `autograd.backward`."""
        backward.backward(self, gradient, retain_graph, create_graph, inputs=inputs)

    def register_hook(self: Any, hook: Callable[[Tensor], Tensor | None]) -> RemovableHandle:
        """Call `hook(grad)` when the gradient is known. What it returns replaces the gradient."""
        stream = current.pulse.stream
        if stream is not None and stream.has_made(self) and self.requires_grad:
            hooks: dict[int, Any] = {}
            handle = RemovableHandle(hooks, hook)
            is_leaf = any(x is self for x in stream.trace.made_leaves)
            if not is_leaf and stream.carry(attach_hooks, hooks, self) is None:
                return handle
        return RemovableHandle(required_node("register_hook", self).watched().hooks, hook)

    def register_post_accumulate_grad_hook(
        self: Any, hook: Callable[[Tensor], None]
    ) -> RemovableHandle:
        """Call `hook(tensor)` after `.grad` of this leaf has been updated."""
        node = required_node("register_post_accumulate_grad_hook", self)
        if not isinstance(node, Leaf):
            raise RuntimeError(
                f"register_post_accumulate_grad_hook: the tensor came from {node.name()} and is "
                "not a leaf; use register_hook"
            )
        return RemovableHandle(node.watched().after_accumulation, hook)

    def retain_grad(self: Any) -> None:
        """Have `backward` fill `.grad` of this tensor although it is not a leaf."""
        node = required_node("retain_grad", self)
        if not isinstance(node, Leaf):
            node.watched().retainer = weakref.ref(self)

    @property
    def retains_grad(self) -> bool:
        """Whether `retain_grad` has been called on this result."""
        node = node_of(self)
        return bool(node and node.watchers and node.watchers.retainer)
