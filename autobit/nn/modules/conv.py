"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import ClassVar

from autobit.core import dtypes
from autobit.core.device import DeviceLike
from autobit.core.layout import Shape
from autobit.core.shapes import as_ints
from autobit.nn import init
from autobit.nn.functional.conv import convolve_transposed, covered_shape
from autobit.nn.modules.module import Module
from autobit.nn.parameter import Parameter
from autobit.ops.copies.padding import pad
from autobit.ops.creation.filled import empty
from autobit.ops.layers.sliding import Sizes, per_dim
from autobit.ops.products.convolution import convolve
from autobit.tensor import Tensor

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    _rank: ClassVar[int]
    bias: Parameter | None
    padding: Shape | str
    transposed = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        op, rank = self._get_name(), self._rank
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size = per_dim(op, "kernel_size", kernel_size, rank)
        self.stride = per_dim(op, "stride", stride, rank)
        self.dilation = per_dim(op, "dilation", dilation, rank)
        self.padding = (
            padding if isinstance(padding, str) else per_dim(op, "padding", padding, rank, 0)
        )
        self.padding_mode, self.output_padding = padding_mode, (0,) * rank
        self._check_settings(op)
        rows, columns = (
            (in_channels, out_channels) if self.transposed else (out_channels, in_channels)
        )
        shape = (rows, columns // groups, *self.kernel_size)
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(self.weight.new_empty(out_channels)) if bias else None
        )
        self.reset_parameters()

    def _check_settings(self, op: str) -> None:
        if self.groups < 1 or self.in_channels % self.groups or self.out_channels % self.groups:
            raise ValueError(
                f"{op}: groups is {self.groups}; in_channels ({self.in_channels}) and out_channels "
                f"({self.out_channels}) must be divisible by it, and it must be positive"
            )
        if isinstance(self.padding, str) and self.padding not in ("same", "valid"):
            raise ValueError(
                f"{op}: invalid padding {self.padding!r}; pass 'same', 'valid' or integers"
            )
        if self.padding == "same" and max(self.stride) > 1:
            raise ValueError(
                f"{op}: padding='same' is not supported for strided convolutions, got stride "
                f"{self.stride}; pass the padding as integers"
            )
        if self.padding_mode not in _PADDING_MODES:
            raise ValueError(
                f"{op}: padding_mode is {self.padding_mode!r}; pass one of {_PADDING_MODES}"
            )

    def reset_parameters(self) -> None:
        """Draw the weight and the bias uniformly from within 1 / sqrt(fan in) of zero."""
        fan_in = math.prod(self.weight.shape[1:])
        bound = fan_in**-0.5 if fan_in else 0.0
        init.uniform_(self.weight, -bound, bound)
        if self.bias is not None:
            init.uniform_(self.bias, -bound, bound)

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = pad(input, self._margins(), self.padding_mode), 0
        settings = self.stride, padding, self.dilation, self.groups
        return convolve(self._rank, input, weight, bias, *settings)

    def _margins(self) -> list[int]:
        """The padding before and after each dimension, from the last one back."""
        if self.padding == "same":
            totals = [gap * (taps - 1) for gap, taps in zip(self.dilation, self.kernel_size)]
        else:
            sides = (0,) * self._rank if isinstance(self.padding, str) else self.padding
            totals = [2 * side for side in sides]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    def extra_repr(self) -> str:
        text = f"{self.in_channels}, {self.out_channels}"
        for name, value, default in [
            ("kernel_size", self.kernel_size, None),
            ("stride", self.stride, None),
            ("padding", self.padding, (0,) * self._rank),
            ("dilation", self.dilation, (1,) * self._rank),
            ("output_padding", self.output_padding, (0,) * self._rank),
            ("groups", self.groups, 1),
            ("bias", self.bias is not None, True),
            ("padding_mode", self.padding_mode, "zeros"),
        ]:
            if value != default:
                text += f", {name}={value}"
        return text


class Conv1d(_ConvNd):
    """Slides learned filters over ([N,] C, L)."""

    _rank = 1


class Conv2d(_ConvNd):
    """Slides learned filters over ([N,] C, H, W)."""

    _rank = 2


class Conv3d(_ConvNd):
    """Slides learned filters over ([N,] C, D, H, W)."""

    _rank = 3


class _ConvTransposeNd(_ConvNd):
    padding: Shape
    transposed = True

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        op = type(self).__name__
        if padding_mode != "zeros" or isinstance(padding, str):
            raise ValueError(
                f"{op}: got padding {padding!r} in mode {padding_mode!r}; pass integers and 'zeros'"
            )
        window = kernel_size, stride, padding, dilation
        super().__init__(in_channels, out_channels, *window, groups, bias, "zeros", device, dtype)
        self.output_padding = per_dim(op, "output_padding", output_padding, self._rank, 0)

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` chooses among the sizes that a strided convolution maps to the input's."""
        extra = self.output_padding if output_size is None else self._shortfall(input, output_size)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return convolve_transposed(self._rank, input, self.weight, self.bias, *settings)

    def _shortfall(self, input: Tensor, output_size: Sequence[int]) -> Shape:
        op, rank = self._get_name(), self._rank
        wanted = as_ints(op, (output_size,))
        path = self.kernel_size, self.stride, self.padding, self.dilation
        least = covered_shape(input.shape[-rank:], *path)
        extras = tuple(want - size for want, size in zip(wanted[-rank:], least))
        fits = all(0 <= extra < step for extra, step in zip(extras, self.stride))
        if len(wanted) not in (rank, input.dim()) or not fits:
            raise ValueError(
                f"{op}: output_size is {list(wanted)}; pass sizes from {list(least)} on, and "
                f"less than the stride {list(self.stride)} above that"
            )
        return extras


class ConvTranspose1d(_ConvTransposeNd):
    """Spreads each element of ([N,] C, L) through learned filters, to upsample it."""

    _rank = 1


class ConvTranspose2d(_ConvTransposeNd):
    """Spreads each element of ([N,] C, H, W) through learned filters, to upsample it."""

    _rank = 2


class ConvTranspose3d(_ConvTransposeNd):
    """Spreads each element of ([N,] C, D, H, W) through learned filters, to upsample it."""

    _rank = 3
