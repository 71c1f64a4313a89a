"""Where an op goes when a tensor is not on the CPU: to its shape rule on `meta`, or to the GPU."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from itertools import islice
from typing import TYPE_CHECKING, Any

from autobit.core.base import TensorBase, device_of
from autobit.core.device import CPU, CUDA, META, device as Device
from autobit.core.loading import load_module
from autobit.core.storage import no_values_error
from autobit.fallbacks import meta

if TYPE_CHECKING:
    from autobit.dispatch import Op
    from autobit.tensor import Tensor


def is_off_the_cpu(operands: Iterable[Any]) -> bool:
    return device_of(operands) is not CPU


def check_same_device(op: Op, operands: Iterable[Any], device: Device) -> None:
    """A 0-dim tensor on the CPU counts as a number."""
    first_index = op.operands.index("*indices") if op.takes_host_indices else None
    for n, x in enumerate(operands):
        if not isinstance(x, TensorBase) or (found := x._layout.device) is device:
            continue
        if found is not CPU or (x._layout.ndim and (first_index is None or n < first_index)):
            raise RuntimeError(
                f"{op.name}: expected all tensors to be on the same device, but found {device} and "
                f"{found} (a tensor of shape {list(x._layout.shape)}); move one with .to(device)"
            )


def _on_gpu() -> Any:
    return load_module("autobit.programs.on_gpu")


def results(
    op: Op, operands: Sequence[Any], params: Mapping[str, Any], device: Device | None = None
) -> Any:
    check_same_device(op, operands, device := device or _device_for(op, operands))
    return (_on_gpu() if device is CUDA else meta).results(op, operands, params)


def _device_for(op: Op, operands: Sequence[Any]) -> Device:
    """That of the tensor which is indexed: indices on the GPU do not take it there."""
    device = device_of(operands)
    if device is CUDA and op.takes_host_indices:
        return device_of(islice(operands, op.operands.index("*indices")))
    return device


def write(op: Op, target: Tensor, operands: Sequence[Any], params: Mapping[str, Any]) -> None:
    """On `meta` there are no values to put anywhere."""
    if (device := target._layout.device) is CPU and device_of(operands) is META:
        raise no_values_error(f"{op.name} into a tensor on the CPU", META)
    check_same_device(op, operands, device)
    if device is CUDA:
        _on_gpu().write(op, target, operands, params)
