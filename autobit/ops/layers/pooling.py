"""Maxima and averages over windows, in one to three dimensions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, TypeAlias

from autobit.core import dtypes
from autobit.core.deferring import deferrable
from autobit.core.device import device as Device
from autobit.core.layout import Shape, check_room
from autobit.core.shapes import as_int
from autobit.core.symbols import sample_of
from autobit.dispatch import Op
from autobit.ops.creation.ranges import arange
from autobit.ops.layers.sliding import Sizes, as_batch, like_input, per_dim, slide
from autobit.ops.products.convolution import CONV
from autobit.ops.reductions.sums import widened
from autobit.ops.shape_rules import indices_of, row_major_of
from autobit.targets.numpy import pooling as kernels
from autobit.targets.numpy.sliding import Window

if TYPE_CHECKING:
    from autobit.tensor import Tensor

OutputSize: TypeAlias = int | Sequence[int | None] | None

# Finding the maxima and reading them are two ops, so that the tape keeps only the indices, and the
# values may be changed in place.
LOCATE_MAXIMA = Op(
    "max_pool_indices",
    kernels.locate_maxima,
    (),
    shape=lambda x, *, window: indices_of(x.shape[:2] + window.output),
    can_fail=False,
    samples_first=True,
    lowering="pooling.locate_maxima",
)
PICK: Op = Op(
    "max_pool",
    kernels.pick,
    [lambda grad, indices, window: SPREAD(grad, indices, window=window), None],
    shape=row_major_of(lambda x, indices, **params: indices.shape),
    can_fail=False,
    samples_first=True,
    lowering="pooling.pick",
)
SPREAD: Op = Op(
    "max_pool_adjoint",
    kernels.spread,
    [lambda grad, indices, window: PICK(grad, indices, window=window, missing=0), None],
    shape=row_major_of(lambda y, indices, *, window: y.shape[:2] + window.input),
    can_fail=False,
    linear="first",
    samples_first=True,
    lowering="pooling.spread",
)


def _window(
    op: str,
    x: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
) -> Window:
    channels, input = x._layout.shape[1], x._layout.shape[2:]
    rank = len(input)
    kernel = per_dim(op, "kernel_size", kernel_size, rank)
    steps = kernel if stride in (None, (), []) else per_dim(op, "stride", stride, rank)
    pads = per_dim(op, "padding", padding, rank, 0)
    if any(2 * pad > taps for pad, taps in zip(pads, kernel)):
        raise RuntimeError(
            f"{op}: got padding {list(pads)} for kernel size {list(kernel)}; pad by at most half "
            "of the kernel size"
        )
    if not channels:
        raise RuntimeError(f"{op}: the input has no channels; only the batch may be empty")
    return slide(op, input, kernel, steps, pads, per_dim(op, "dilation", dilation, rank), ceil_mode)


def ranked(op: str, x: Tensor) -> Tensor:
    """What a maximum is chosen by: the magnitude of a complex number, or a real one itself."""
    if x._dtype is dtypes.bool:
        raise NotImplementedError(f"{op}: got {x._dtype}; convert it with .float()")
    return x.detach().abs() if x._dtype.is_complex else x


@deferrable
def max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    dilation: Sizes,
    ceil_mode: bool,
    return_indices: bool,
) -> Any:
    """Each window's maximum, and if asked its index in the flattened spatial dimensions.

    Complex numbers are compared by magnitude. The first of equal elements wins, and NaN beats all.
    A dilated window that sees only padding gives the lowest value of the dtype, at index -1.
    """
    op = f"max_pool{rank}d"
    x = as_batch(op, input, rank)
    window = _window(op, x, kernel_size, stride, padding, dilation, ceil_mode)
    indices = LOCATE_MAXIMA(ranked(op, x), window=window)
    lowest = -math.inf if x._dtype.is_floating_point else 0
    if x._dtype._category == dtypes.INTEGER:
        lowest = dtypes.iinfo(x._dtype).min
    values = like_input(PICK(x, indices, window=window, missing=lowest), input)
    return (values, like_input(indices, input)) if return_indices else values


def _share_of(terms: int) -> float:
    """A factor for this many terms that keeps their sum from overflowing, and changes no digit."""
    most = 1 << (sample_of(terms) - 1).bit_length()
    # Always true. For a symbol it is the guard, without which a dry run could take another factor.
    return 1 / most if most // 2 < terms <= most else 1.0


def _window_sums(x: Tensor, window: Window, share: float) -> Tensor:
    samples, channels = x._layout.shape[:2]
    planes = x.reshape(samples * channels, 1, *window.input)
    sums = CONV(planes, x.new_full((1, 1, *window.kernel), share), window=window, groups=1)
    return sums.view(samples, channels, *window.output)


def _window_sizes(
    like: Tensor, window: Window, count_include_pad: bool, share: float
) -> Tensor | float:
    """How many elements count in each window. What overhangs the padding never does."""
    if count_include_pad:
        padded = tuple([size + 2 * pad for size, pad in zip(window.input, window.padding)])
        window = window._replace(input=padded, padding=(0,) * len(padded))
    if all(
        not pad and (steps - 1) * stride + taps <= size
        for size, taps, stride, pad, _, steps in zip(*window)
    ):
        return window.taps * share
    return _window_sums(
        like.new_ones(1, 1, *window.input, dtype=like._dtype.to_real()), window, share
    )


@deferrable
def avg_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    stride: Sizes | None,
    padding: Sizes,
    ceil_mode: bool,
    count_include_pad: bool,
    divisor_override: int | None,
) -> Tensor:
    """Each window's mean. For int64 it is rounded toward zero."""
    op = f"avg_pool{rank}d"
    x = widened(as_batch(op, input, rank))
    window = _window(op, x, kernel_size, stride, padding, 1, ceil_mode)
    if not dtypes.is_inexact(x._dtype) and x._dtype is not dtypes.int64:
        raise NotImplementedError(f"{op}: got {x._dtype}; convert it with .float()")
    share = 1 if x._dtype is dtypes.int64 else _share_of(window.taps)
    if divisor_override is None:
        divisor = _window_sizes(x, window, count_include_pad, share)
    elif not (divisor := as_int(op, "divisor_override", divisor_override) * share):
        raise RuntimeError(f"{op}: divisor_override is 0; pass another integer, or None")
    rounding = "trunc" if x._dtype is dtypes.int64 else None
    means = _window_sums(x, window, share).div(divisor, rounding_mode=rounding)
    return like_input(means.to(input._dtype), input)


