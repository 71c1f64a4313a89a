"""Pooling over the last one, two or three dimensions. The stride defaults to the kernel size."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.modes import autocasting
from autobit.ops.layers.pooling import (
    OutputSize,
    adaptive_avg_pool,
    adaptive_max_pool,
    avg_pool,
    max_pool,
)
from autobit.ops.layers.sliding import Sizes, per_dim
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.reductions.statistics import safe_divisor
from autobit.tensor import Tensor

__all__ = [
    "adaptive_avg_pool1d",
    "adaptive_avg_pool2d",
    "adaptive_avg_pool3d",
    "adaptive_max_pool1d",
    "adaptive_max_pool1d_with_indices",
    "adaptive_max_pool2d",
    "adaptive_max_pool2d_with_indices",
    "adaptive_max_pool3d",
    "adaptive_max_pool3d_with_indices",
    "avg_pool1d",
    "avg_pool2d",
    "avg_pool3d",
    "lp_pool1d",
    "lp_pool2d",
    "lp_pool3d",
    "max_pool1d",
    "max_pool1d_with_indices",
    "max_pool2d",
    "max_pool2d_with_indices",
    "max_pool3d",
    "max_pool3d_with_indices",
]


def max_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window on ([N,] C, L); with `return_indices`, also where it is."""
    return max_pool(1, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window on ([N,] C, H, W); with `return_indices`, also where it is."""
    return max_pool(2, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    dilation: Sizes = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> Any:
    """The maximum of each window on ([N,] C, D, H, W); with `return_indices`, also where it is."""
    if autocasting and not return_indices:
        (input,) = in_float32(input)
    return max_pool(3, input, kernel_size, stride, padding, dilation, ceil_mode, return_indices)


def avg_pool1d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """The mean of each window on ([N,] C, L), which is padded with zeros."""
    return avg_pool(1, input, kernel_size, stride, padding, ceil_mode, count_include_pad, None)


def avg_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window on ([N,] C, H, W), which is padded with zeros."""
    return avg_pool(
        2, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def avg_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Tensor:
    """The mean of each window on ([N,] C, D, H, W), which is padded with zeros."""
    if autocasting:
        (input,) = in_float32(input)
    return avg_pool(
        3, input, kernel_size, stride, padding, ceil_mode, count_include_pad, divisor_override
    )


def adaptive_avg_pool1d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average ([N,] C, L) down to `output_size`, in which None keeps a size."""
    return adaptive_avg_pool(1, input, output_size)


def adaptive_avg_pool2d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average ([N,] C, H, W) down to `output_size`, in which None keeps a size."""
    return adaptive_avg_pool(2, input, output_size)


def adaptive_avg_pool3d(input: Tensor, output_size: OutputSize) -> Tensor:
    """Average ([N,] C, D, H, W) down to `output_size`, in which None keeps a size."""
    if autocasting:
        (input,) = in_float32(input)
    return adaptive_avg_pool(3, input, output_size)


def adaptive_max_pool1d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Take maxima of ([N,] C, L) down to `output_size`, in which None keeps a size."""
    return adaptive_max_pool(1, input, output_size, return_indices)


def adaptive_max_pool2d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Take maxima of ([N,] C, H, W) down to `output_size`, in which None keeps a size."""
    return adaptive_max_pool(2, input, output_size, return_indices)


def adaptive_max_pool3d(
    input: Tensor, output_size: OutputSize, return_indices: bool = False
) -> Any:
    """Take maxima of ([N,] C, D, H, W) down to `output_size`, in which None keeps a size."""
    if autocasting:
        (input,) = in_float32(input)
    return adaptive_max_pool(3, input, output_size, return_indices)


def with_indices(pool: Callable[..., Any]) -> Callable[..., tuple[Tensor, Tensor]]:
    """The form of a max pooling that returns the indices whatever `return_indices` says."""
    place = pool.__code__.co_varnames.index("return_indices")

    def both(*args: Any, **kwargs: Any) -> tuple[Tensor, Tensor]:
        if len(args) > place:
            return pool(*args[:place], True, *args[place + 1 :], **kwargs)
        return pool(*args, **kwargs | {"return_indices": True})

    both.__name__ = both.__qualname__ = f"{pool.__name__}_with_indices"
    both.__doc__ = f"`{pool.__name__}`, and where each maximum is."
    both.__wrapped__ = pool  # type: ignore[attr-defined]
    return both


max_pool1d_with_indices = with_indices(max_pool1d)
max_pool2d_with_indices = with_indices(max_pool2d)
max_pool3d_with_indices = with_indices(max_pool3d)
adaptive_max_pool1d_with_indices = with_indices(adaptive_max_pool1d)
adaptive_max_pool2d_with_indices = with_indices(adaptive_max_pool2d)
adaptive_max_pool3d_with_indices = with_indices(adaptive_max_pool3d)


def lp_pool(
    rank: int,
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None,
    ceil_mode: bool,
) -> Tensor:
    """`sum(x ** p) ** (1 / p)` over each window; of the magnitudes, for complex numbers."""
    op = f"lp_pool{rank}d"
    layout_of(op, input)
    if not norm_type:
        raise ValueError(f"{op}: norm_type is 0; pass a power that has a root")
    if math.isinf(norm_type):
        sign = 1 if norm_type > 0 else -1
        return sign * max_pool(
            rank, sign * input.abs(), kernel_size, stride, 0, 1, ceil_mode, False
        )
    x = doubled(input).abs() if input._dtype.is_complex else doubled(input)
    means = avg_pool(rank, x**norm_type, kernel_size, stride, 0, ceil_mode, True, None)
    # The root is infinitely steep at 0, so the gradient is cut off there.
    sums = safe_divisor(means) * math.prod(per_dim(op, "kernel_size", kernel_size, rank))
    roots = (sums ** (1 / norm_type)).masked_fill(means == 0, 0 if norm_type > 0 else math.inf)
    return rounded_to(roots, input._dtype)


def lp_pool1d(
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window on ([N,] C, L)."""
    return lp_pool(1, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool2d(
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window on ([N,] C, H, W)."""
    return lp_pool(2, input, norm_type, kernel_size, stride, ceil_mode)


def lp_pool3d(
    input: Tensor,
    norm_type: float,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    ceil_mode: bool = False,
) -> Tensor:
    """`sum(x ** norm_type) ** (1 / norm_type)` over each window on ([N,] C, D, H, W)."""
    if autocasting:
        (input,) = in_float32(input)
    return lp_pool(3, input, norm_type, kernel_size, stride, ceil_mode)
