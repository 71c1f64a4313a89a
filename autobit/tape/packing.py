"""Saved tensors in the care of a user's hooks, which choose the form that they are kept in."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.base import TensorBase, alias, offset_of, window_on
from autobit.core.dtypes import FROM_NUMPY
from autobit.core.modes import call_switched, current
from autobit.core.storage import Storage
from autobit.tape.nodes import Node
from autobit.tape.saved import overwritten_error
from autobit.tape.views import node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_OFF_THE_TAPE = {"grad_enabled": False, "recording": False, "duals": (), "saving": ()}


class Hooks(NamedTuple):
    """An entry of `current.saving`. None there means that tensors are kept as they are."""

    pack: Callable[[Tensor], Any]
    unpack: Callable[[Any], Tensor]


def active_hooks() -> Hooks | None:
    return current.saving[-1] if current.saving else None


class Packed:
    """What `pack` made of a tensor, and the history that the tensor had."""

    def __init__(self, tensor: Tensor, hooks: Hooks) -> None:
        self.hooks, self._node, self._dual = hooks, node_of(tensor), tensor._dual
        storage, self._layout = tensor._storage, tensor._layout
        self._offset = offset_of(tensor)
        # The memory must be free to go: that is what the hooks are for.
        self._root, self._storage_id = weakref.ref(storage.root), id(storage)
        self._version = storage.version
        self._value = call_switched(_OFF_THE_TAPE, hooks.pack, tensor)
        if storage.version != self._version:
            raise RuntimeError(
                "saved_tensors_hooks: the pack hook modified its input inplace, which would "
                "change the forward pass; work on a clone"
            )

    def original(self, storage: Storage) -> Tensor | None:
        """The tensor that was packed, if it lay on this memory."""
        if storage.root is not self._root():
            return None
        tensor = window_on(storage, self._layout, self._offset)
        tensor._node, tensor._dual = self._node, self._dual
        return tensor

    def unpacked(self, owner: Node) -> Tensor:
        found = call_switched(_OFF_THE_TAPE, self.hooks.unpack, self._value)
        if not isinstance(found, TensorBase):
            raise TypeError(
                f"{owner.name()}: the unpack hook returned a {type(found).__name__}; "
                "return a tensor"
            )
        shape, dtype = self._layout.shape, FROM_NUMPY[self._layout.dtype]
        if found._layout.shape != shape or found._dtype._category != dtype._category:
            raise RuntimeError(
                f"{owner.name()}: the unpack hook returned shape {list(found.shape)} in "
                f"{found._dtype} for a saved {dtype} tensor of shape {list(shape)}; return what "
                "the pack hook was given"
            )
        storage = found._storage
        is_original = id(storage) == self._storage_id and storage.root is self._root()
        if is_original and storage.version != self._version:
            raise overwritten_error(owner, found, self._version)
        tensor = alias(found)
        tensor._node, tensor._dual = self._node, self._dual
        return tensor