def _output_shape(op: str, output_size: OutputSize, x: Tensor) -> Shape:
    leading, input = x._layout.shape[:2], x._layout.shape[2:]
    sizes = output_size if isinstance(output_size, (tuple, list)) else [output_size] * len(input)
    if len(sizes) != len(input):
        raise RuntimeError(
            f"{op}: output_size is {output_size}; pass {len(input)} sizes, or an int"
        )
    filled = [have if want is None else want for want, have in zip(sizes, input)]
    output = per_dim(op, "output_size", filled, len(input), 0)
    check_room(op, leading + output, x._layout.itemsize, x._layout.device)
    return output


def _bin_ends(size: int, bins: int, device: Device) -> tuple[Tensor, Tensor]:
    """Where each of `bins` ranges starts and stops, as columns."""
    edges = arange(bins, device=device).view(bins, 1) * size
    return edges // bins, (edges + size + bins - 1) // bins


def _bin_means(x: Tensor, dim: int, bins: int) -> Tensor:
    """Average a dimension over `bins` ranges that cover it evenly, overlapping where they must."""
    size = x._layout.shape[dim]
    if not bins:
        return x.narrow(dim, 0, 0).clone()
    if size % bins == 0:
        return x.unflatten(dim, (bins, size // bins)).mean(dim + 1)
    starts, stops = _bin_ends(size, bins, x.device)
    places = starts + arange(size // bins + 2, device=x.device)
    taken = x.movedim(dim, -1)[..., places.clamp(max=size - 1)]
    share = _share_of(places._layout.shape[1])
    sums = (taken.masked_fill(places >= stops, 0) * share).sum(-1)
    return (sums / ((stops - starts).view(bins).to(x._dtype.to_real()) * share)).movedim(-1, dim)


@deferrable
def adaptive_avg_pool(rank: int, input: Tensor, output_size: OutputSize) -> Tensor:
    """Means over windows that are sized to give `output_size`, in which None keeps a size."""
    op = f"adaptive_avg_pool{rank}d"
    x = widened(as_batch(op, input, rank))
    output = _output_shape(op, output_size, x)
    if not dtypes.is_inexact(x._dtype):
        raise NotImplementedError(f"{op}: got {x._dtype}; convert it with .float()")
    if output == (1,) * rank:
        x = x.mean(tuple(range(2, 2 + rank)), keepdim=True)
    else:
        for dim, bins in enumerate(output, 2):
            x = _bin_means(x, dim, bins)
    return like_input(x.to(input._dtype), input)


def _bin_members(input: Shape, output: Shape, device: Device) -> Tensor:
    """(bin, member): the flat indices in each bin. A short bin repeats some."""
    members = arange(1, device=device).view(1, 1)
    for size, bins in zip(input, output):
        starts, stops = _bin_ends(size, bins, device)
        along = (starts + arange(size // bins + 2, device=device)).minimum(stops - 1)
        members = (members[:, None, :, None] * size + along[:, None]).flatten(2).flatten(0, 1)
    return members


@deferrable
def adaptive_max_pool(
    rank: int, input: Tensor, output_size: OutputSize, return_indices: bool
) -> Any:
    """`max_pool` over windows that are sized to give `output_size`, in which None keeps a size."""
    op = f"adaptive_max_pool{rank}d"
    x = as_batch(op, input, rank)
    leading, sizes = x._layout.shape[:2], x._layout.shape[2:]
    output = _output_shape(op, output_size, x)
    if all(bins and size % bins == 0 for size, bins in zip(sizes, output)):
        kernel = [size // bins for size, bins in zip(sizes, output)]
        return max_pool(rank, input, kernel, None, 0, 1, False, return_indices)
    planes, indices = x.flatten(2), x.new_zeros(*leading, 0, dtype=dtypes.int64)
    if 0 not in output:
        members = _bin_members(sizes, output, x.device)
        winners = ranked(op, planes.detach())[..., members].argmax(-1)
        indices = members[arange(len(members), device=x.device), winners]
    values = like_input(planes.gather(2, indices).view(leading + output), input)
    return (values, like_input(indices.view(leading + output), input)) if return_indices else values
