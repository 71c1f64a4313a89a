"""Change the dtype or memory format of a module's tensors. Parameters keep their identity."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from autobit.core import dtypes
from autobit.core.device import DeviceLike, check_cpu, memory_format, preserve_format
from autobit.core.grad_mode import no_grad
from autobit.ops.creation.filled import empty
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module

M = TypeVar("M", bound="Module")

_DIMENSIONS_OF_FORMAT = {memory_format.channels_last: 4, memory_format.channels_last_3d: 5}


def convert_tensors(module: M, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> M:
    """Replace the values of each parameter, gradient and buffer by `fn` of them."""
    for child in module.children() if recurse else ():
        child._apply(fn)
    with no_grad():
        for parameter in module.parameters(recurse=False):
            grad = None if parameter.grad is None else fn(parameter.grad)
            if (values := fn(parameter)) is not parameter:
                parameter.data = values
            parameter.grad = grad
    for name, buffer in module._buffers.items():
        if buffer is not None:
            module._register("_buffers", name, fn(buffer))
    return module


def _keeping_imaginary_part(tensor: Tensor, dtype: dtypes.dtype) -> dtypes.dtype:
    return dtype.to_complex() if tensor.is_complex() else dtype


def to(
    module: M,
    *args: Any,
    device: DeviceLike = None,
    dtype: dtypes.dtype | None = None,
    non_blocking: bool = False,
    memory_format: memory_format = preserve_format,
) -> M:
    """Cast the floating-point and complex tensors. Takes the arguments of `Tensor.to`.

    Given a real dtype, a complex tensor becomes the complex dtype of that precision.
    """
    # `Tensor.to` reads the arguments; a result that is still bool means that no dtype was named.
    probe = empty(0, dtype=dtypes.bool)
    target = probe.to(*args, device=device, dtype=dtype).dtype
    named = target is not dtypes.bool or any(x is dtypes.bool for x in (*args, dtype))
    if named and not dtypes.is_inexact(target):
        raise TypeError(f"Module.to: got {target}; pass a floating-point or complex dtype")

    def convert(tensor: Tensor) -> Tensor:
        if named and dtypes.is_inexact(tensor.dtype):
            tensor = tensor.to(_keeping_imaginary_part(tensor, target))
        if tensor.ndim == _DIMENSIONS_OF_FORMAT.get(memory_format, tensor.ndim):
            tensor = tensor.to(memory_format=memory_format)
        return tensor

    return module._apply(convert)


def to_type(module: M, dst_type: dtypes.dtype | str) -> M:
    """Cast every tensor, integers too. Complex ones stay complex, as in `to`."""
    target = empty(0, dtype=dtypes.bool).type(dst_type).dtype
    if not dtypes.is_inexact(target):
        for name, tensor in (*module.named_parameters(), *module.named_buffers()):
            if tensor.is_complex() or tensor.requires_grad:
                raise RuntimeError(
                    f"Module.type: {name} is complex or requires gradients, so it cannot become "
                    f"{target}; pass a floating-point or complex dtype"
                )
    return module._apply(lambda tensor: tensor.to(_keeping_imaginary_part(tensor, target)))


def float_cast(dtype: dtypes.dtype) -> Callable[[M], M]:
    def cast(module: M) -> M:
        return module._apply(lambda x: x.to(dtype) if x.is_floating_point() else x)

    cast.__doc__ = f"Cast the real floating-point tensors to {dtype}. `to` casts complex ones too."
    return cast


def cpu(module: M) -> M:
    """The module itself, since every tensor is on the CPU."""
    return module


def cuda(module: M, device: DeviceLike = None) -> M:
    """Raises: autobit runs on the CPU only."""
    check_cpu("Module.cuda", "cuda")
    return module
