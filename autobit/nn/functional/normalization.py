"""Normalizations. For complex numbers, a square is the squared magnitude."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int
from autobit.dispatch import check_writable
from autobit.nn.functional.pointwise_losses import SQUARED_ERROR
from autobit.ops.copies.padding import pad
from autobit.ops.indexing.primitives import as_result
from autobit.ops.layers.normalization import (
    NORMALIZE,
    STATISTICS,
    batch_norm,
    check_operands,
    check_running,
    layer_norm,
    real_setting,
    track,
    trailing_dims,
)
from autobit.ops.layers.sliding import format_of
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.reductions.sums import widened
from autobit.tensor import Tensor

__all__ = [
    "batch_norm",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "local_response_norm",
    "rms_norm",
]


def _standardize_groups(
    input: Tensor, groups: int, weight: Tensor | None, bias: Tensor | None, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """The result, and the mean and variance of each group of each sample."""
    shape = input._layout.shape
    width = shape[1] // groups
    x = widened(input).contiguous().view(shape[0], groups, width, math.prod(shape[2:]))
    mean, variance, scale = STATISTICS.results(x, dims=(2, 3), eps=eps)
    factor = 1 if weight is None else weight.view(groups, width, 1)
    shift = 0 if bias is None else bias.view(groups, width, 1)
    result = NORMALIZE(x, mean, scale, factor, shift, dims=(2, 3), eps=eps, centred=True)
    return as_result(result.view(shape)).to(input._dtype), mean, variance


def _channels(op: str, input: Tensor, least_ndim: int, error: type[Exception]) -> int:
    shape = layout_of(op, input).shape
    if len(shape) < least_ndim:
        raise error(
            f"{op}: got an input of shape {list(shape)}; pass at least {least_ndim} dimensions, "
            "as (N, C, ...)"
        )
    return shape[1]


@deferrable
def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each group of channels in each sample of (N, C, ...); then scale and shift."""
    op = "group_norm"
    channels, groups = _channels(op, input, 2, RuntimeError), as_int(op, "num_groups", num_groups)
    if groups < 1 or channels % groups:
        raise RuntimeError(
            f"{op}: num_groups is {groups}; the {channels} channels must be divisible by it"
        )
    check_operands(op, input, (channels,), weight=weight, bias=bias)
    result = _standardize_groups(input, groups, weight, bias, real_setting(op, "eps", eps))[0]
    return result.contiguous(format_of(input))


@deferrable
def instance_norm(
    input: Tensor,
    running_mean: Tensor | None = None,
    running_var: Tensor | None = None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    use_input_stats: bool = True,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Tensor:
    """Standardize each channel of each sample of (N, C, ...); then scale and shift it.

    The running statistics move toward the samples' average ones by the fraction `momentum`.
    Without `use_input_stats` they are used instead.
    """
    op = "instance_norm"
    if not use_input_stats:
        return batch_norm(input, running_mean, running_var, weight, bias, False, momentum, eps)
    channels, count = _channels(op, input, 3, ValueError), math.prod(input._layout.shape[2:])
    if count == 1:
        raise ValueError(
            f"{op}: expected more than 1 spatial element when training, got an input of shape "
            f"{list(input.shape)}; pass a larger one"
        )
    running = {"running_mean": running_mean, "running_var": running_var}
    check_operands(op, input, (channels,), **running, weight=weight, bias=bias)
    check_running(op, input, running_mean, running_var)
    momentum, eps = real_setting(op, "momentum", momentum), real_setting(op, "eps", eps)
    result, mean, variance = _standardize_groups(input, channels or 1, weight, bias, eps)
    if running_mean is not None and running_var is not None and input._layout.size:
        check_writable(op, running_var)
        track(running_mean, mean.mean(0), momentum, 1)
        track(running_var, variance.mean(0), momentum, count / (count - 1))
    return result


@deferrable
def rms_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    eps: float | None = None,
) -> Tensor:
    """`input / sqrt(mean(abs(input) ** 2) + eps) * weight`, over the last dimensions.

    `eps` defaults to the machine epsilon of the input's dtype, or of float32 for a 16-bit one.
    """
    op = "rms_norm"
    dims = trailing_dims(op, input, normalized_shape)
    check_operands(op, input, input._layout.shape[dims[0] :], weight=weight)
    x = widened(input)
    eps = dtypes.finfo(x._dtype).eps if eps is None else real_setting(op, "eps", eps)
    zero, _, scale = STATISTICS.results(x, dims=dims, eps=eps, centred=False)
    factor = 1 if weight is None else weight
    return NORMALIZE(x, zero, scale, factor, 0, dims=dims, eps=eps, centred=False).to(input._dtype)


@deferrable
def local_response_norm(
    input: Tensor, size: int, alpha: float = 1e-4, beta: float = 0.75, k: float = 1.0
) -> Tensor:
    """`input / (k + alpha * m) ** beta`, for `m` the mean square of `size` adjacent channels."""
    op = "local_response_norm"
    _channels(op, input, 3, ValueError)
    if as_int(op, "size", size) < 1:
        raise RuntimeError(f"{op}: size is {size}; pass a positive number of channels")
    if not input._layout.size:
        return input
    if autocasting and input._layout.ndim > 3:  # where PyTorch goes through `avg_pool3d`
        (input,) = in_float32(input)
    x = doubled(input)
    squares = SQUARED_ERROR(x, 0) if x._dtype.is_complex else x * x
    margins = (0, 0) * (x._layout.ndim - 2) + (size // 2, (size - 1) // 2)
    rounding = None if dtypes.is_inexact(x._dtype) else "trunc"
    means = pad(squares, margins).unfold(1, size, 1).sum(-1).div(size, rounding_mode=rounding)
    result = x / (means * alpha + k) ** beta
    return result if x is input else result.to(input._dtype)
