"""Moving blocks of elements between the channels and the spatial dimensions."""

from __future__ import annotations

import math

from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.device import contiguous_format
from autobit.core.layout import Shape
from autobit.core.shapes import as_int
from autobit.ops.copies.padding import pad
from autobit.ops.creation.ranges import arange
from autobit.ops.indexing.primitives import as_result
from autobit.ops.layers.sliding import Sizes, as_batch, format_of, per_dim, slide
from autobit.targets.numpy.sliding import Window
from autobit.tensor import Tensor

__all__ = ["channel_shuffle", "fold", "pixel_shuffle", "pixel_unshuffle", "unfold"]


def _copied(view: Tensor, shape: Shape) -> Tensor:
    """The elements of a view in row-major order, on new memory of this shape."""
    return as_result(view.clone(memory_format=contiguous_format).view(shape))


def _image_shape(op: str, input: Tensor, factor: int) -> Shape:
    shape = layout_of(op, input).shape
    if len(shape) < 3 or as_int(op, "the factor", factor) < 1:
        raise RuntimeError(
            f"{op}: got shape {list(shape)} and factor {factor}; pass (..., C, H, W) and a "
            "positive factor"
        )
    return shape


@deferrable
def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """Spread channels over blocks of r by r: (..., C * r * r, H, W) to (..., C, H * r, W * r)."""
    r = upscale_factor
    *leading, channels, height, width = _image_shape("pixel_shuffle", input, r)
    if channels % (r * r):
        raise RuntimeError(f"pixel_shuffle: got {channels} channels; pass a multiple of {r * r}")
    blocks = input.unflatten(-3, (channels // (r * r), r, r)).movedim((-4, -3), (-3, -1))
    result = _copied(blocks, (*leading, channels // (r * r), height * r, width * r))
    return result.contiguous(format_of(input))


@deferrable
def pixel_unshuffle(input: Tensor, downscale_factor: int) -> Tensor:
    """Undo `pixel_shuffle`: (..., C, H * r, W * r) to (..., C * r * r, H, W)."""
    r = downscale_factor
    *leading, channels, height, width = _image_shape("pixel_unshuffle", input, r)
    if height % r or width % r:
        raise RuntimeError(f"pixel_unshuffle: got {height} by {width}; pass multiples of {r}")
    blocks = input.view(*leading, channels, height // r, r, width // r, r)
    shape = (*leading, channels * r * r, height // r, width // r)
    return _copied(blocks.movedim((-3, -1), (-4, -3)), shape).contiguous(format_of(input))


def channel_shuffle(input: Tensor, groups: int) -> Tensor:
    """Interleave `groups` runs of the channels of (N, C, ...)."""
    op = "channel_shuffle"
    shape = layout_of(op, input).shape
    if len(shape) < 3 or as_int(op, "groups", groups) < 1 or shape[1] % groups:
        raise RuntimeError(
            f"{op}: got shape {list(shape)} and {groups} groups; pass (N, C, ...) and a positive "
            "divisor of C"
        )
    runs = input.unflatten(1, (groups, shape[1] // groups))
    return _copied(runs.transpose(1, 2), shape).contiguous(format_of(input))


def _window(
    op: str, image: Shape, kernel_size: Sizes, dilation: Sizes, padding: Sizes, stride: Sizes
) -> Window:
    kernel, steps = per_dim(op, "kernel_size", kernel_size, 2), per_dim(op, "stride", stride, 2)
    pads, gaps = per_dim(op, "padding", padding, 2, 0), per_dim(op, "dilation", dilation, 2)
    return slide(op, image, kernel, steps, pads, gaps)


def _patches(padded: Tensor, window: Window) -> Tensor:
    """A view (..., kernel row, kernel column, row, column) of what each tap reads."""
    for taps, step, gap in zip(window.kernel, window.stride, window.dilation):
        padded = padded.unfold(-2, gap * (taps - 1) + 1, step)[..., ::gap]
    return padded.movedim((-2, -1), (-4, -3))


@deferrable
def unfold(
    input: Tensor, kernel_size: Sizes, dilation: Sizes = 1, padding: Sizes = 0, stride: Sizes = 1
) -> Tensor:
    """Each window on ([N,] C, H, W) as a column of ([N,] C * kH * kW, windows)."""
    image = as_batch("unfold", input, 2)._layout.shape[2:]
    window = _window("unfold", image, kernel_size, dilation, padding, stride)
    rows, columns = window.padding
    padded = pad(input, (columns, columns, rows, rows)) if rows or columns else input
    *batch, channels = input._layout.shape[:-2]
    return _copied(_patches(padded, window), (*batch, channels * window.taps, window.positions))


@deferrable
def fold(
    input: Tensor,
    output_size: Sizes,
    kernel_size: Sizes,
    dilation: Sizes = 1,
    padding: Sizes = 0,
    stride: Sizes = 1,
) -> Tensor:
    """The transpose of `unfold`: add each column to its window on ([N,] C, *output_size)."""
    x, image = as_batch("fold", input, 1), per_dim("fold", "output_size", output_size, 2)
    window = _window("fold", image, kernel_size, dilation, padding, stride)
    samples, height, count = x._layout.shape
    if height % window.taps or count != window.positions:
        raise RuntimeError(
            f"fold: got shape {list(input.shape)}; pass {window.positions} columns, whose length "
            f"is a multiple of the kernel's {window.taps} elements"
        )
    padded = [size + 2 * margin for size, margin in zip(image, window.padding)]
    numbered = arange(math.prod(padded), device=x.device).view(padded)
    places = _patches(numbered, window).flatten()
    planes = x.reshape(samples, height // window.taps, window.taps * count)
    sums = x.new_zeros(*planes.shape[:2], math.prod(padded)).index_add(2, places, planes)
    rows, columns = window.padding
    cropped = pad(sums.unflatten(2, padded), (-columns, -columns, -rows, -rows))
    return cropped if x is input else as_result(cropped.squeeze(0))
