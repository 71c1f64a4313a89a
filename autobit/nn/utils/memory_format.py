"""Change the memory format of a model's convolution weights, and of nothing else."""

from __future__ import annotations

from typing import TypeVar

from autobit.core.device import memory_format as MemoryFormat
from autobit.nn.modules.conv import _ConvNd
from autobit.nn.modules.module import Module

__all__ = ["convert_conv2d_weight_memory_format", "convert_conv3d_weight_memory_format"]

M = TypeVar("M", bound=Module)


def _converted(module: M, ndim: int, memory_format: MemoryFormat) -> M:
    for layer in module.modules():
        if isinstance(layer, _ConvNd) and layer.weight.ndim == ndim:
            layer.weight.data = layer.weight.detach().clone(memory_format=memory_format)
    return module


def convert_conv2d_weight_memory_format(module: M, memory_format: MemoryFormat) -> M:
    """Lay out the weight of each 2D convolution in this format."""
    return _converted(module, 4, memory_format)


def convert_conv3d_weight_memory_format(module: M, memory_format: MemoryFormat) -> M:
    """Lay out the weight of each 3D convolution in this format."""
    return _converted(module, 5, memory_format)
