"""Sampling an image or a volume at the points of a grid, in which it spans [-1, 1]."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence

from autobit.core.autocast import in_float32, in_lower_precision, under_autocast
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.events import warn
from autobit.core.layout import check_room
from autobit.core.modes import autocasting
from autobit.core.shapes import as_ints
from autobit.ops.copies.joining import stack
from autobit.ops.creation.ranges import arange
from autobit.ops.indexing.primitives import INDEX, as_result, with_ndim
from autobit.ops.pointwise.activations import hardtanh
from autobit.ops.pointwise.double_precision import doubled
from autobit.ops.reductions.sums import widened
from autobit.targets.numpy.resampling import SHARP, far_cubic, near_cubic
from autobit.tensor import Tensor

__all__ = ["affine_grid", "grid_sample"]

_MODES, _PADDING_MODES = ("bilinear", "nearest", "bicubic"), ("zeros", "border", "reflection")


def _aligns(op: str, align_corners: bool | None) -> bool:
    if align_corners is None:
        message = f"{op}: align_corners defaults to False, but once was True; pass it explicitly"
        warn(message)
    return bool(align_corners)


def _padded(positions: Tensor, size: int, padding_mode: str, align_corners: bool) -> Tensor:
    """Positions in elements, moved to the ones whose values they show."""
    if padding_mode == "zeros":
        return positions
    low, span = (0.0, size - 1) if align_corners else (-0.5, size)
    if padding_mode == "reflection" and span:
        phase = (positions - low).abs() % (2 * span)
        positions = phase.where(phase < span, 2 * span - phase) + low
    return hardtanh(positions, 0, size - 1)


def _taps(
    coordinates: Tensor, size: int, mode: str, padding_mode: str, align_corners: bool
) -> tuple[Tensor, Tensor]:
    """Along one axis, the whole positions to read and their weights, each as (tap, *points)."""
    positions = (
        (coordinates + 1) / 2 * (size - 1) if align_corners else ((coordinates + 1) * size - 1) / 2
    )
    if mode != "bicubic":
        positions = _padded(positions, size, padding_mode, align_corners)
    if mode == "nearest":
        nearest = positions.round()[None]
        # A weight of 1 through which the grid gets its gradient of 0.
        return nearest.detach(), nearest - nearest.detach() + 1
    below = positions.detach().floor()
    past = positions - below
    if mode == "bilinear":
        return stack([below, below + 1]), stack([1 - past, past])
    inner = near_cubic(past, SHARP), near_cubic(1 - past, SHARP)
    weights = stack([far_cubic(1 + past, SHARP), *inner, far_cubic(2 - past, SHARP)])
    places = stack([below - 1, below, below + 1, below + 2])
    return _padded(places, size, padding_mode, align_corners), weights


def _check_grid(input: Tensor, grid: Tensor, mode: str, padding_mode: str) -> None:
    op = "grid_sample"
    if mode not in _MODES or padding_mode not in _PADDING_MODES:
        raise ValueError(
            f"{op}: got mode {mode!r} and padding_mode {padding_mode!r}; pass one of {_MODES} and "
            f"one of {_PADDING_MODES}"
        )
    shape, points = layout_of(op, input).shape, layout_of(op, grid).shape
    rank = len(shape) - 2
    if (
        rank not in (2, 3)
        or 0 in shape[2:]
        or points != (shape[0], *points[1 : rank + 1], rank)
        or len(points) != len(shape)
    ):
        raise RuntimeError(
            f"{op}: got an input of shape {list(shape)} and a grid of shape {list(points)}; pass "
            "(N, C, H, W) and (N, h, w, 2), or (N, C, D, H, W) and (N, d, h, w, 3)"
        )
    if mode == "bicubic" and rank == 3:
        raise RuntimeError(f"{op}: mode 'bicubic' takes only 4D input; use 'bilinear'")
    if not grid._dtype.is_floating_point or grid._dtype is not input._dtype.to_real():
        raise RuntimeError(
            f"{op}: the input is {input._dtype} and the grid is {grid._dtype}; pass floating-point "
            "tensors of one precision, with a real grid"
        )


@deferrable
def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool | None = None,
) -> Tensor:
    """The values of (N, C, [D,] H, W) at the points (x, y[, z]) in the last dimension of `grid`.

    -1 and 1 are the outer edges of the input, or with `align_corners` the centres of its outer
    elements. `padding_mode` says what lies beyond: "zeros", the "border" or its "reflection".
    """
    if autocasting:
        input, grid = in_float32(input, grid)
    _check_grid(input, grid, mode, padding_mode)
    aligned, rank = _aligns("grid_sample", align_corners), input._layout.ndim - 2
    indices, weights, insides = [], [], []
    for axis, coordinates in enumerate(reversed(doubled(grid).unbind(-1))):
        size = input._layout.shape[axis + 2]
        places, weight = _taps(coordinates, size, mode, padding_mode, aligned)
        # The taps of each axis get a leading dimension of their own, so that they broadcast.
        shape = (len(places),) + (1,) * (rank - 1 - axis) + coordinates.shape
        inside = (places >= 0) & (places < size)
        indices.append(places.where(inside, 0).long().view(shape))
        weights.append(weight.to(widened(grid)._dtype).view(shape))
        insides.append(inside.view(shape))
    samples = with_ndim(arange(input.shape[0], device=input.device), rank + 1)
    values = INDEX(
        widened(input).movedim(1, -1), samples, *indices, blame="grid_sample", wraps=False
    )
    values = values.where(functools.reduce(operator.and_, insides)[..., None], 0)
    blended = (values * functools.reduce(operator.mul, weights)[..., None]).sum(tuple(range(rank)))
    return as_result(blended.movedim(-1, 1)).to(input._dtype)


def _centres(count: int, align_corners: bool, like: Tensor) -> Tensor:
    doubled = arange(1 - count, count, 2, dtype=like._dtype, device=like.device)
    return doubled / (max(count - 1, 1) if align_corners else count)


@under_autocast(in_lower_precision, only_result=True)
@deferrable
def affine_grid(theta: Tensor, size: Sequence[int], align_corners: bool | None = None) -> Tensor:
    """The grid that samples an output of shape `size` through the matrices (N, 2, 3) or (N, 3, 4).

    A matrix maps the coordinates of the output to those of the input.
    """
    op = "affine_grid"
    shape, sizes = layout_of(op, theta).shape, as_ints(op, (size,))
    rank = len(sizes) - 2
    if rank not in (2, 3):
        raise NotImplementedError(f"{op}: size is {list(sizes)}; pass (N, C, [D,] H, W)")
    if (
        not theta._dtype.is_floating_point
        or shape != (sizes[0], rank, rank + 1)
        or any(n < 1 for n in sizes)
    ):
        raise ValueError(
            f"{op}: got theta of {theta._dtype} and shape {list(shape)} for size {list(sizes)}; "
            f"pass positive sizes, and floating-point matrices [{sizes[0]}, {rank}, {rank + 1}]"
        )
    check_room(op, (sizes[0], *sizes[2:], rank), theta._layout.itemsize, theta.device)
    aligned = _aligns(op, align_corners)
    *columns, grid = doubled(theta).view(len(theta), *(1,) * rank, rank, rank + 1).unbind(-1)
    for axis, (column, count) in enumerate(zip(columns, reversed(sizes))):
        grid = grid + column * with_ndim(_centres(count, aligned, column), axis + 2)
    return grid.to(theta._dtype)
