"""Tensors that register themselves when they are assigned to a module."""

from __future__ import annotations

import copy
from typing import Any, Self

from autobit.core.base import layout_of
from autobit.core.overriding import disabled
from autobit.ops.creation.filled import empty
from autobit.tensor import Tensor
from autobit.tensor.subclasses import with_class

__all__ = ["Buffer", "Parameter"]


def _leaf(cls: type[Tensor], data: Tensor | None, requires_grad: bool) -> Any:
    data = empty(0) if data is None else data
    layout_of(cls.__name__, data)
    return with_class(data.detach(), cls).requires_grad_(requires_grad)


class Parameter(Tensor):
    """A tensor to be trained: a leaf on the memory of `data`. Ops on it return plain tensors."""

    __torch_function__: Any = disabled

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        return _leaf(cls, data, requires_grad)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Unlike a plain tensor's copy, it starts without a gradient."""
        memo[id(self)] = twin = _leaf(type(self), self.detach().clone(), self.requires_grad)
        vars(twin).update(copy.deepcopy(self.__getstate__() or {}, memo))
        return twin

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(Tensor):
    """A module's state that is not trained. It is in `state_dict` if it is `persistent`."""

    __torch_function__: Any = disabled
    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        buffer = _leaf(cls, data, isinstance(data, Tensor) and data.requires_grad)
        buffer.persistent = persistent
        return buffer
