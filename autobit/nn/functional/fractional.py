"""Max pooling whose windows lie at random, so that a size can shrink by any ratio."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, TypeAlias

from autobit.core.autocast import in_float32
from autobit.core.base import layout_of
from autobit.core.layout import Shape
from autobit.core.modes import autocasting
from autobit.nn.functional.pooling import with_indices
from autobit.ops.copies.joining import cat
from autobit.ops.creation.ranges import arange
from autobit.ops.layers.pooling import ranked
from autobit.ops.layers.sliding import Sizes, as_batch, like_input, per_dim
from autobit.ops.random.from_shapes import rand
from autobit.tensor import Tensor

__all__ = [
    "fractional_max_pool2d",
    "fractional_max_pool2d_with_indices",
    "fractional_max_pool3d",
    "fractional_max_pool3d_with_indices",
]

Ratios: TypeAlias = float | Sequence[float]


def _output_shape(
    op: str, sizes: Shape, kernel: Shape, output_size: Sizes | None, ratio: Ratios | None
) -> Shape:
    if output_size is None:
        if ratio is None:
            raise ValueError(f"{op}: got no size for the result; pass output_size or output_ratio")
        ratios = ratio if isinstance(ratio, Sequence) else (ratio,) * len(sizes)
        if len(ratios) != len(sizes):
            raise ValueError(f"{op}: output_ratio is {ratio}; pass one number, or {len(sizes)}")
        output_size = [int(size * each) for size, each in zip(sizes, ratios)]
    output = per_dim(op, "output_size", output_size, len(sizes))
    if any(count + taps - 1 > size for count, taps, size in zip(output, kernel, sizes)):
        raise RuntimeError(
            f"{op}: {list(output)} windows of size {list(kernel)} do not fit into {list(sizes)}; "
            "ask for a smaller output or kernel"
        )
    return output


def _starts(draws: Tensor, last: int, count: int) -> Tensor:
    """Where each of `count` windows starts, in a new last dimension. The final one is at `last`."""
    draws = draws.unsqueeze(-1)
    step = draws.new_full((), last) / max(count - 1, 1)
    places = arange(count - 1, dtype=draws._dtype, device=draws.device)
    starts = ((places + draws) * step).long() - (draws * step).long()
    return cat([starts.clamp(0, last), starts.new_full(draws.shape, last)], -1)


def _fractional_max_pool(
    rank: int,
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None,
    output_ratio: Ratios | None,
    draws: Tensor | None,
) -> tuple[Tensor, Tensor]:
    if autocasting:
        input, draws = in_float32(input, draws)
    op = f"fractional_max_pool{rank}d"
    x = as_batch(op, input, rank)
    leading, sizes = x._layout.shape[:2], x._layout.shape[2:]
    kernel = per_dim(op, "kernel_size", kernel_size, rank)
    output = _output_shape(op, sizes, kernel, output_size, output_ratio)
    if x._layout.kind in "biu":
        raise NotImplementedError(f"{op}: got {x._dtype}; convert it with .float()")
    if draws is None:
        draws = rand(*leading, rank, dtype=x._dtype.to_real(), device=x.device)
    if layout_of(op, draws).shape[1:] != (leading[1], rank) or len(draws) < leading[0]:
        raise RuntimeError(
            f"{op}: _random_samples has shape {list(draws.shape)}; pass {[*leading, rank]}"
        )
    # PyTorch gives the first draw to the width in two dimensions, and to the depth in three.
    by_dim = draws.detach()[: leading[0]].unbind(-1)[:: -1 if rank == 2 else 1]
    members = arange(1, device=x.device).expand(*leading, 1, 1)  # (..., window, flat index in it)
    for draw, size, taps, count in zip(by_dim, sizes, kernel, output):
        along = _starts(draw, size - taps, count).unsqueeze(-1) + arange(taps, device=x.device)
        members = members[..., None, :, None] * size + along[:, :, None, :, None]
        members = members.flatten(4).flatten(2, 3)
    planes = x.flatten(2)
    seen = ranked(op, planes.detach()).gather(2, members.flatten(2)).reshape(members.shape)
    indices = members.gather(3, seen.argmax(3, True)).squeeze(3)
    values = planes.gather(2, indices).view(leading + output)
    return like_input(values, input), like_input(indices.view(leading + output), input)


def fractional_max_pool2d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Ratios | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """Maxima of windows on ([N,] C, H, W), placed at random so that they give `output_size`.

    `output_ratio` gives that size as a share of the input's. `_random_samples`, of (N, C, 2) in
    [0, 1), stands for the draws.
    """
    found = _fractional_max_pool(2, input, kernel_size, output_size, output_ratio, _random_samples)
    return found if return_indices else found[0]


def fractional_max_pool3d(
    input: Tensor,
    kernel_size: Sizes,
    output_size: Sizes | None = None,
    output_ratio: Ratios | None = None,
    return_indices: bool = False,
    _random_samples: Tensor | None = None,
) -> Any:
    """`fractional_max_pool2d` on ([N,] C, D, H, W)."""
    found = _fractional_max_pool(3, input, kernel_size, output_size, output_ratio, _random_samples)
    return found if return_indices else found[0]


fractional_max_pool2d_with_indices = with_indices(fractional_max_pool2d)
fractional_max_pool3d_with_indices = with_indices(fractional_max_pool3d)
