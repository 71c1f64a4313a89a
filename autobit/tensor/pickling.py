"""A tensor under `pickle`, `copy.copy` and `copy.deepcopy`.

Note [The pickle format]
A pickle calls `autobit._rebuild_tensor(version, *fields)`, and old pickles must open for ever. So
that name never moves, the fields are plain data, and a change to them takes a new version. Those of
version 1 are the dtype's name, the shape, the memory order (None for row-major), the shown values
as little-endian bytes in row-major order, `requires_grad`, and the class. Version 2 is for a
tensor on the meta device, and has None for the values. Version 3 has the fields of 1, for a tensor
on the GPU, and opens on the CPU where there is none. Between live processes, a tensor in shared
memory has itself in the place of its values.
"""

from __future__ import annotations

import copy
import pickle
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.device import CPU, CUDA, META
from autobit.core.gpu import why_unavailable
from autobit.core.layout import allocate
from autobit.dispatch import read
from autobit.ops.creation.filled import FULL
from autobit.ops.creation.from_data import CONSTANT
from autobit.tensor.subclasses import with_class

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["_rebuild_tensor"]

_WITH_VALUES, _ON_META, _ON_GPU = 1, 2, 3


def _rebuild_tensor(version: int, *fields: Any) -> Tensor:
    """Open a pickled tensor. See Note [The pickle format]."""
    if version not in (_WITH_VALUES, _ON_META, _ON_GPU):
        raise pickle.UnpicklingError(
            f"this tensor was pickled in format {version}, but this autobit knows only those "
            f"up to {_ON_GPU}; upgrade autobit"
        )
    name, shape, order, data, requires_grad, cls = fields
    if version == _ON_META:
        blank = FULL(0, shape=shape, dtype=getattr(dtypes, name), order=order, device=META)
        return with_class(blank, cls).requires_grad_(requires_grad)
    if isinstance(data, TensorBase):
        return with_class(data, cls).requires_grad_(requires_grad)  # type: ignore[arg-type]
    array = allocate(shape, getattr(dtypes, name)._numpy, order)
    array[...] = np.frombuffer(data, array.dtype.newbyteorder("<")).reshape(shape)
    device = CUDA if version == _ON_GPU and not why_unavailable() else CPU
    return with_class(CONSTANT(array=array, device=device), cls).requires_grad_(requires_grad)


_rebuild_tensor.__module__ = "autobit"


def _values_of(tensor: Tensor) -> bytes:
    array = read(tensor, "pickling")
    return array.astype(array.dtype.newbyteorder("<"), copy=False).tobytes()


class SharedValues:
    """Is pickled as a tensor's bytes, except by `multiprocessing`, which sends its memory."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (_values_of(self.tensor),)


def set_state(tensor: Any, state: Any) -> None:
    if hasattr(tensor, "__setstate__"):
        tensor.__setstate__(state)
    elif state:
        tensor.__dict__.update(state)


def _like(original: Tensor, fresh: Tensor) -> Any:
    return with_class(fresh, type(original)).requires_grad_(original.requires_grad)


class Methods:
    def __getstate__(self) -> Any:
        """The attributes that the user has set. Hooks stay behind."""
        return {name: x for name, x in self.__dict__.items() if name != "_idle_watchers"} or None

    def __reduce_ex__(self: Any, protocol: Any) -> tuple[Any, ...]:
        layout, version, data = self._layout, _ON_META, None
        if self.is_cpu:
            version, data = _WITH_VALUES, (SharedValues if self.is_shared() else _values_of)(self)
        elif self.is_cuda:
            version, data = _ON_GPU, _values_of(self)
        fields = layout.dtype.name, layout.shape, layout.order, data, self.requires_grad
        return _rebuild_tensor, (version, *fields, type(self)), self.__getstate__()

    def __copy__(self: Any) -> Tensor:
        """A new leaf on the same memory."""
        result = _like(self, self.detach())
        set_state(result, self.__getstate__())
        return result

    def __deepcopy__(self: Any, memo: dict[int, Any]) -> Tensor:
        """A new leaf with a copy of the shown values, of `grad` and of the attributes."""
        if not self.is_leaf:
            raise RuntimeError(
                "deepcopy: only tensors that are graph leaves can be deep-copied, and this one "
                f"came from {self.grad_fn.name()}; use .detach().clone()"
            )
        result = memo[id(self)] = _like(self, self.detach().clone())
        result.grad = copy.deepcopy(self._grad, memo)
        set_state(result, copy.deepcopy(self.__getstate__(), memo))
        return result
