"""Copies: to another dtype, to another memory order, or just to new memory."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autobit.bits import BitPolicy
from autobit.core import dtypes
from autobit.core.base import TensorBase, layout_of, wrap
from autobit.core.deferring import deferrable_view
from autobit.core.device import (
    CPU,
    CUDA,
    META,
    DeviceLike,
    as_device,
    channels_last,
    channels_last_3d,
    contiguous_format,
    device as Device,
    memory_format,
    order_for,
    preserve_format,
)
from autobit.core.gpu import why_unavailable
from autobit.core.layout import Array, Layout, Shape
from autobit.core.quiet import quiet
from autobit.core.storage import no_values_error
from autobit.dispatch import Op, Operands, Params
from autobit.fallbacks import devices
from autobit.ops.copies.transfer import TRANSFER
from autobit.ops.copies.writes import assign, warn_of_lost_imaginary_part
from autobit.ops.creation.filled import FULL
from autobit.targets.numpy.plans import PLANS, remember
from autobit.targets.numpy.pointwise import Copier

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["clone"]

_TYPE_MODULES = {CPU: "torch", CUDA: "torch.cuda", META: "torch.meta"}
_TYPE_NAMES = {
    dtypes.bool: "BoolTensor",
    dtypes.uint8: "ByteTensor",
    dtypes.uint16: "UInt16Tensor",
    dtypes.uint32: "UInt32Tensor",
    dtypes.uint64: "UInt64Tensor",
    dtypes.int8: "CharTensor",
    dtypes.int16: "ShortTensor",
    dtypes.int32: "IntTensor",
    dtypes.int64: "LongTensor",
    dtypes.float16: "HalfTensor",
    dtypes.bfloat16: "BFloat16Tensor",
    dtypes.float32: "FloatTensor",
    dtypes.float64: "DoubleTensor",
    dtypes.complex64: "ComplexFloatTensor",
    dtypes.complex128: "ComplexDoubleTensor",
}


def _convert(x: Array, *, dtype: dtypes.dtype, order: Shape | None, bits: list[int]) -> Array:
    return Copier(x, bits[0], dtype._numpy, order).fresh(x)


class _Convert(Op):
    def _plan(self, x: Tensor, params: Params) -> Copier:
        dtype, order = params["dtype"], params["order"]
        key = self, x._layout, dtype, order
        return PLANS.get(key) or remember(key, Copier(x._array, x._bits, dtype._numpy, order))

    def execute(self, operands: Operands, params: Params) -> Any:
        (x,) = operands
        if x._layout.device is not CPU:
            return devices.results(self, operands, params)
        plan = self._plan(x, params)
        return wrap(quiet().run(plan.fresh, x._array), 0, None, plan.output)


CONVERT = _Convert(
    "clone",
    _convert,
    [lambda grad: grad],
    bits=BitPolicy.NATIVE,
    shape=lambda x, *, dtype, order: Layout.dense(dtype._numpy, x.shape, order),
    can_fail=False,
    elementwise=True,
    linear="first",
    dim_params=("order",),
    lowering="elementwise.copy_or_fill",
)


def converted(input: Tensor, dtype: dtypes.dtype, order: Shape | None) -> Tensor:
    return CONVERT(input, dtype=dtype, order=order)


def clone(input: Tensor, *, memory_format: memory_format | None = preserve_format) -> Tensor:
    """A copy of the shown values on new memory, with no bits. Gradients flow back through it."""
    order = order_for("clone", layout_of("clone", input), memory_format or preserve_format)
    return CONVERT(input, dtype=input._dtype, order=order)


def is_contiguous(input: Tensor, memory_format: memory_format = contiguous_format) -> bool:
    """Whether the elements lie without gaps, in the order of this format."""
    layout = input._layout
    if memory_format in (contiguous_format, preserve_format):
        return layout.is_contiguous
    if layout.ndim != {channels_last: 4, channels_last_3d: 5}.get(memory_format, layout.ndim):
        return False
    return layout.is_dense_in(order_for("is_contiguous", layout, memory_format))


@deferrable_view
def contiguous(input: Tensor, memory_format: memory_format = contiguous_format) -> Tensor:
    """The tensor itself, bits and all, if it is contiguous; otherwise a contiguous copy."""
    if is_contiguous(input, memory_format):
        return input
    if memory_format is preserve_format:
        raise RuntimeError("contiguous: preserve_format names no order; pass contiguous_format")
    return clone(input, memory_format=memory_format)


def _moved(input: Tensor, device: Device, dtype: dtypes.dtype, order: Shape | None) -> Tensor:
    if (source := input._layout.device) is META:
        raise no_values_error(f"a copy to {'the CPU' if device is CPU else device}", META)
    if device is not META:
        moved = TRANSFER(input, order=order, source=source, to=device)
        return moved if dtype is input._dtype else CONVERT(moved, dtype=dtype, order=order)
    empty = FULL(0, shape=input._layout.shape, dtype=dtype, order=order, device=device)
    return assign("to", empty, input)


def to(
    input: Tensor,
    *args: Any,
    device: DeviceLike = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    copy: bool = False,
    memory_format: memory_format | None = preserve_format,
    tensor: Tensor | None = None,
) -> Tensor:
    """The tensor in another dtype, device or format; itself, bits and all, where nothing changes.

    Call it as `to(dtype)`, `to(device, dtype)` or `to(other_tensor)`.
    """
    flags, memory_format = [], memory_format or preserve_format
    for argument in args if tensor is None else (tensor, *args):
        if isinstance(argument, TensorBase):
            dtype, device = argument._dtype, argument._layout.device
        elif isinstance(argument, (dtypes.dtype, type)):
            dtype = dtypes.as_dtype("to", argument)
        elif isinstance(argument, bool):
            flags.append(argument)
        elif argument is not None:
            device = argument
    target = input._dtype if dtype is None else dtypes.as_dtype("to", dtype)
    if device is not None and (where := as_device("to", device)) is not input._layout.device:
        warn_of_lost_imaginary_part("to", input._dtype, target)
        return _moved(input, where, target, order_for("to", input._layout, memory_format))
    in_format = memory_format is preserve_format or is_contiguous(input, memory_format)
    if target is input._dtype and in_format and not (copy or any(flags[1:])):
        return input
    warn_of_lost_imaginary_part("to", input._dtype, target)
    return CONVERT(input, dtype=target, order=order_for("to", input._layout, memory_format))


def type_as(input: Tensor, other: Tensor) -> Tensor:
    """The tensor in the dtype of `other`, and on its device."""
    layout_of("type_as", other)
    return to(input, other)


def _type(input: Tensor, dtype: Any = None, non_blocking: bool = False) -> Any:
    """The name of the tensor's type; or, given a dtype or such a name, the tensor in that type."""
    if dtype is None:
        return f"{_TYPE_MODULES[input.device]}.{_TYPE_NAMES[input._dtype]}"
    if isinstance(dtype, str):
        named = [
            (d, where)
            for d, name in _TYPE_NAMES.items()
            for where, module in _TYPE_MODULES.items()
            if dtype == f"{module}.{name}"
        ]
        if not named or (named[0][1] is CUDA and why_unavailable()):
            raise ValueError(
                f"type: {dtype!r} is no CPU tensor type, nor one of a GPU in use; pass a dtype"
            )
        return to(input, named[0][0], str(named[0][1]))
    # A class such as `FloatTensor` names the CPU too.
    return to(
        input,
        dtype=getattr(dtype, "dtype", dtype),
        device=CPU if isinstance(dtype, type) and hasattr(dtype, "dtype") else None,
    )


