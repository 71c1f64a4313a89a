"""The partial inverse of max pooling."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.modes import autocasting
from autobit.core.shapes import as_ints
from autobit.dispatch import FusedOp
from autobit.nn.functional.conv import covered_shape
from autobit.ops.indexing.primitives import as_result
from autobit.ops.layers.sliding import Sizes, as_batch, like_input, per_dim
from autobit.tensor import Tensor

__all__ = ["max_unpool1d", "max_unpool2d", "max_unpool3d"]

# Unlike `scatter`, and as in PyTorch, every value that names a place gets that place's gradient.
UNPOOL = FusedOp(
    "max_unpool",
    lambda x, indices, *, size: x.new_zeros(*x.shape[:2], size).scatter(2, indices, x),
    [lambda grad, indices: grad.gather(2, indices), None],
)


def max_unpool(
    rank: int,
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    output_size: Sequence[int] | None,
) -> Tensor:
    if autocasting:
        (input,) = in_float32(input)
    op = f"max_unpool{rank}d"
    x = as_batch(op, input, rank)
    if layout_of(op, indices).shape != input._layout.shape or indices._dtype is not dtypes.int64:
        raise RuntimeError(
            f"{op}: the indices are {indices._dtype} of shape {list(indices.shape)}; pass the "
            f"int64 ones of shape {list(input.shape)} that max pooling returned"
        )
    kernel = per_dim(op, "kernel_size", kernel_size, rank)
    steps = kernel if stride is None else per_dim(op, "stride", stride, rank)
    pads = per_dim(op, "padding", padding, rank, 0)
    output = usual = covered_shape(x._layout.shape[2:], kernel, steps, pads, (1,) * rank)
    if output_size is not None:
        output = as_ints(op, (output_size,))
        output = output[2:] if len(output) == rank + 2 else output
    if len(output) != rank or any(
        want < 0 or abs(want - size) >= step for want, size, step in zip(output, usual, steps)
    ):
        raise ValueError(
            f"{op}: invalid output_size {list(output)}; pass sizes that are not negative and "
            f"differ from {list(usual)} by less than the stride {list(steps)}"
        )
    planes = x.flatten(2)
    result = UNPOOL(planes, indices.reshape(planes.shape), size=math.prod(output))
    return like_input(as_result(result.unflatten(2, output)), input)


def max_unpool1d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima that `max_pool1d` found back at their `indices`, among zeros."""
    return max_unpool(1, input, indices, kernel_size, stride, padding, output_size)


def max_unpool2d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima that `max_pool2d` found back at their `indices`, among zeros."""
    return max_unpool(2, input, indices, kernel_size, stride, padding, output_size)


def max_unpool3d(
    input: Tensor,
    indices: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None = None,
    padding: Sizes = 0,
    output_size: Sequence[int] | None = None,
) -> Tensor:
    """Put the maxima that `max_pool3d` found back at their `indices`, among zeros."""
    return max_unpool(3, input, indices, kernel_size, stride, padding, output_size)
