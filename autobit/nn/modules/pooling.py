"""Pooling layers."""

from __future__ import annotations

from typing import Any, ClassVar

from autobit.nn.modules.module import Module
from autobit.ops.pooling import OutputSize, adaptive_avg_pool, avg_pool, max_pool
from autobit.ops.sliding import Sizes
from autobit.tensor import Tensor

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
]


class _MaxPoolNd(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        return_indices: bool = False,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.kernel_size, self.padding, self.dilation = kernel_size, padding, dilation
        self.stride = kernel_size if stride is None else stride
        self.return_indices, self.ceil_mode = return_indices, ceil_mode

    def forward(self, input: Tensor) -> Any:
        window = self.kernel_size, self.stride, self.padding, self.dilation, self.ceil_mode
        return max_pool(self._rank, input, *window, self.return_indices)

    def extra_repr(self) -> str:
        return (
            f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}, "
            f"dilation={self.dilation}, ceil_mode={self.ceil_mode}"
        )


class _AvgPoolNd(Module):
    _rank: ClassVar[int]

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        super().__init__()
        self.kernel_size, self.padding, self.ceil_mode = kernel_size, padding, ceil_mode
        self.stride = kernel_size if stride is None else stride
        self.count_include_pad, self.divisor_override = count_include_pad, divisor_override

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode
        return avg_pool(self._rank, input, *window, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _AdaptiveAvgPoolNd(Module):
    _rank: ClassVar[int]

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return adaptive_avg_pool(self._rank, input, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class MaxPool1d(_MaxPoolNd):
    """Takes the maximum of each window on ([N,] C, L)."""

    _rank = 1


class MaxPool2d(_MaxPoolNd):
    """Takes the maximum of each window on ([N,] C, H, W)."""

    _rank = 2


class MaxPool3d(_MaxPoolNd):
    """Takes the maximum of each window on ([N,] C, D, H, W)."""

    _rank = 3


class AvgPool1d(_AvgPoolNd):
    """Takes the mean of each window on ([N,] C, L)."""

    _rank = 1


class AvgPool2d(_AvgPoolNd):
    """Takes the mean of each window on ([N,] C, H, W)."""

    _rank = 2


class AvgPool3d(_AvgPoolNd):
    """Takes the mean of each window on ([N,] C, D, H, W)."""

    _rank = 3


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, L) down to `output_size`."""

    _rank = 1


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, H, W) down to `output_size`."""

    _rank = 2


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, D, H, W) down to `output_size`."""

    _rank = 3
