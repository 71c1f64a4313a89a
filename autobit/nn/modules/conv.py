"""Convolution layers."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import ClassVar

from autobit.core import dtypes
from autobit.core.device import DeviceLike
from autobit.core.layout import Shape
from autobit.core.shapes import as_ints
from autobit.nn import init
from autobit.nn.functional import conv

# So that the lazy layers are found here too, where PyTorch has them.
from autobit.nn.modules import __getattr__ as __getattr__
from autobit.nn.modules.module import Module
from autobit.nn.parameter import Parameter
from autobit.ops.copies.padding import pad
from autobit.ops.creation.filled import empty
from autobit.ops.layers.sliding import Sizes, per_dim
from autobit.tensor import Tensor

__all__ = ["Conv1d", "Conv2d", "Conv3d", "ConvTranspose1d", "ConvTranspose2d", "ConvTranspose3d"]

_PADDING_MODES = ("zeros", "reflect", "replicate", "circular")


class _ConvNd(Module):
    """The settings and the weights of a convolution. Its sizes are tuples already."""

    __constants__: ClassVar[list[str]] = [
        "stride",
        "padding",
        "dilation",
        "groups",
        "padding_mode",
        "output_padding",
        "in_channels",
        "out_channels",
        "kernel_size",
    ]
    bias: Parameter | None
    transposed = False
    _margins: list[int] | None = None
    _public_function: Callable[..., Tensor]  # which `__torch_function__` is told of

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: Shape,
        stride: Shape,
        padding: Shape | str,
        dilation: Shape,
        transposed: bool,
        output_padding: Shape,
        groups: int,
        bias: bool,
        padding_mode: str,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels, self.groups = in_channels, out_channels, groups
        self.kernel_size, self.stride, self.dilation = kernel_size, stride, dilation
        self.padding, self.padding_mode = padding, padding_mode
        self.transposed, self.output_padding = transposed, output_padding
        self._check_settings(self._get_name())
        shape = self._weight_shape(in_channels, out_channels)
        self.weight = Parameter(empty(shape, device=device, dtype=dtype))
        self.register_parameter(
            "bias", Parameter(self.weight.new_empty(out_channels)) if bias else None
        )
        self.reset_parameters()

    def _weight_shape(self, inputs: int, outputs: int) -> Shape:
        rows, columns = (inputs, outputs) if self.transposed else (outputs, inputs)
        return (rows, columns // self.groups, *self.kernel_size)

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

    @property
    def _reversed_padding_repeated_twice(self) -> list[int]:
        """The padding before and after each dimension, from the last one back."""
        if self._margins is not None:
            return self._margins
        if self.padding == "same":
            totals = [gap * (taps - 1) for gap, taps in zip(self.dilation, self.kernel_size)]
        else:
            sides = (0,) * len(self.kernel_size) if isinstance(self.padding, str) else self.padding
            totals = [2 * side for side in sides]
        return [side for total in reversed(totals) for side in (total // 2, total - total // 2)]

    @_reversed_padding_repeated_twice.setter
    def _reversed_padding_repeated_twice(self, margins: list[int]) -> None:
        self._margins = margins

    def extra_repr(self) -> str:
        text, rank = f"{self.in_channels}, {self.out_channels}", len(self.kernel_size)
        for name, value, default in [
            ("kernel_size", self.kernel_size, None),
            ("stride", self.stride, None),
            ("padding", self.padding, (0,) * rank),
            ("dilation", self.dilation, (1,) * rank),
            ("output_padding", self.output_padding, (0,) * rank),
            ("groups", self.groups, 1),
            ("bias", self.bias is not None, True),
            ("padding_mode", self.padding_mode, "zeros"),
        ]:
            if value != default:
                text += f", {name}={value}"
        return text


def _window(
    op: str, rank: int, kernel_size: Sizes, stride: Sizes, padding: Sizes | str, dilation: Sizes
) -> tuple[Shape, Shape, Shape | str, Shape]:
    return (
        per_dim(op, "kernel_size", kernel_size, rank),
        per_dim(op, "stride", stride, rank),
        padding if isinstance(padding, str) else per_dim(op, "padding", padding, rank, 0),
        per_dim(op, "dilation", dilation, rank),
    )


class _Conv(_ConvNd):
    _spatial_dims: ClassVar[int]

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
        window = _window(
            type(self).__name__, self._spatial_dims, kernel_size, stride, padding, dilation
        )
        extra = (0,) * self._spatial_dims
        super().__init__(
            in_channels,
            out_channels,
            *window,
            False,
            extra,
            groups,
            bias,
            padding_mode,
            device,
            dtype,
        )

    def forward(self, input: Tensor) -> Tensor:
        return self._conv_forward(input, self.weight, self.bias)

    def _conv_forward(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        padding: Sizes | str = self.padding
        if self.padding_mode != "zeros":
            input, padding = pad(input, self._reversed_padding_repeated_twice, self.padding_mode), 0
        settings = self.stride, padding, self.dilation, self.groups
        return self._public_function(input, weight, bias, *settings)


class Conv1d(_Conv):
    """Slides learned filters over ([N,] C, L)."""

    _spatial_dims, _public_function = 1, staticmethod(conv.conv1d)


class Conv2d(_Conv):
    """Slides learned filters over ([N,] C, H, W)."""

    _spatial_dims, _public_function = 2, staticmethod(conv.conv2d)


class Conv3d(_Conv):
    """Slides learned filters over ([N,] C, D, H, W)."""

    _spatial_dims, _public_function = 3, staticmethod(conv.conv3d)


class _ConvTransposeNd(_ConvNd):
    padding: Shape
    transposed = True

    def _output_padding(
        self,
        input: Tensor,
        output_size: Sequence[int] | None,
        stride: Shape,
        padding: Shape,
        kernel_size: Shape,
        num_spatial_dims: int,
        dilation: Shape | None = None,
    ) -> Shape:
        """What the output must grow by to have `output_size`."""
        if output_size is None:
            return self.output_padding
        op, rank = self._get_name(), num_spatial_dims
        wanted = as_ints(op, (output_size,))
        least = conv.covered_shape(
            input.shape[-rank:], kernel_size, stride, padding, dilation or (1,) * rank
        )
        extras = tuple(want - size for want, size in zip(wanted[-rank:], least))
        fits = all(0 <= extra < step for extra, step in zip(extras, stride))
        if len(wanted) not in (rank, input.dim()) or not fits:
            raise ValueError(
                f"{op}: output_size is {list(wanted)}; pass sizes from {list(least)} on, and "
                f"less than the stride {list(stride)} above that"
            )
        return extras


class _ConvTranspose(_ConvTransposeNd):
    _spatial_dims: ClassVar[int]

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
        window = _window(op, self._spatial_dims, kernel_size, stride, padding, dilation)
        extra = per_dim(op, "output_padding", output_padding, self._spatial_dims, 0)
        super().__init__(
            in_channels, out_channels, *window, True, extra, groups, bias, "zeros", device, dtype
        )

    def forward(self, input: Tensor, output_size: Sequence[int] | None = None) -> Tensor:
        """`output_size` chooses among the sizes that a strided convolution maps to the input's."""
        path = self.stride, self.padding, self.kernel_size, self._spatial_dims, self.dilation
        extra = self._output_padding(input, output_size, *path)
        settings = self.stride, self.padding, extra, self.groups, self.dilation
        return self._public_function(input, self.weight, self.bias, *settings)


class ConvTranspose1d(_ConvTranspose):
    """Spreads each element of ([N,] C, L) through learned filters, to upsample it."""

    _spatial_dims, _public_function = 1, staticmethod(conv.conv_transpose1d)


class ConvTranspose2d(_ConvTranspose):
    """Spreads each element of ([N,] C, H, W) through learned filters, to upsample it."""

    _spatial_dims, _public_function = 2, staticmethod(conv.conv_transpose2d)


class ConvTranspose3d(_ConvTranspose):
    """Spreads each element of ([N,] C, D, H, W) through learned filters, to upsample it."""

    _spatial_dims, _public_function = 3, staticmethod(conv.conv_transpose3d)
