"""Pooling layers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from autobit.nn.functional import pooling, unpooling

# So that fractional pooling is found here too, where PyTorch has it.
from autobit.nn.modules import __getattr__ as __getattr__
from autobit.nn.modules.configured import Configured
from autobit.nn.modules.module import Module
from autobit.nn.modules.utils import _ntuple, _single
from autobit.ops.layers.pooling import OutputSize, avg_pool
from autobit.ops.layers.sliding import Sizes
from autobit.tensor import Tensor

__all__ = [
    "AdaptiveAvgPool1d",
    "AdaptiveAvgPool2d",
    "AdaptiveAvgPool3d",
    "AdaptiveMaxPool1d",
    "AdaptiveMaxPool2d",
    "AdaptiveMaxPool3d",
    "AvgPool1d",
    "AvgPool2d",
    "AvgPool3d",
    "LPPool1d",
    "LPPool2d",
    "LPPool3d",
    "MaxPool1d",
    "MaxPool2d",
    "MaxPool3d",
    "MaxUnpool1d",
    "MaxUnpool2d",
    "MaxUnpool3d",
]


class _MaxPoolNd(Module):
    __constants__: ClassVar[list[str]] = [
        "kernel_size",
        "stride",
        "padding",
        "dilation",
        "return_indices",
        "ceil_mode",
    ]
    _public_function: Callable[..., Any]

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
        return self._public_function(input, *window, self.return_indices)

    def extra_repr(self) -> str:
        return (
            f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}, "
            f"dilation={self.dilation}, ceil_mode={self.ceil_mode}"
        )


class _AvgPoolNd(Module):
    _public_function: Callable[..., Any]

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
        return self._public_function(input, *window, self.count_include_pad, self.divisor_override)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"


class _AdaptiveAvgPoolNd(Module):
    _public_function: Callable[..., Any]

    def __init__(self, output_size: OutputSize) -> None:
        super().__init__()
        self.output_size = output_size

    def forward(self, input: Tensor) -> Tensor:
        return self._public_function(input, self.output_size)

    def extra_repr(self) -> str:
        return f"output_size={self.output_size}"


class _AdaptiveMaxPoolNd(Configured):
    _public_function: Callable[..., Any]
    _settings = ("output_size",)

    def __init__(self, output_size: OutputSize, return_indices: bool = False) -> None:
        super().__init__()
        self.output_size, self.return_indices = output_size, return_indices

    def forward(self, input: Tensor) -> Any:
        return self._public_function(input, self.output_size, self.return_indices)


class _LPPoolNd(Configured):
    _public_function: Callable[..., Any]
    _settings = ("norm_type", "kernel_size", "stride", "ceil_mode")

    def __init__(
        self,
        norm_type: float,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        ceil_mode: bool = False,
    ) -> None:
        super().__init__()
        self.norm_type, self.kernel_size, self.stride = norm_type, kernel_size, stride
        self.ceil_mode = ceil_mode

    def forward(self, input: Tensor) -> Tensor:
        return self._public_function(
            input, self.norm_type, self.kernel_size, self.stride, self.ceil_mode
        )


class _MaxUnpoolNd(Configured):
    _rank: ClassVar[int]
    _public_function: Callable[..., Any]
    _settings = ("kernel_size", "stride", "padding")

    def __init__(self, kernel_size: Sizes, stride: Sizes | None = None, padding: Sizes = 0) -> None:
        super().__init__()
        sizes = kernel_size, kernel_size if stride is None else stride, padding
        self.kernel_size, self.stride, self.padding = map(_ntuple(self._rank), sizes)

    def forward(
        self, input: Tensor, indices: Tensor, output_size: Sequence[int] | None = None
    ) -> Tensor:
        window = self.kernel_size, self.stride, self.padding
        return self._public_function(input, indices, *window, output_size)


class MaxPool1d(_MaxPoolNd):
    """Takes the maximum of each window on ([N,] C, L)."""

    _public_function = staticmethod(pooling.max_pool1d)


class MaxPool2d(_MaxPoolNd):
    """Takes the maximum of each window on ([N,] C, H, W)."""

    _public_function = staticmethod(pooling.max_pool2d)


class MaxPool3d(_MaxPoolNd):
    """Takes the maximum of each window on ([N,] C, D, H, W)."""

    _public_function = staticmethod(pooling.max_pool3d)


class AvgPool1d(_AvgPoolNd):
    """Takes the mean of each window on ([N,] C, L)."""

    def __init__(
        self,
        kernel_size: Sizes,
        stride: Sizes | None = None,
        padding: Sizes = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> None:
        sizes = _single(kernel_size), None if stride is None else _single(stride), _single(padding)
        super().__init__(*sizes, ceil_mode, count_include_pad, divisor_override)

    def forward(self, input: Tensor) -> Tensor:
        window = self.kernel_size, self.stride, self.padding, self.ceil_mode, self.count_include_pad
        if self.divisor_override is None:
            return pooling.avg_pool1d(input, *window)
        return avg_pool(1, input, *window, self.divisor_override)


class AvgPool2d(_AvgPoolNd):
    """Takes the mean of each window on ([N,] C, H, W)."""

    _public_function = staticmethod(pooling.avg_pool2d)


class AvgPool3d(_AvgPoolNd):
    """Takes the mean of each window on ([N,] C, D, H, W)."""

    _public_function = staticmethod(pooling.avg_pool3d)


class AdaptiveAvgPool1d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, L) down to `output_size`."""

    _public_function = staticmethod(pooling.adaptive_avg_pool1d)


