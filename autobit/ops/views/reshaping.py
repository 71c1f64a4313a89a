"""The same elements in the same order, under another shape."""

from __future__ import annotations

import functools
import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from autobit.core import dtypes
from autobit.core.base import layout_of, offset_of
from autobit.core.deferring import before_asking_for_offset, deferrable_view
from autobit.core.layout import Layout, Shape, Window, dense_strides
from autobit.core.shapes import MAX_DIMS, Dims, as_ints, wrap_dim, wrap_dims
from autobit.dispatch import ViewOp
from autobit.ops.copies.conversion import converted
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.views.dimensions import in_place_view
from autobit.tape.views import as_own

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["flatten", "ravel", "reshape", "squeeze", "unflatten", "unsqueeze"]


@functools.lru_cache(maxsize=1024)
def _strides_under(x: Layout, shape: Shape) -> Shape | None:
    """The strides that show the same elements under `shape`, if there are any."""
    if shape == x.shape:
        return x.strides
    if x.is_contiguous:
        return dense_strides(shape, x.itemsize)
    # Runs of evenly spaced elements, as (count, step), the innermost last.
    runs: list[tuple[int, int]] = []
    for size, stride in zip(x.shape, x.strides):
        if size != 1:
            merges = runs and runs[-1][1] == size * stride
            runs.append((size * runs.pop()[0] if merges else size, stride))
    strides, (left, step) = [], runs.pop()
    for size in reversed(shape):
        if left == 1 and runs and size != 1:
            left, step = runs.pop()
        if left % size:
            return None
        strides.append(step)
        left, step = left // size, step * size
    return tuple(reversed(strides))


def _reinterpreted(x: Layout, *, dtype: dtypes.dtype) -> Window | None:
    """The same bytes as another dtype, if the last dimension divides into it."""
    if dtype.itemsize == x.itemsize:
        return Window(x.replace(dtype=dtype._numpy))
    if not x.ndim or (x.size and x.shape[-1] != 1 and x.strides[-1] != x.itemsize):
        return None
    count, rest = divmod(x.shape[-1] * x.itemsize, dtype.itemsize)
    shape, strides = (*x.shape[:-1], count), (*x.strides[:-1], dtype.itemsize)
    return None if rest else Window(x.replace(dtype=dtype._numpy, shape=shape, strides=strides))


VIEW = ViewOp(
    "view",
    lambda x, *, shape: x.reshape(shape) if x.flags.c_contiguous else x.reshape(shape, copy=False),
    lambda grad, x_shape: reshaped(grad, x_shape),
    shape=lambda x, *, shape: Window(x.replace(shape=shape, strides=_strides_under(x, shape))),
    of_any_layout=lambda x, *, shape: reshaped(x, shape),
)
VIEW_DTYPE = ViewOp(
    "view_dtype", lambda x, *, dtype: x.view(dtype._numpy), None, shape=_reinterpreted
)


