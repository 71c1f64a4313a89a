"""Differences, slopes and integrals of sampled functions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.promotion import common_dtype
from autobit.core.shapes import Dims, as_int, wrap_dim, wrap_dims
from autobit.ops.copies.joining import cat
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.creation.options import as_number
from autobit.ops.indexing.primitives import with_ndim
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.reductions.numpy_keywords import numpy_keywords

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["cumulative_trapezoid", "diff", "gradient", "trapezoid", "trapz"]


def _part(x: Tensor, dim: int, start: int | None, stop: int | None) -> Tensor:
    return x[(slice(None),) * dim + (slice(start, stop),)]


def _neighbours(x: Tensor, dim: int) -> tuple[Tensor, Tensor]:
    """All but the last element along `dim`, and all but the first."""
    return _part(x, dim, None, -1), _part(x, dim, 1, None)


def _sampled_dim(op: str, input: Tensor, dim: int) -> int:
    if not layout_of(op, input).ndim:
        raise RuntimeError(f"{op}: got a 0-dim tensor; pass one that is at least one-dimensional")
    return wrap_dim(op, dim, input.ndim)


@numpy_keywords
@deferrable
def diff(
    input: Tensor,
    n: int = 1,
    dim: int = -1,
    prepend: Tensor | None = None,
    append: Tensor | None = None,
    *,
    out: Out = None,
) -> Tensor:
    """Each element minus the one before it along `dim`, `n` times over. Bools differ by xor.

    `prepend` and `append` are joined on first, unless `n` is 0.
    """
    dim, n = _sampled_dim("diff", input, dim), as_int("diff", "n", n)
    if n < 0:
        raise RuntimeError(f"diff: n is {n}; pass an order that is not negative")
    if not n:
        return deliver("diff", input.clone(), out)
    parts = [part for part in (prepend, input, append) if part is not None]
    result = cat(parts, dim) if len(parts) > 1 else input
    dtype = result._dtype
    if n > 1:
        result = doubled(result)
    for _ in range(min(n, result.shape[dim] + 1)):
        before, after = _neighbours(result, dim)
        result = after ^ before if result._dtype is dtypes.bool else after - before
    return deliver("diff", result.to(dtype), out)


def _slope_of_parabola(left: Tensor, right: Tensor, first: Any, second: Any, at: int) -> Tensor:
    """The slope at point 0, 1 or 2 of three, from the slopes and widths of the two steps."""
    bend = (right - left) / (first + second)
    return right + bend * second if at == 2 else left + bend * (first if at else -first)


def _slopes(f: Tensor, dim: int, spacing: Tensor | Number, edge_order: int) -> Tensor:
    length = f.shape[dim]
    if length <= edge_order:
        raise RuntimeError(
            f"gradient: dimension {dim} has size {length}; edge_order={edge_order} needs at "
            f"least {edge_order + 1}"
        )
    dtype = common_dtype("gradient", (f, spacing))
    f, spacing = doubled(f), doubled(spacing)
    first: tuple[Any, Any]
    last: tuple[Any, Any]
    if isinstance(spacing, TensorBase) and spacing._layout.ndim:
        if spacing.shape != (length,):
            raise RuntimeError(
                f"gradient: the coordinates have shape {list(spacing.shape)}; pass a vector of "
                f"{length} for dimension {dim}"
            )
        widths = with_ndim(diff(spacing), f.ndim - dim)
        chords = diff(f, dim=dim) / widths
        inner = _slope_of_parabola(*_neighbours(chords, dim), *_neighbours(widths, 0), at=1)
        first, last = _neighbours(widths[:2], 0), _neighbours(widths[-2:], 0)
    else:
        chords = diff(f, dim=dim) / spacing
        inner = (_part(f, dim, 2, None) - _part(f, dim, None, -2)) / (2 * spacing)
        first = last = spacing, spacing
    head, tail = _part(chords, dim, None, edge_order), _part(chords, dim, -edge_order, None)
    if edge_order == 2:
        head = _slope_of_parabola(*_neighbours(head, dim), *first, at=0)
        tail = _slope_of_parabola(*_neighbours(tail, dim), *last, at=2)
    return rounded_to(cat([head, inner, tail], dim), dtype)


@numpy_keywords
def gradient(
    input: Tensor,
    *,
    spacing: Number | Tensor | Sequence[Number | Tensor] | None = None,
    dim: Dims | None = None,
    edge_order: int = 1,
) -> tuple[Tensor, ...]:
    """The slope of sampled values along each of some dimensions, by central differences.

    `spacing` is one step for all, or for each dimension a step or a vector of coordinates.
    `edge_order` is the order of the one-sided differences at the ends: 1 or 2.
    """
    ndim = layout_of("gradient", input).ndim
    if input._dtype in (dtypes.bool, dtypes.uint8) or edge_order not in (1, 2):
        raise RuntimeError(
            f"gradient: got {input._dtype} and edge_order={edge_order}; pass a signed dtype, and "
            "an order of 1 or 2"
        )
    if dim is not None:
        _sampled_dim("gradient", input, 0)
    dims = tuple(range(ndim)) if dim is None else wrap_dims("gradient", dim, ndim)
    if not isinstance(spacing, Sequence):
        spacing = [1 if spacing is None else spacing] * len(dims)
    if len(spacing) != len(dims):
        raise RuntimeError(
            f"gradient: got {len(spacing)} spacings for {len(dims)} dimensions; pass one for each"
        )
    return tuple(_slopes(input, along, step, edge_order) for along, step in zip(dims, spacing))


def _trapezoids(
    op: str, y: Tensor, x: Tensor | None, dx: Number | None, dim: int
) -> tuple[Tensor, int, dtypes.dtype]:
    """The area over each step; the dimension of the steps, from the back; the result's dtype."""
    dim = _sampled_dim(op, y, dim)
    if x is not None and dx is not None:
        raise TypeError(f"{op}: got both x and dx; pass one of them")
    if any(layout_of(op, given).kind == "b" for given in (y, x) if given is not None):
        raise RuntimeError(f"{op}: got a bool tensor; convert it with .float()")
    dtype = common_dtype(op, (y,) if x is None else (y, x))
    y, x = doubled(y), doubled(x)
    widths: Tensor | Number
    if x is None:
        widths = 1 if dx is None else as_number(op, "dx", dx)
    else:
        if x.ndim == 1:
            if x.shape[0] != y.shape[dim]:
                raise RuntimeError(
                    f"{op}: got {len(x)} values of x for {y.shape[dim]} of y; pass one for each"
                )
            x = with_ndim(x, y.ndim - dim)
        widths = diff(x[(None,) * (y.ndim - x.ndim)], dim=dim - y.ndim)
    back = dim - y.ndim
    left, right = _neighbours(y / 2, dim)
    return (left + right) * widths, back, dtype


@numpy_keywords
@deferrable
def trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: int = -1
) -> Tensor:
    """The integral along `dim` by the trapezoid rule, over coordinates `x` or steps of `dx`."""
    areas, dim, dtype = _trapezoids("trapezoid", y, x, dx, dim)
    return rounded_to(areas.sum(dim), dtype)


@numpy_keywords
def cumulative_trapezoid(
    y: Tensor, x: Tensor | None = None, *, dx: Number | None = None, dim: int = -1
) -> Tensor:
    """`trapezoid` from the first sample up to each later one."""
    areas, dim, dtype = _trapezoids("cumulative_trapezoid", y, x, dx, dim)
    return rounded_to(areas.cumsum(dim), dtype)


trapz = trapezoid


class Methods:
    diff = diff
