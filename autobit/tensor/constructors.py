"""Calling a tensor class: `Tensor(...)`, its subclasses, and `FloatTensor(...)` and its kin."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Self

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.device import CPU, DeviceLike, as_device
from autobit.core.loaded_weights import is_loaded_bfloat16
from autobit.core.shapes import Size
from autobit.ops.creation.filled import empty
from autobit.ops.creation.from_data import as_tensor

# Pickles of release 0.1.0 look for `as_subclass` here.
from autobit.tensor.subclasses import as_subclass, with_class  # noqa: F401

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "BFloat16Tensor",
    "BoolTensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
]


def _construct(op: str, dtype: dtypes.dtype, args: tuple[Any, ...], device: DeviceLike) -> Tensor:
    """A new tensor object from sizes, from a sequence of values, or as a view of a tensor."""
    # As in PyTorch, these older spellings take no notice of the default device.
    where = CPU if device is None else as_device(op, device)
    if all(isinstance(size, (int, np.integer)) for size in args):
        return empty(args or 0, dtype=dtype, device=where)
    if len(args) == 1 and hasattr(args[0], "_viewed_as"):  # a storage
        return args[0]._viewed_as(op, dtype)
    data = args[0]
    if len(args) > 1 or not isinstance(data, (TensorBase, list, tuple, range, np.ndarray)):
        raise TypeError(
            f"{op}: got {', '.join(type(x).__name__ for x in args)}; pass sizes or one sequence "
            "of values, or use autobit.tensor"
        )
    if isinstance(data, Size):
        return empty(data, dtype=dtype, device=where)
    if not isinstance(data, TensorBase):
        return as_tensor(data, dtype, where)
    if dtype is dtypes.float32 and is_loaded_bfloat16(data):
        return as_tensor(data, dtype, where)
    if data._dtype is not dtype:
        raise TypeError(f"{op}: expected {dtype}, got {data._dtype}; convert it with .to(dtype)")
    if device is not None and where is not data._layout.device:
        raise RuntimeError(
            f"{op}: expected a tensor on {where}, got one on {data._layout.device}; "
            "move it with .to(device)"
        )
    return args[0].view(data._layout.shape)


class _OneDtype(type):
    """Makes a class stand for all CPU tensors of its `dtype`, in calls and in `isinstance`."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, device: DeviceLike = None) -> Tensor:
        return _construct(cls.__name__, cls.dtype, args, device)

    def __instancecheck__(cls, instance: object) -> bool:
        return (
            isinstance(instance, TensorBase)
            and instance._dtype is cls.dtype
            and instance._layout.device is CPU
        )


def _class_for(name: str, dtype: dtypes.dtype) -> _OneDtype:
    doc = f"Makes a {dtype} tensor from sizes or values, as `Tensor(...)` does."
    return _OneDtype(name, (), {"dtype": dtype, "__doc__": doc, "__module__": "autobit"})


BoolTensor = _class_for("BoolTensor", dtypes.bool)
ByteTensor = _class_for("ByteTensor", dtypes.uint8)
CharTensor = _class_for("CharTensor", dtypes.int8)
ShortTensor = _class_for("ShortTensor", dtypes.int16)
IntTensor = _class_for("IntTensor", dtypes.int32)
LongTensor = _class_for("LongTensor", dtypes.int64)
BFloat16Tensor = _class_for("BFloat16Tensor", dtypes.bfloat16)
HalfTensor = _class_for("HalfTensor", dtypes.float16)
FloatTensor = _class_for("FloatTensor", dtypes.float32)
DoubleTensor = _class_for("DoubleTensor", dtypes.float64)


def new(input: Tensor, *args: Any, device: DeviceLike = None) -> Tensor:
    """`Tensor(...)`, with this tensor's dtype and device."""
    return _construct("new", input._dtype, args, input.device if device is None else device)


class Methods:
    new = new

    def __new__(cls, *args: Any, device: DeviceLike = None) -> Self:
        """`Tensor(2, 3)` is `empty(2, 3)`, `Tensor([2, 3])` holds floats, `Tensor(t)` views `t`."""
        is_view = args and isinstance(args[0], TensorBase)
        dtype = args[0]._dtype if is_view else dtypes.get_default_dtype()
        return with_class(_construct("Tensor", dtype, args, device), cls)
