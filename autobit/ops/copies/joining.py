"""Several tensors joined into one, or brought to a common shape."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import device_of, layout_of
from autobit.core.deferring import deferrable
from autobit.core.device import get_default_device
from autobit.core.layout import Array, Layout, Shape, allocate
from autobit.core.levels import Batch
from autobit.core.promotion import promote_types
from autobit.core.shapes import Size, as_shape, broadcast, wrap_dim
from autobit.dispatch import Op, Operands, Params
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.creation.filled import FULL
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.views.dimensions import EXPAND, expand
from autobit.ops.views.reshaping import VIEW

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "atleast_1d",
    "atleast_2d",
    "atleast_3d",
    "block_diag",
    "broadcast_shapes",
    "broadcast_tensors",
    "cat",
    "column_stack",
    "concat",
    "concatenate",
    "dstack",
    "hstack",
    "meshgrid",
    "row_stack",
    "stack",
    "vstack",
]


def _cat(*parts: Array, dim: int, dtype: dtypes.dtype, order: Shape | None) -> Array:
    shape = list(parts[0].shape)
    shape[dim] = sum([part.shape[dim] for part in parts])
    joined = allocate(tuple(shape), dtype._numpy, order)
    return np.concatenate(parts, dim, joined, casting="unsafe")


def _stack(*parts: Array, dim: int, dtype: dtypes.dtype) -> Array:
    if not dim:
        return np.array(parts, dtype._numpy)
    widen = (slice(None),) * dim + (None,)
    return _cat(*[part[widen] for part in parts], dim=dim, dtype=dtype, order=None)


def _cat_shape(*parts: Layout, dim: int, dtype: dtypes.dtype, order: Shape | None) -> Layout:
    shape = list(parts[0].shape)
    shape[dim] = sum([part.shape[dim] for part in parts])
    return Layout.dense(dtype._numpy, tuple(shape), order)


def _stack_shape(*parts: Layout, dim: int, dtype: dtypes.dtype) -> Layout:
    shape = parts[0].shape
    return Layout.dense(dtype._numpy, (*shape[:dim], len(parts), *shape[dim:]))


def _batch_stack(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    """Its `dim` is one of the result, so even 0-dim parts have it."""
    return op(*map(level.batch_of, operands), **params | {"dim": params["dim"] + 1})


CAT = Op(
    "cat",
    _cat,
    shape=_cat_shape,
    joint=lambda grad, parts_shape, dim: grad._split(dim, [shape[dim] for shape in parts_shape]),
    can_fail=False,
    linear="jointly",
    dim_params=("dim", "order"),
    lowering="elementwise.join",
    takes_narrow_floats=True,
)
STACK = Op(
    "stack",
    _stack,
    shape=_stack_shape,
    joint=lambda grad, dim: grad.unbind(dim),
    can_fail=False,
    linear="jointly",
    batching=_batch_stack,
    lowering="elementwise.join",
    takes_narrow_floats=True,
)


def _shapes_of(op: str, tensors: Sequence[Tensor]) -> list[Shape]:
    if not isinstance(tensors, (tuple, list)):
        raise TypeError(f"{op}: got {type(tensors).__name__}; pass a list or a tuple of tensors")
    if not tensors:
        error = ValueError if op == "cat" else RuntimeError
        raise error(f"{op}: expected a non-empty list of tensors; pass at least one")
    return [layout_of(op, tensor).shape for tensor in tensors]


def _promoted(tensors: Sequence[Tensor]) -> dtypes.dtype:
    return reduce(promote_types, {tensor._dtype for tensor in tensors})


def channels_last_order(tensors: Sequence[Tensor]) -> Shape | None:
    """The order of the channels-last format if all the tensors are in it, else row-major."""
    ndim = tensors[0]._layout.ndim
    if ndim not in (4, 5):
        return None
    order = (0, *range(2, ndim), 1)
    return order if all(tensor._layout.order == order for tensor in tensors) else None


def _joined(op: str, tensors: Sequence[Tensor], dim: int) -> Tensor:
    shapes = _shapes_of(op, tensors)
    if () in shapes:
        raise RuntimeError(
            f"{op}: the zero-dimensional tensor at position {shapes.index(())} cannot be "
            "concatenated; use stack"
        )
    first = shapes[0]
    if (0,) in shapes:
        # An empty vector fits any shape, since programs start a growing result from one.
        first = next((shape for shape in shapes if shape != (0,)), first)
        dim = 0 if first == (0,) else wrap_dim(op, dim, len(first))
        empty = (*first[:dim], 0, *first[dim + 1 :])
        tensors = [VIEW(x, shape=empty) if x._layout.shape == (0,) else x for x in tensors]
        shapes = [x._layout.shape for x in tensors]
    dim = wrap_dim(op, dim, len(first))
    before, after = first[:dim], first[dim + 1 :]
    for shape in shapes:
        if len(shape) != len(first) or shape[:dim] != before or shape[dim + 1 :] != after:
            raise RuntimeError(
                f"{op}: cannot join shape {list(first)} and shape {list(shape)} (at position "
                f"{shapes.index(shape)}); sizes of tensors must match except in dimension {dim}"
            )
    return CAT(*tensors, dim=dim, dtype=_promoted(tensors), order=channels_last_order(tensors))


@deferrable
@numpy_keywords
def cat(tensors: Sequence[Tensor], dim: int = 0, *, out: Out = None) -> Tensor:
    """The tensors end to end along an existing dimension, in their common dtype."""
    return deliver("cat", _joined("cat", tensors, dim), out)


concat = concatenate = cat


@deferrable
@numpy_keywords
def stack(tensors: Sequence[Tensor], dim: int = 0, *, out: Out = None) -> Tensor:
    """Tensors of one shape, side by side along a new dimension."""
    shapes = _shapes_of("stack", tensors)
    first = shapes[0]
    if shapes.count(first) < len(shapes):
        other = next(shape for shape in shapes if shape != first)
        raise RuntimeError(
            f"stack: got shape {list(first)} at position 0 and {list(other)} at position "
            f"{shapes.index(other)}; give each tensor an equal size, or use cat"
        )
    dim = wrap_dim("stack", dim, len(first) + 1)
    return deliver("stack", STACK(*tensors, dim=dim, dtype=_promoted(tensors)), out)


def _as_1d(shape: Shape) -> Shape:
    return shape or (1,)


def _as_2d(shape: Shape) -> Shape:
    return (1,) * (2 - len(shape)) + shape


def _as_3d(shape: Shape) -> Shape:
    return shape if len(shape) >= 3 else (*_as_2d(shape), 1)


def _as_columns(shape: Shape) -> Shape:
    return shape + (1,) * (2 - len(shape))


def _widened(op: str, tensors: Sequence[Tensor], widen: Callable[[Shape], Shape]) -> list[Tensor]:
    pairs = zip(tensors, _shapes_of(op, tensors))
    return [x if widen(shape) == shape else VIEW(x, shape=widen(shape)) for x, shape in pairs]


def hstack(tensors: Sequence[Tensor], *, out: Out = None) -> Tensor:
    """The tensors joined along dimension 1, or end to end if they are vectors."""
    parts = _widened("hstack", tensors, _as_1d)
    return deliver("hstack", _joined("hstack", parts, min(parts[0]._layout.ndim - 1, 1)), out)


def vstack(tensors: Sequence[Tensor], *, out: Out = None) -> Tensor:
    """The tensors joined along dimension 0. A vector counts as a row."""
    return deliver("vstack", _joined("vstack", _widened("vstack", tensors, _as_2d), 0), out)


row_stack = vstack


def dstack(tensors: Sequence[Tensor], *, out: Out = None) -> Tensor:
    """The tensors joined along dimension 2, after `atleast_3d`."""
    return deliver("dstack", _joined("dstack", _widened("dstack", tensors, _as_3d), 2), out)


def column_stack(tensors: Sequence[Tensor], *, out: Out = None) -> Tensor:
    """The tensors joined along dimension 1. A vector counts as a column."""
    op = "column_stack"
    return deliver(op, _joined(op, _widened(op, tensors, _as_columns), 1), out)


def block_diag(*tensors: Tensor) -> Tensor:
    """A matrix with these along its diagonal, and zeros elsewhere. A vector counts as a row."""
    if not tensors:
        return FULL(
            0,
            shape=(1, 0),
            dtype=dtypes.get_default_dtype(),
            order=None,
            device=get_default_device(),
        )
    blocks = _widened("block_diag", tensors, _as_2d)
    if (shape := max((x._layout.shape for x in blocks), key=len))[2:]:
        raise RuntimeError(f"block_diag: got shape {list(shape)}; pass at most 2 dimensions")
    dtype, width = _promoted(blocks), sum(x._layout.shape[1] for x in blocks)
    zero, bands, left = FULL(0, shape=(), dtype=dtype, order=None, device=device_of(blocks)), [], 0
    for block in blocks:
        rows, columns = block._layout.shape
        before, after = (EXPAND(zero, shape=(rows, n)) for n in (left, width - left - columns))
        bands.append(CAT(before, block, after, dim=1, dtype=dtype, order=None))
        left += columns
    return CAT(*bands, dim=0, dtype=dtype, order=None)


def _at_least(op: str, given: Sequence[Any], widen: Callable[[Shape], Shape]) -> Any:
    if len(given) == 1 and not isinstance(given[0], (tuple, list)):
        return _widened(op, given, widen)[0]
    tensors = given[0] if len(given) == 1 else given
    return tuple(_widened(op, tensors, widen)) if tensors else ()


def atleast_1d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least one dimension: one tensor for one, else a tuple."""
    return _at_least("atleast_1d", tensors, _as_1d)


