"""What optimizers that are written for PyTorch ask before they work on lists of tensors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autobit.core.device import device as Device
from autobit.tensor import Tensor


def _group_tensors_by_device_and_dtype(
    tensorlistlist: Sequence[Sequence[Tensor | None]], with_indices: bool = False
) -> dict[Any, tuple[list[list[Tensor | None]], list[int]]]:
    """The lists, split by the device and dtype of the tensors in the first."""
    positions: dict[Any, list[int]] = {}
    for n, tensor in enumerate(tensorlistlist[0]):
        if tensor is None:
            raise RuntimeError(f"grouping tensors: the first list has None at {n}; pass a tensor")
        positions.setdefault((tensor.device, tensor.dtype), []).append(n)
    return {
        key: ([[xs[n] for n in ns] if xs else [] for xs in tensorlistlist], ns * with_indices)
        for key, ns in positions.items()
    }


def _get_foreach_kernels_supported_devices() -> list[str]:
    return []


def _get_fused_kernels_supported_devices() -> list[str]:
    return ["cpu"]


def _device_has_foreach_support(device: Device) -> bool:
    return device.type == "cpu"


def _has_foreach_support(tensors: Sequence[Tensor | None], device: Device) -> bool:
    return _device_has_foreach_support(device)
