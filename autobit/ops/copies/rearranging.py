"""Copies whose elements are repeated, reversed, rotated, or kept on one side of a diagonal."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Array, Layout, Shape, allocate, check_room
from autobit.core.modes import autocasting
from autobit.core.shapes import Dims, as_int, as_ints, as_shape, wrap_dim, wrap_dims
from autobit.dispatch import Op, SizedByValues
from autobit.fallbacks import vmap_loop
from autobit.ops.copies.conversion import converted
from autobit.ops.copies.joining import CAT, channels_last_order
from autobit.ops.copies.writes import Out, deliver, in_place
from autobit.ops.creation.ranges import arange
from autobit.ops.indexing.primitives import as_int64, as_result, pick
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.views.dimensions import DIAGONAL, embedded, expand
from autobit.ops.views.reshaping import VIEW, reshaped
from autobit.ops.views.splitting import pieces

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "diag",
    "diag_embed",
    "diagflat",
    "flip",
    "fliplr",
    "flipud",
    "repeat_interleave",
    "roll",
    "rot90",
    "tile",
    "trace",
    "tril",
    "triu",
]


def _copy_as(view: Tensor, shape: Shape) -> Tensor:
    """The elements in row-major order, always on new memory."""
    return as_result(VIEW(converted(view, view._dtype, None), shape=shape))


def _tiled(input: Tensor, counts: Shape) -> Tensor:
    shape = (1,) * (len(counts) - input._layout.ndim) + input._layout.shape
    spaced = VIEW(input, shape=tuple([n for size in shape for n in (1, size)]))
    spread = expand(spaced, [n for pair in zip(counts, shape) for n in pair])
    return _copy_as(spread, tuple([count * size for count, size in zip(counts, shape)]))


@deferrable
def repeat(input: Tensor, *counts: Any, repeats: Sequence[int] | None = None) -> Tensor:
    """The whole tensor, so many times along each dimension. Extra counts add leading dimensions."""
    times = as_shape("repeat", counts if repeats is None else (*counts, repeats))
    if len(times) < layout_of("repeat", input).ndim:
        raise RuntimeError(
            f"repeat: got counts {list(times)} for shape {list(input.shape)}; pass at least one "
            "for each dimension, or use tile"
        )
    return _tiled(input, times)


@deferrable
def tile(input: Tensor, *counts: Any, dims: Sequence[int] | None = None) -> Tensor:
    """Like `repeat`, but too few counts apply to the last dimensions."""
    times = as_shape("tile", counts if dims is None else (*counts, dims))
    return _tiled(input, (1,) * (layout_of("tile", input).ndim - len(times)) + times)


def _check_counts(lowest: int, total: int, output_size: int | None) -> None:
    if lowest < 0:
        raise RuntimeError(f"repeat_interleave: got {lowest} repeats; pass none that is negative")
    if output_size not in (None, total):
        raise RuntimeError(
            f"repeat_interleave: output_size is {output_size}; pass {total}, or leave it out"
        )


def _runs(counts: Array, *, output_size: int | None) -> Array:
    total = sum(counts.tolist())  # in Python, where it cannot wrap around
    _check_counts(counts.min(initial=0), total, output_size)
    check_room("repeat_interleave", (total,), counts.itemsize)
    return np.repeat(np.arange(len(counts), dtype=np.int64), counts)


RUNS = SizedByValues("repeat_interleave", _runs, (), batching=vmap_loop.run)


def _repeated_positions(repeats: Tensor, size: int, output_size: int | None) -> Tensor:
    """Each of `size` positions, as many times as `repeats` says."""
    shape = repeats._layout.shape
    if repeats._dtype not in (dtypes.int64, dtypes.int32) or shape not in ((), (1,), (size,)):
        raise RuntimeError(
            f"repeat_interleave: repeats is {repeats._dtype} of shape {list(shape)}; pass "
            f"one int64 or int32 count, or a vector of {size}"
        )
    repeats = expand(as_int64(repeats), size)
    if output_size is not None:
        output_size = as_int("repeat_interleave", "output_size", output_size)
        if repeats.is_meta:
            return repeats.new_empty(output_size)
    return RUNS(repeats, output_size=output_size)


@numpy_keywords
def repeat_interleave(
    input: Tensor,
    repeats: Tensor | int | None = None,
    dim: int | None = None,
    *,
    output_size: int | None = None,
) -> Tensor:
    """Each slice of a dimension, or each element, several times in a row.

    Given only a vector of counts, it repeats 0, 1, 2 and so on.
    """
    op = "repeat_interleave"
    count = layout_of(op, input).size
    if repeats is None:
        if input._layout.ndim != 1 or dim is not None:
            raise RuntimeError(f"{op}: got shape {list(input.shape)} and no repeats; pass repeats")
        return _repeated_positions(input, count, output_size).to(input._dtype)
    if dim is None:
        input, dim = reshaped(input, (count,)), 0
    shape = input._layout.shape
    if not shape:
        raise IndexError(f"{op}: a 0-dim tensor has no dimension {dim}; leave dim out")
    dim = wrap_dim(op, dim, len(shape))
    if isinstance(repeats, TensorBase):
        return pick(op, input, dim, _repeated_positions(repeats, shape[dim], output_size))
    times = as_int(op, "repeats", repeats)
    _check_counts(times, shape[dim] * times, output_size)
    before, after = shape[:dim], shape[dim + 1 :]
    spaced = VIEW(input, shape=(*before, shape[dim], 1, *after))
    spread = expand(spaced, (*before, shape[dim], times, *after))
    return _copy_as(spread, (*before, shape[dim] * times, *after))


def _flip(x: Array, *, dims: Shape, order: Shape | None) -> Array:
    out = allocate(x.shape, x.dtype, order)
    out[...] = np.flip(x, dims)
    return out


FLIP: Op = Op(
    "flip",
    _flip,
    [lambda grad, dims, order: FLIP(grad, dims=dims, order=order)],
    shape=lambda x, *, dims, order: Layout.dense(x.dtype, x.shape, order),
    can_fail=False,
    selects=True,
    linear="first",
    dim_params=("dims", "order"),
    lowering="indexed.flip",
    takes_narrow_floats=True,
)


@deferrable
def flip(input: Tensor, *axes: Any, dims: Dims | None = None) -> Tensor:
    """A copy with these dimensions reversed. It is no view, since strides are never negative."""
    layout = layout_of("flip", input)
    given = as_ints("flip", axes if dims is None else (*axes, dims))
    check_room("flip", layout.shape, layout.itemsize, layout.device)
    wrapped = wrap_dims("flip", given, layout.ndim)
    moving = tuple([dim for dim in wrapped if layout.size > 1 and layout.shape[dim] > 1])
    return FLIP(input, dims=moving, order=layout.order) if moving else input.clone()


def _check_ndim(op: str, input: Tensor, *, at_least: int = 0, among: Shape = ()) -> Shape:
    shape = layout_of(op, input).shape
    if len(shape) < at_least or (among and len(shape) not in among):
        wanted = " or ".join(map(str, among)) or f"at least {at_least}"
        raise RuntimeError(f"{op}: got shape {list(shape)}; pass a tensor of {wanted} dimensions")
    return shape


def fliplr(input: Tensor) -> Tensor:
    """A copy with the columns, dimension 1, reversed."""
    _check_ndim("fliplr", input, at_least=2)
    return flip(input, 1)


def flipud(input: Tensor) -> Tensor:
    """A copy with the rows, dimension 0, reversed."""
    _check_ndim("flipud", input, at_least=1)
    return flip(input, 0)


def rot90(input: Tensor, k: int = 1, dims: Sequence[int] = (0, 1)) -> Tensor:
    """A copy turned by `k` right angles, from the first of `dims` towards the second."""
    ndim, given = len(_check_ndim("rot90", input, at_least=2)), as_ints("rot90", (dims,))
    if len(given) != 2 or not all(-ndim <= dim < ndim for dim in given):
        raise RuntimeError(f"rot90: dims is {list(given)}; pass two of the {ndim} dimensions")
    (first, second), turns = wrap_dims("rot90", given, ndim), as_int("rot90", "k", k) % 4
    flipped = flip(input, [(), (second,), (first, second), (first,)][turns])
    return as_result(flipped.transpose(first, second)) if turns % 2 else flipped


def _rotated(input: Tensor, shift: int, dim: int) -> Tensor:
    size = input._layout.shape[dim]
    moved = shift % size if size else 0
    head, tail = pieces(input, dim, (size - moved, moved))
    return CAT(tail, head, dim=dim, dtype=input._dtype, order=channels_last_order([input]))


@deferrable
def roll(input: Tensor, shifts: Dims, dims: Dims | None = None) -> Tensor:
    """The elements shifted along dimensions, wrapping round. Without `dims`, as if flattened."""
    layout = layout_of("roll", input)
    steps, axes = as_ints("roll", (shifts,)), () if dims is None else as_ints("roll", (dims,))
    if len(steps) != (len(axes) or 1):
        raise RuntimeError(
            f"roll: got shifts {list(steps)} for dims {list(axes)}; pass one shift for each"
        )
    if not axes:
        rotated = _rotated(reshaped(input, (layout.size,)), steps[0], 0)
        return as_result(VIEW(rotated, shape=layout.shape))
    if not layout.ndim:
        raise IndexError(f"roll: a 0-dim tensor has no dimension {axes[0]}; leave dims out")
    for shift, dim in zip(steps, axes):
        input = _rotated(input, shift, wrap_dim("roll", dim, layout.ndim))
    return input


def _triangle(op: str, input: Tensor, diagonal: int, out: Out) -> Tensor:
    *_, height, width = _check_ndim(op, input, at_least=2)
    offset = min(max(as_int(op, "diagonal", diagonal), -height), width)
    on_diagonal = VIEW(arange(offset, offset + height, device=input.device), shape=(height, 1))
    columns = arange(width, device=input.device)
    dropped = columns > on_diagonal if op == "tril" else columns < on_diagonal
    return deliver(op, as_result(input.masked_fill(dropped, 0)), out)


@deferrable
def tril(input: Tensor, diagonal: int = 0, *, out: Out = None) -> Tensor:
    """Each matrix with zeros above a diagonal. A positive one lies above the main diagonal."""
    return _triangle("tril", input, diagonal, out)


@deferrable
def triu(input: Tensor, diagonal: int = 0, *, out: Out = None) -> Tensor:
    """Each matrix with zeros below a diagonal. A positive one lies above the main diagonal."""
    return _triangle("triu", input, diagonal, out)


@deferrable
def diag_embed(input: Tensor, offset: int = 0, dim1: int = -2, dim2: int = -1) -> Tensor:
    """Square matrices in `dim1` and `dim2`, with the last dimension of `input` on a diagonal."""
    op = "diag_embed"
    *shape, length = _check_ndim(op, input, at_least=1)
    dims, offset = wrap_dims(op, (dim1, dim2), len(shape) + 2), as_int(op, "offset", offset)
    for dim in sorted(dims):
        shape.insert(dim, length + abs(offset))
    return embedded(input, tuple(shape), DIAGONAL, offset=offset, dims=dims)


@deferrable
def diag(input: Tensor, diagonal: int = 0, *, out: Out = None) -> Tensor:
    """The matrix with a vector on a diagonal, or a copy of that diagonal of a matrix."""
    if len(_check_ndim("diag", input, among=(1, 2))) == 1:
        return deliver("diag", diag_embed(input, diagonal), out)
    return deliver("diag", input.diagonal(diagonal).clone(), out)


def diagflat(input: Tensor, offset: int = 0) -> Tensor:
    """The matrix with all the elements, in row-major order, on a diagonal."""
    return diag_embed(reshaped(input, (layout_of("diagflat", input).size,)), offset)


def trace(input: Tensor) -> Tensor:
    """The sum of a matrix's main diagonal."""
    if autocasting:
        (input,) = in_float32(input)
    _check_ndim("trace", input, among=(2,))
    return input.diagonal().sum()


class Methods:
    diag = diag
    diag_embed = diag_embed
    diagflat = diagflat
    flip = flip
    fliplr = fliplr
    flipud = flipud
    repeat = repeat
    repeat_interleave = repeat_interleave
    roll = roll
    rot90 = rot90
    tile = tile
    trace = trace
    tril = tril
    tril_ = in_place(tril)
    triu = triu
    triu_ = in_place(triu)
