"""Change the dtype, device or memory format of a module's tensors.

Parameters keep their identity, unless they change devices.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar

from autobit.core import dtypes
from autobit.core.device import (
    CPU,
    DeviceLike,
    device as Device,
    memory_format,
    preserve_format,
)
from autobit.core.grad_mode import no_grad
from autobit.nn.modules.tables import enter
from autobit.nn.parameter import Parameter, convert_lazy, is_lazy
from autobit.ops.creation.filled import empty, empty_like
from autobit.tensor import Tensor
from autobit.tensor.subclasses import with_class

if TYPE_CHECKING:
    from autobit.nn.modules.module import Module

M = TypeVar("M", bound="Module")

_DIMENSIONS_OF_FORMAT = {memory_format.channels_last: 4, memory_format.channels_last_3d: 5}


def _moved(parameter: Tensor, values: Tensor) -> Tensor:
    """The parameter's successor on another device."""
    successor: Tensor = with_class(values.detach(), type(parameter))
    vars(successor).update(vars(parameter))
    return successor.requires_grad_(parameter.requires_grad)


def _converted(parameter: Tensor, fn: Callable[[Tensor], Tensor]) -> Tensor:
    if is_lazy(parameter):
        return convert_lazy(parameter, fn)
    grad = None if parameter.grad is None else fn(parameter.grad)
    values = fn(parameter)
    if values.is_meta != parameter.is_meta:
        parameter = values if isinstance(values, Parameter) else _moved(parameter, values)
    elif values is not parameter:
        parameter.data = values
    parameter.grad = grad
    return parameter


def _keeping_ties(fn: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    """A tensor that several modules hold has one successor on another device."""
    successors: dict[Tensor, Tensor] = {}

    def convert(tensor: Tensor) -> Tensor:
        if tensor in successors and successors[tensor].device is not tensor.device:
            return successors[tensor]
        values = fn(tensor)
        if values.device is tensor.device:
            return values
        # Between the CPU and the GPU a parameter stays the same object, as optimizers expect.
        is_parameter = isinstance(tensor, Parameter) and values.is_meta != tensor.is_meta
        return successors.setdefault(tensor, _moved(tensor, values) if is_parameter else values)

    return convert


def convert_tensors(module: M, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> M:
    """Replace the values of each parameter, gradient and buffer by `fn` of them."""
    for child in module.children() if recurse else ():
        child._apply(fn)
    with no_grad():
        done: dict[Tensor, Tensor] = {}
        for name, parameter in list(module._parameters.items()):
            if parameter is not None and parameter not in done:
                done[parameter] = _converted(parameter, fn)
            if parameter is not None and done[parameter] is not parameter:
                enter(module, "_parameters", name, done[parameter])
    for name, buffer in module._buffers.items():
        if buffer is not None:
            enter(
                module,
                "_buffers",
                name,
                convert_lazy(buffer, fn) if is_lazy(buffer) else fn(buffer),
            )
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
    """Move all tensors, and cast the floating-point and complex ones, as `Tensor.to` does.

    Given a real dtype, a complex tensor becomes the complex dtype of that precision.
    """
    # `Tensor.to` reads the arguments; a result that is still bool means that no dtype was named.
    probe = empty(0, dtype=dtypes.bool, device=CPU).to(*args, device=device, dtype=dtype)
    target, moves = (
        probe.dtype,
        any(isinstance(x, (str, Device, Tensor)) or type(x) is int for x in (*args, device)),
    )
    named = target is not dtypes.bool or any(x is dtypes.bool for x in (*args, dtype))
    if named and not dtypes.is_inexact(target):
        raise TypeError(f"Module.to: got {target}; pass a floating-point or complex dtype")

    def convert(tensor: Tensor) -> Tensor:
        if moves:
            tensor = tensor.to(probe.device)
        if named and dtypes.is_inexact(tensor.dtype):
            tensor = tensor.to(_keeping_imaginary_part(tensor, target))
        if tensor.ndim == _DIMENSIONS_OF_FORMAT.get(memory_format, tensor.ndim):
            tensor = tensor.to(memory_format=memory_format)
        return tensor

    return module._apply(_keeping_ties(convert))


def to_empty(module: M, *, device: DeviceLike, recurse: bool = True) -> M:
    """Give each parameter and buffer new memory on `device`, whose values are not specified.

    This is how a module leaves the meta device. Load its weights, or reset them, afterwards.
    """
    return module._apply(_keeping_ties(lambda x: empty_like(x, device=device)), recurse=recurse)


def to_type(module: M, dst_type: dtypes.dtype | str) -> M:
    """Cast every tensor, integers too. Complex ones stay complex, as in `to`."""
    target = empty(0, dtype=dtypes.bool, device=CPU).type(dst_type).dtype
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
    """Move all tensors to the CPU. From the meta device that takes `to_empty`."""
    return module._apply(_keeping_ties(Tensor.cpu))


def share_memory(module: M) -> M:
    """`Tensor.share_memory_` on each parameter and buffer."""
    return module._apply(lambda tensor: tensor.share_memory_())


def cuda(module: M, device: DeviceLike = None) -> M:
    """Move all tensors to the GPU."""
    where = empty(0, device=CPU).cuda(device).device
    return module._apply(_keeping_ties(lambda tensor: tensor.to(where)))
