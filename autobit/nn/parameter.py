"""Tensors that register themselves when they are assigned to a module."""

from __future__ import annotations

import copy
from typing import Any, Self

from autobit.core import dtypes
from autobit.core.base import array_of, rebind
from autobit.ops.factories import FULL
from autobit.tensor import Tensor

__all__ = ["Buffer", "Parameter"]


class _Member(Tensor):
    """A leaf on the memory of another tensor. Ops on it return plain tensors."""

    def __new__(cls, data: Tensor | None = None, requires_grad: bool = True) -> Self:
        if data is None:
            data = FULL(0, shape=(0,), dtype=dtypes.get_default_dtype(), order=None)
        array_of(cls.__name__, data)
        self = object.__new__(cls)
        rebind(self, data)
        self._node = self._base = self._grad = None
        self.requires_grad_(requires_grad)
        return self

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def _attributes(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_idle_watchers"}

    def __reduce_ex__(self, protocol: Any) -> Any:
        parts = type(self), self.detach(), self.requires_grad, self._attributes()
        return _rebuild, parts

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        memo[id(self)] = twin = _rebuild(type(self), self.detach().clone(), self.requires_grad, {})
        vars(twin).update(copy.deepcopy(self._attributes(), memo))
        return twin


def _rebuild(cls: Any, data: Tensor, requires_grad: bool, attributes: dict[str, Any]) -> Any:
    # A subclass may have a constructor of its own, with other arguments.
    member = _Member.__new__(cls, data, requires_grad)
    vars(member).update(attributes)
    return member


class Parameter(_Member):
    """`Parameter(data, requires_grad=True)`: a tensor to be trained, on the memory of `data`."""

    def __repr__(self) -> str:
        return f"Parameter containing:\n{super().__repr__()}"


class Buffer(_Member):
    """A module's state that is not trained. It is in `state_dict` if it is `persistent`."""

    persistent: bool

    def __new__(cls, data: Tensor | None = None, *, persistent: bool = True) -> Self:
        self = super().__new__(cls, data, isinstance(data, Tensor) and data.requires_grad)
        self.persistent = persistent
        return self