def _cast_method(dtype: dtypes.dtype) -> Callable[..., Tensor]:
    def cast(input: Tensor, memory_format: memory_format = preserve_format) -> Tensor:
        return to(input, dtype=dtype, memory_format=memory_format)

    cast.__doc__ = f"`to({dtype})`."
    return cast


def cpu(input: Tensor, memory_format: memory_format = preserve_format) -> Tensor:
    """The tensor on the CPU. One on the meta device has no values to bring, so that raises."""
    return to(input, device=CPU, memory_format=memory_format)


def cuda(input: Tensor, device: DeviceLike = None, non_blocking: bool = False) -> Tensor:
    """The tensor on the GPU."""
    if (where := as_device("cuda", "cuda" if device is None else device)) is not CUDA:
        raise RuntimeError(f"cuda: {where} is no GPU; use to(device)")
    return to(input, where)


def pin_memory(input: Tensor, device: DeviceLike = None) -> Tensor:
    """The tensor itself: copies to the GPU are made from ordinary memory."""
    return input


def to_dense(input: Tensor) -> Tensor:
    """The tensor itself, since every tensor is dense."""
    return input


class Methods:
    _converted = converted
    clone = clone
    contiguous = contiguous
    cpu = cpu
    cuda = cuda
    is_contiguous = is_contiguous
    pin_memory = pin_memory
    to = to
    to_dense = to_dense
    type = _type
    type_as = type_as

    bool = _cast_method(dtypes.bool)
    byte = _cast_method(dtypes.uint8)
    char = _cast_method(dtypes.int8)
    short = _cast_method(dtypes.int16)
    int = _cast_method(dtypes.int32)
    long = _cast_method(dtypes.int64)
    bfloat16 = _cast_method(dtypes.bfloat16)
    half = _cast_method(dtypes.float16)
    float = _cast_method(dtypes.float32)
    double = _cast_method(dtypes.float64)
    cfloat = _cast_method(dtypes.complex64)
    cdouble = _cast_method(dtypes.complex128)