@functools.lru_cache(maxsize=1024)
def _inferred(op: str, shape: Shape, count: int) -> Shape:
    """`shape` with its -1 filled in, so that it has `count` elements."""
    if -1 in shape:
        at = shape.index(-1)
        rest = -math.prod(shape)
        filled = (*shape[:at], count // rest if rest > 0 else -1, *shape[at + 1 :])
    else:
        filled = shape
    absurd = len(shape) > MAX_DIMS or (not count and math.prod(filter(None, filled)) >= 2**59)
    if math.prod(filled) != count or any(n < 0 for n in filled) or absurd:
        raise RuntimeError(
            f"{op}: shape '{list(shape)}' is invalid for input of size {count}; "
            "the sizes must multiply to that, with at most one of them left open as -1"
        )
    return filled


def reshaped(input: Tensor, shape: Shape) -> Tensor:
    """`reshape`, for a shape that is known to fit."""
    if input._layout.is_contiguous or _strides_under(input._layout, shape) is not None:
        return VIEW(input, shape=shape)
    return as_own(VIEW(converted(input, input._dtype, None), shape=shape))


@deferrable_view
def reshape(input: Tensor, *sizes: Any, shape: Sequence[int] | None = None) -> Tensor:
    """The elements under another shape: a view where the strides allow it, else a copy."""
    wanted = as_ints("reshape", sizes if shape is None else (*sizes, shape))
    return reshaped(input, _inferred("reshape", wanted, layout_of("reshape", input).size))


@deferrable_view
def view(
    input: Tensor, *sizes: Any, size: Sequence[int] | None = None, dtype: dtypes.dtype | None = None
) -> Tensor:
    """A view under another shape; or, given a dtype, of the same bytes as that dtype."""
    given = sizes if size is None and dtype is None else (*sizes, dtype or size)
    if len(given) == 1 and isinstance(given[0], dtypes.dtype):
        return _view_as_dtype(input, given[0])
    shape = _inferred("view", as_ints("view", given), input._layout.size)
    if not input._layout.is_contiguous and _strides_under(input._layout, shape) is None:
        raise RuntimeError(
            f"view: view size {list(shape)} is not compatible with the tensor's size "
            f"{list(input.shape)} and stride {list(input.stride())}; use reshape"
        )
    return VIEW(input, shape=shape)


def _view_as_dtype(input: Tensor, dtype: dtypes.dtype) -> Tensor:
    if input._bits:
        raise RuntimeError(
            f"view: the bytes of a tensor with a conj or neg bit do not hold its values, so it "
            f"cannot be viewed as {dtype}; call resolve_conj().resolve_neg() first"
        )
    if dtype is input._dtype:
        return VIEW(input, shape=input._layout.shape)
    window = _reinterpreted(input._layout, dtype=dtype)
    before_asking_for_offset(input)
    if window and not any(n % dtype.itemsize for n in (*window.layout.strides, offset_of(input))):
        return VIEW_DTYPE(input, dtype=dtype)
    raise RuntimeError(
        f"view: {input._dtype} of shape {list(input.shape)} and stride {list(input.stride())} does "
        f"not divide into {dtype} elements; make the last dimension contiguous and a multiple"
    )


def view_as(input: Tensor, other: Tensor) -> Tensor:
    """A view under the shape of `other`."""
    return view(input, layout_of("view_as", other).shape)


def reshape_as(input: Tensor, other: Tensor) -> Tensor:
    """The elements under the shape of `other`."""
    return reshape(input, layout_of("reshape_as", other).shape)


@deferrable_view
def flatten(input: Tensor, start_dim: int = 0, end_dim: int = -1) -> Tensor:
    """Merge a range of dimensions into one."""
    shape = layout_of("flatten", input).shape
    start, end = (
        wrap_dim("flatten", start_dim, len(shape)),
        wrap_dim("flatten", end_dim, len(shape)),
    )
    if start > end:
        raise RuntimeError(f"flatten: start_dim {start_dim} is after end_dim {end_dim}; swap them")
    if shape and start == end:
        return input
    return reshaped(input, (*shape[:start], math.prod(shape[start : end + 1]), *shape[end + 1 :]))


def ravel(input: Tensor) -> Tensor:
    """The elements as a contiguous vector."""
    count = layout_of("ravel", input).size
    return reshaped(input.contiguous(), (count,))


@numpy_keywords
def unflatten(input: Tensor, dim: int, sizes: Sequence[int]) -> Tensor:
    """A view with one dimension split into several."""
    shape, parts = layout_of("unflatten", input).shape, as_ints("unflatten", (sizes,))
    dim = wrap_dim("unflatten", dim, len(shape))
    if not shape or not parts:
        raise RuntimeError(
            f"unflatten: cannot split shape {list(shape)} into {list(parts)}; neither may be empty"
        )
    return view(input, shape[:dim] + _inferred("unflatten", parts, shape[dim]) + shape[dim + 1 :])


@deferrable_view
@numpy_keywords
def squeeze(input: Tensor, dim: Dims | None = None, *more: int) -> Tensor:
    """A view without the dimensions of size 1: all of them, or those among `dim`."""
    shape = layout_of("squeeze", input).shape
    given: Any = (dim, *more) if more else dim
    dims = range(len(shape)) if dim is None else wrap_dims("squeeze", given, len(shape))
    return VIEW(input, shape=tuple([n for d, n in enumerate(shape) if n != 1 or d not in dims]))


@deferrable_view
@numpy_keywords
def unsqueeze(input: Tensor, dim: int) -> Tensor:
    """A view with a new dimension of size 1."""
    shape = layout_of("unsqueeze", input).shape
    dim = wrap_dim("unsqueeze", dim, len(shape) + 1)
    if len(shape) == MAX_DIMS:
        raise RuntimeError(f"unsqueeze: a tensor has at most {MAX_DIMS} dimensions; merge some")
    return VIEW(input, shape=(*shape[:dim], 1, *shape[dim:]))


class Methods:
    flatten = flatten
    ravel = ravel
    reshape = reshape
    reshape_as = reshape_as
    squeeze = squeeze
    squeeze_ = in_place_view(squeeze)
    unflatten = unflatten
    unsqueeze = unsqueeze
    unsqueeze_ = in_place_view(unsqueeze)
    view = view
    view_as = view_as