def atleast_2d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least two dimensions. A vector becomes a row."""
    return _at_least("atleast_2d", tensors, _as_2d)


def atleast_3d(*tensors: Tensor | Sequence[Tensor]) -> Any:
    """Each tensor with at least three dimensions: `atleast_2d`, and then a last one of size 1."""
    return _at_least("atleast_3d", tensors, _as_3d)


def broadcast_shapes(*shapes: int | Sequence[int]) -> Size:
    """The shape to which all of these broadcast."""
    op = "broadcast_shapes"
    return Size(broadcast(op, [as_shape(op, (shape,)) for shape in shapes]))


def broadcast_tensors(*tensors: Tensor) -> tuple[Tensor, ...]:
    """The tensors expanded to their common shape, as views."""
    op = "broadcast_tensors"
    shape = broadcast(op, [layout_of(op, x).shape for x in tensors])
    return tuple([x if x._layout.shape == shape else expand(x, shape) for x in tensors])


def meshgrid(*tensors: Any, indexing: str | None = None) -> tuple[Tensor, ...]:
    """Views of each vector, repeated over the grid that all of them span.

    The k-th vector runs along dimension k, except that `indexing="xy"` swaps the first two.
    """
    vectors = tensors[0] if len(tensors) == 1 and isinstance(tensors[0], (tuple, list)) else tensors
    shapes = _shapes_of("meshgrid", vectors)
    if indexing not in (None, "ij", "xy"):
        raise RuntimeError(f'meshgrid: indexing is {indexing!r}; pass "ij" or "xy"')
    if max(map(len, shapes)) > 1 or len({x._dtype for x in vectors}) > 1:
        listed = ", ".join(f"{x._dtype} of shape {list(x.shape)}" for x in vectors)
        raise RuntimeError(f"meshgrid: got {listed}; pass 0-dim or 1-dim tensors of one dtype")
    dims = list(range(len(vectors)))
    if indexing == "xy":
        dims[:2] = dims[1::-1]
    grid = tuple([vectors[dim]._layout.size for dim in dims])
    lines = [
        VIEW(x, shape=(grid[dim],) + (1,) * (len(grid) - dim - 1)) for x, dim in zip(vectors, dims)
    ]
    return tuple([EXPAND(line, shape=grid) for line in lines])


class Methods:
    pass
