"""Tensors from data: Python numbers and lists, NumPy arrays, buffers and other tensors."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase, wrap
from autobit.core.device import CPU, DeviceLike, as_device, device as Device
from autobit.core.layout import Array, Layout, order_of
from autobit.core.modes import current, is_in_a_mode
from autobit.core.shapes import as_int
from autobit.core.storage import borrowed
from autobit.dispatch import Factory
from autobit.ops.creation.nested import WIDENED, array_from, plain_array
from autobit.ops.creation.options import Creation, Options

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["as_tensor", "asarray", "from_numpy", "frombuffer", "tensor"]


def _constant(*, array: Array) -> Array:
    return array.copy(order="K")


CONSTANT = Factory(
    "constant",
    _constant,
    (),
    shape=lambda *, array: Layout.dense(array.dtype, array.shape, order_of(array)),
)


def obstacle_to_sharing(array: Array) -> str | None:
    """Why a tensor cannot lie on the memory of this array, if it cannot."""
    if not array.dtype.isnative:
        return "a byte order that is not this machine's"
    if dtypes.of_numpy(array.dtype) is None:
        return f"dtype {array.dtype}, which autobit lacks"
    for stride in array.strides:
        if stride < 0 or stride % array.itemsize:
            return f"strides {array.strides}, which are negative or no multiple of the item size"
    return None if array.flags.aligned else "unaligned memory"


def from_numpy(ndarray: Array) -> Tensor:
    """A tensor on the array's own memory, so that each sees writes to the other."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(
            f"from_numpy: expected np.ndarray, got {type(ndarray).__name__}; use autobit.tensor"
        )
    if obstacle := obstacle_to_sharing(ndarray):
        known = dtypes.of_numpy(ndarray.dtype) or not ndarray.dtype.isnative
        raise (ValueError if known else TypeError)(
            f"from_numpy: the array has {obstacle}; copy it with autobit.tensor"
        )
    return wrap(borrowed(np.asarray(ndarray)))


def _copied(
    op: str, data: Any, dtype: dtypes.dtype | None, options: Options, device: Device | None = None
) -> Tensor:
    if options.get("dtype") is not None:
        dtype = dtypes.as_dtype(op, options["dtype"])
    source: Any = data
    if isinstance(data, TensorBase):
        new = Creation(
            op, options, dtype or data._dtype, device or current.devices[-1] or data._layout.device
        )
        return new.finish(source.detach().to(new.device, new.dtype, copy=True))
    if (named := options.get("device")) is not None:
        device = as_device(op, named)
    array = array_from(op, data, dtype, device or current.devices[-1] or CPU)
    new = Creation(op, options, dtypes.FROM_NUMPY[array.dtype], device)
    return new.finish(CONSTANT(array=array, device=new.device))


def tensor(
    data: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: DeviceLike = None,
    requires_grad: bool = False,
    pin_memory: bool = False,
) -> Tensor:
    """A copy of `data`, with no history.

    Python floats get the default dtype and integers int64. Arrays and tensors keep their own.
    """
    is_usual = device is None and requires_grad is pin_memory is False and not current.devices[-1]
    if is_usual and not is_in_a_mode() and (array := plain_array(data, dtype)) is not None:
        return wrap(array)
    options = Options(
        dtype=dtype, device=device, requires_grad=requires_grad, pin_memory=pin_memory
    )
    return _copied("tensor", data, None, options)


def new_tensor(input: Tensor, data: Any, **options: Unpack[Options]) -> Tensor:
    """`tensor`, by default of this tensor's dtype and on its device."""
    return _copied("new_tensor", data, input._dtype, options, input._layout.device)


def _shared(data: Any, dtype: dtypes.dtype | None) -> Tensor | None:
    """A tensor on the memory of `data`, where there can be one."""
    if isinstance(data, np.ndarray):
        if dtype is None and data.dtype in WIDENED:
            return None
        return None if obstacle_to_sharing(data) else wrap(borrowed(np.asarray(data)))
    return data if isinstance(data, TensorBase) else None  # type: ignore[return-value]


def as_tensor(data: Any, dtype: dtypes.dtype | None = None, device: DeviceLike = None) -> Tensor:
    """`data` as a tensor. Memory and history are shared with it where they can be."""
    where = current.devices[-1] if device is None else as_device("as_tensor", device)
    shared = _shared(data, dtype)
    if shared is None:
        return _copied("as_tensor", data, None, {"dtype": dtype}, where)
    if where is not None and where is not shared._layout.device:
        shared = shared.to(where)
    return shared if dtype is None else shared.to(dtypes.as_dtype("as_tensor", dtype))


def on_host(data: Any, dtype: dtypes.dtype | None = None) -> Tensor:
    """`as_tensor` for an op's argument that is no tensor, whatever the default device is."""
    return as_tensor(data, dtype, CPU)


def frombuffer(
    buffer: Any,
    *,
    dtype: dtypes.dtype,
    count: int = -1,
    offset: int = 0,
    requires_grad: bool = False,
) -> Tensor:
    """A 1-dim tensor on `count` elements of a buffer, from byte `offset` on; by default on all."""
    new = Creation("frombuffer", {"dtype": dtype, "requires_grad": requires_grad})
    count, offset = as_int("frombuffer", "count", count), as_int("frombuffer", "offset", offset)
    try:
        result = from_numpy(np.frombuffer(buffer, new.dtype._numpy, count, offset))
    except (BufferError, OverflowError, TypeError, ValueError) as error:
        raise ValueError(
            f"frombuffer: cannot read {new.dtype} from byte {offset} of this "
            f"{type(buffer).__name__} ({error}); pass a buffer of whole, aligned elements"
        ) from None
    return new.finish(result)


def asarray(
    obj: Any,
    *,
    dtype: dtypes.dtype | None = None,
    device: DeviceLike = None,
    copy: bool | None = None,
    requires_grad: bool | None = None,
) -> Tensor:
    """`as_tensor`, which also reads the bytes of a buffer. `copy` forces or forbids a copy.

    By default the result requires gradients if `obj` does.
    """
    where = current.devices[-1] if device is None else as_device("asarray", device)
    dtype = None if dtype is None else dtypes.as_dtype("asarray", dtype)
    if isinstance(obj, (bytes, bytearray, memoryview)):
        obj = frombuffer(obj, dtype=dtype or dtypes.get_default_dtype())
    shared = _shared(obj, dtype)
    if copy is False and (
        shared is None or dtype not in (None, shared._dtype) or where not in (None, shared.device)
    ):
        raise ValueError(
            f"asarray: cannot share memory with this {type(obj).__name__} in the dtype and on the "
            "device asked for; leave copy=False out"
        )
    if shared is None:
        result = _copied("asarray", obj, dtype, {}, where)
    else:
        result = shared.to(device=where, dtype=dtype, copy=bool(copy))
    if requires_grad is None or requires_grad == result.requires_grad:
        return result
    return result.detach().requires_grad_(requires_grad)


class Methods:
    _from_array = staticmethod(on_host)
    new_tensor = new_tensor
