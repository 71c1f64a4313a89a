"""The arguments that convolution and pooling share, and the memory format of their results."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from autobit.core.base import layout_of
from autobit.core.device import channels_last, channels_last_3d, contiguous_format, memory_format
from autobit.core.layout import Shape
from autobit.core.shapes import as_int
from autobit.targets.numpy.sliding import Window

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Sizes: TypeAlias = int | Sequence[int]

# Below this, a window's coordinates cannot overflow.
_LIMIT = 2**31


def per_dim(op: str, name: str, given: Any, rank: int, least: int = 1) -> Shape:
    """An integer for each spatial dimension, from one for all or one for each."""
    listed = given if isinstance(given, (tuple, list)) else (given,)
    sizes = tuple([as_int(op, name, size) for size in listed])
    if len(sizes) not in (1, rank) or not all(least <= n < _LIMIT for n in sizes):
        raise RuntimeError(
            f"{op}: {name} is {given}; pass one integer, or one for each of {rank} spatial "
            f"dimensions, from {least} up to 2**31"
        )
    return sizes * (rank // len(sizes))


def as_batch(op: str, input: Tensor, rank: int) -> Tensor:
    """`input` as (sample, channel, *spatial). It may come without the first."""
    layout = layout_of(op, input)
    if layout.ndim not in (rank + 1, rank + 2) or 0 in layout.shape[-rank:]:
        raise RuntimeError(
            f"{op}: expected {rank + 1}D (unbatched) or {rank + 2}D (batched) input, got shape "
            f"{list(layout.shape)}; pass channels followed by {rank} non-empty spatial dimensions"
        )
    return input if layout.ndim == rank + 2 else input.unsqueeze(0)


def slide(
    op: str,
    input: Shape,
    kernel: Shape,
    stride: Shape,
    padding: Shape,
    dilation: Shape,
    ceil_mode: bool = False,
) -> Window:
    """The window that takes as many steps as fit into the input, padded on both sides.

    With `ceil_mode` the last step may overhang, provided that it starts before the far padding.
    """
    output = []
    for size, taps, step, pad, gap in zip(input, kernel, stride, padding, dilation):
        room = size + 2 * pad - gap * (taps - 1) - 1
        steps = min(-(-room // step), (size + pad - 1) // step) if ceil_mode else room // step
        output.append(steps + 1)
    if any(n < 1 for n in output):  # `min` would tie a program to the order of the sizes
        raise RuntimeError(
            f"{op}: kernel size {list(kernel)} with dilation {list(dilation)} can't be greater "
            f"than input size {list(input)} with padding {list(padding)}; pad more, or use a "
            "smaller kernel"
        )
    return Window(input, kernel, stride, padding, dilation, tuple(output))


def format_of(*tensors: Tensor) -> memory_format:
    """Channels last if any of these batches has its channels innermost, with or without gaps."""
    for tensor in tensors:
        layout = tensor._layout
        if layout.ndim in (4, 5) and _has_channels_last(layout.shape, layout.strides):
            return channels_last if layout.ndim == 4 else channels_last_3d
    return contiguous_format


def _has_channels_last(shape: Shape, strides: Shape) -> bool:
    reach = 1
    for dim in (1, *range(len(shape) - 1, 1, -1), 0):
        if shape[dim] > 1:
            if strides[dim] < reach:
                return False
            reach = strides[dim] * shape[dim]
    # With one channel, or one element in each, the two formats are the same.
    return shape[1] > 1 and any(n > 1 for n in shape[2:])


def like_input(result: Tensor, input: Tensor, *others: Tensor) -> Tensor:
    """A batched result, without the batch if `input` had none, and else in the operands' format."""
    if input._layout.ndim < result._layout.ndim:
        return result.squeeze(0).contiguous()
    return result.contiguous(format_of(input, *others))
