"""Convolutions and their transposes."""

from __future__ import annotations

from autobit.core.autocast import in_lower_precision
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Shape
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int
from autobit.ops.indexing.primitives import with_ndim
from autobit.ops.layers.sliding import Sizes, as_batch, like_input, per_dim
from autobit.ops.products.convolution import (
    CONV_INPUT,
    checked_operands,
    conv1d,
    conv2d,
    conv3d,
)
from autobit.ops.reductions.sums import widened
from autobit.targets.numpy.sliding import Window
from autobit.tensor import Tensor

__all__ = ["conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d", "conv_transpose3d"]


def covered_shape(
    steps: Shape, kernel: Shape, stride: Shape, padding: Shape, dilation: Shape
) -> Shape:
    """The smallest input over which a window takes this many steps."""
    return tuple(
        (count - 1) * step + gap * (taps - 1) + 1 - 2 * pad
        for count, taps, step, pad, gap in zip(steps, kernel, stride, padding, dilation)
    )


def _check_filters(op: str, x: Tensor, weight: Tensor, groups: int) -> None:
    shape, channels = layout_of(op, weight).shape, x._layout.shape[1]
    if len(shape) != x._layout.ndim or shape[0] != channels or 0 in shape:
        raise RuntimeError(
            f"{op}: the weight has shape {list(shape)}; pass the input's {channels} channels, "
            f"out_channels / groups and {x._layout.ndim - 2} kernel sizes, none of them 0"
        )
    if groups < 1 or channels % groups:
        raise RuntimeError(
            f"{op}: groups is {groups}; pass a positive divisor of the {channels} input channels"
        )


@deferrable
def convolve_transposed(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    output_padding: Sizes,
    groups: int,
    dilation: Sizes,
) -> Tensor:
    if autocasting:
        input, weight, bias = in_lower_precision(input, weight, bias)
    op = f"conv_transpose{rank}d"
    x, groups = as_batch(op, input, rank), as_int(op, "groups", groups)
    _check_filters(op, x, weight, groups)
    x, weight, bias = checked_operands(op, x, weight, bias, weight._layout.shape[1] * groups)
    steps, gaps = per_dim(op, "stride", stride, rank), per_dim(op, "dilation", dilation, rank)
    extras = per_dim(op, "output_padding", output_padding, rank, 0)
    if any(extra >= max(step, gap) for extra, step, gap in zip(extras, steps, gaps)):
        raise RuntimeError(
            f"{op}: output_padding is {list(extras)}; it must be smaller than either the stride "
            f"{list(steps)} or the dilation {list(gaps)}"
        )
    path = weight._layout.shape[2:], steps, per_dim(op, "padding", padding, rank, 0), gaps
    sizes = x._layout.shape[2:]
    covered = tuple(size + extra for size, extra in zip(covered_shape(sizes, *path), extras))
    if min(covered) < 1:
        raise RuntimeError(f"{op}: the output size {list(covered)} is too small; pad less")
    window = Window(covered, *path, sizes)
    result = CONV_INPUT(widened(x), widened(weight), window=window, groups=groups)
    if bias is not None:
        result = result + with_ndim(bias, rank + 1)
    return like_input(result.to(x._dtype), input, weight)


def conv_transpose1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv1d`, on ([N,] C, L) with filters (C, out / groups, k)."""
    return convolve_transposed(
        1, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv2d`, on ([N,] C, H, W) with filters (C, out / groups, kH, kW)."""
    return convolve_transposed(
        2, input, weight, bias, stride, padding, output_padding, groups, dilation
    )


def conv_transpose3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes = 0,
    output_padding: Sizes = 0,
    groups: int = 1,
    dilation: Sizes = 1,
) -> Tensor:
    """The transpose of `conv3d` on ([N,] C, D, H, W), by filters (C, out / groups, kD, kH, kW)."""
    return convolve_transposed(
        3, input, weight, bias, stride, padding, output_padding, groups, dilation
    )