class AdaptiveAvgPool2d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, H, W) down to `output_size`."""

    _public_function = staticmethod(pooling.adaptive_avg_pool2d)


class AdaptiveAvgPool3d(_AdaptiveAvgPoolNd):
    """Averages ([N,] C, D, H, W) down to `output_size`."""

    _public_function = staticmethod(pooling.adaptive_avg_pool3d)


class AdaptiveMaxPool1d(_AdaptiveMaxPoolNd):
    """Takes maxima of ([N,] C, L) down to `output_size`."""

    _public_function = staticmethod(pooling.adaptive_max_pool1d)


class AdaptiveMaxPool2d(_AdaptiveMaxPoolNd):
    """Takes maxima of ([N,] C, H, W) down to `output_size`."""

    _public_function = staticmethod(pooling.adaptive_max_pool2d)


class AdaptiveMaxPool3d(_AdaptiveMaxPoolNd):
    """Takes maxima of ([N,] C, D, H, W) down to `output_size`."""

    _public_function = staticmethod(pooling.adaptive_max_pool3d)


class LPPool1d(_LPPoolNd):
    """Takes `sum(x ** p) ** (1 / p)` over each window on ([N,] C, L)."""

    _public_function = staticmethod(pooling.lp_pool1d)


class LPPool2d(_LPPoolNd):
    """Takes `sum(x ** p) ** (1 / p)` over each window on ([N,] C, H, W)."""

    _public_function = staticmethod(pooling.lp_pool2d)


class LPPool3d(_LPPoolNd):
    """Takes `sum(x ** p) ** (1 / p)` over each window on ([N,] C, D, H, W)."""

    _public_function = staticmethod(pooling.lp_pool3d)


class MaxUnpool1d(_MaxUnpoolNd):
    """Puts pooled maxima ([N,] C, L) back at their indices, among zeros."""

    _rank, _public_function = 1, staticmethod(unpooling.max_unpool1d)


class MaxUnpool2d(_MaxUnpoolNd):
    """Puts pooled maxima ([N,] C, H, W) back at their indices, among zeros."""

    _rank, _public_function = 2, staticmethod(unpooling.max_unpool2d)


class MaxUnpool3d(_MaxUnpoolNd):
    """Puts pooled maxima ([N,] C, D, H, W) back at their indices, among zeros."""

    _rank, _public_function = 3, staticmethod(unpooling.max_unpool3d)
