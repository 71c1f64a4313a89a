"""What stands between the brackets, checked and split into a view and the tensors that index it.

As in PyTorch, and unlike NumPy, plain integers belong to the view, so they never separate two
index tensors.
"""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.events import warn
from autobit.core.layout import Array, Shape
from autobit.core.modes import intercepted
from autobit.core.shapes import slice_bounds
from autobit.core.symbols import Sym
from autobit.dispatch import read
from autobit.ops.views.reshaping import VIEW

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_ALL = slice(None)
_BASIC_TYPES = frozenset((int, Sym, slice, type(None), type(...)))
_NESTED_TYPES = (TensorBase, Sequence, np.ndarray, slice, type(None), type(...))
_LONGEST_LIST_AS_TUPLE = 31


def parse_key(op: str, input: Tensor, key: Any) -> tuple[tuple[Any, ...], dict[int, Tensor]]:
    """The key for `SLICE`, and each index tensor or mask under its first dimension in that view."""
    if not isinstance(key, tuple):
        key = tuple(key) if _stands_for_tuple(op, key) else (key,)
    items: list[Any] = [
        item if type(item) in _BASIC_TYPES else _canonical(op, input, item) for item in key
    ]
    if intercepted and any(isinstance(x, TensorBase) and not _is_position(x) for x in items):
        # Among other index tensors a position would move their dimensions, as no integer does.
        items = [_as_int(x) if _is_position(x) else x for x in items]
    shape = input._layout.shape
    unnamed = len(shape) - sum(map(_width, items))
    if unnamed < 0:
        raise IndexError(
            f"{op}: too many indices for a tensor of shape {list(shape)}: got "
            f"{len(shape) - unnamed}; pass at most {len(shape)}"
        )

    basic: list[Any] = []
    tensors: dict[int, Tensor] = {}
    dim = view_dim = 0
    for item in items:
        kind = type(item)
        if kind is int or kind is Sym:
            if not -shape[dim] <= item < shape[dim]:
                raise _out_of_bounds(op, item, dim, shape[dim])
            basic.append(item)
            dim += 1
        elif kind is slice:
            basic.append(checked_slice(op, item, shape[dim]))
            dim, view_dim = dim + 1, view_dim + 1
        elif item is None:
            basic.append(None)
            view_dim += 1
        elif item is ...:
            if ... in basic:
                raise IndexError(f"{op}: an index can only have a single ellipsis; remove one")
            basic.append(...)
            dim, view_dim = dim + unnamed, view_dim + unnamed
        elif width := _width(item):
            check_mask(op, item, shape, dim)
            tensors[view_dim] = item
            basic += [_ALL] * width
            dim, view_dim = dim + width, view_dim + width
        else:
            # A lone bool is the mask of a new dimension of size 1.
            tensors[view_dim] = VIEW(item, shape=(1,))
            basic.append(None)
            view_dim += 1
    return tuple(basic) if ... in basic else (*basic, ...), tensors


def _stands_for_tuple(op: str, key: Any) -> bool:
    """PyTorch still reads `x[[rows, columns]]` as `x[rows, columns]`."""
    if not isinstance(key, list) or len(key) > _LONGEST_LIST_AS_TUPLE:
        return False
    nested = any(isinstance(item, _NESTED_TYPES) for item in key)
    if nested:
        message = f"{op}: a nested list is read as a tuple of indices; pass a tuple, or a tensor"
        warn(message)
    return nested


def _width(item: Any) -> int:
    """The number of dimensions that an item indexes."""
    if isinstance(item, TensorBase) and item._dtype is dtypes.bool:
        return item._layout.ndim
    return 0 if item is None or item is ... else 1


def _canonical(op: str, input: Tensor, item: Any) -> int | Tensor:
    """An item that is no slice, None or Ellipsis, as an int, an integer tensor or a mask."""
    if not isinstance(item, TensorBase):
        if not isinstance(item, (bool, np.bool_, np.ndarray, Sequence)):
            return _integer(op, item)
        item = input._from_array(_index_array(op, item))
    index = as_index(op, item)
    # Under vmap a position differs among the samples, so it picks a copy and not a view.
    return _as_int(index) if _is_position(index) and not index._storage.levels else index


def _is_position(item: Any) -> bool:
    return isinstance(item, TensorBase) and not item._layout.ndim and item._dtype is not dtypes.bool


def _as_int(index: Tensor) -> int:
    return int(read(index, "a 0-dim tensor as an index"))


def _integer(op: str, item: Any) -> int:
    try:
        return operator.index(item)
    except TypeError:
        raise _not_an_index(op, f"{item!r:.80}") from None


def _index_array(op: str, data: Any) -> Array:
    """A copy, so that a later change to the user's array cannot reach the backward pass."""
    try:
        array = np.array(data, order="C")
    except ValueError:
        raise ValueError(
            f"{op}: the index {data!r:.80} is ragged; give its rows one length"
        ) from None
    if array.dtype in (np.int64, np.bool_, np.uint8):
        return array
    # Whole floats pass, as in PyTorch. An empty list is among them.
    if array.dtype.kind in "iuf" and np.all(np.abs(array, dtype=float) < 2.0**63):
        index = array.astype(np.int64)
        if np.array_equal(index, array):
            return index
    raise _not_an_index(op, f"{data!r:.80}")


def as_index(op: str, index: Tensor) -> Tensor:
    """Check that a tensor can index: it holds integers, or is a mask."""
    if dtypes.is_inexact(index._dtype):
        raise _not_an_index(op, f"a tensor of {index._dtype}")
    if index._dtype is dtypes.uint8:
        warn(f"{op}: a uint8 index is read as a mask; convert it with .bool() or .long()")
        return index.bool()
    return index


def check_mask(op: str, index: Tensor, shape: Shape, dim: int) -> None:
    own = index._layout.shape
    if index._dtype is dtypes.bool and own != shape[dim : dim + len(own)]:
        raise IndexError(
            f"{op}: the shape of the mask {list(own)} does not match the shape of the indexed "
            f"tensor {list(shape)} from dimension {dim} on; make the sizes equal"
        )


def checked_slice(op: str, item: slice, size: int) -> slice:
    if item.start is None and item.stop is None and item.step is None:
        return item
    try:
        if item.step is None or operator.index(item.step) > 0:
            return slice(*slice_bounds(item, size))
    except TypeError:
        raise TypeError(f"{op}: got {item}; its bounds and step must be integers or None") from None
    raise ValueError(f"{op}: step must be greater than zero, got {item.step}; use flip to reverse")


def _out_of_bounds(op: str, index: int, dim: int, size: int) -> IndexError:
    remedy = f"pass one in [{-size}, {size - 1}]" if size else "it has no elements"
    return IndexError(
        f"{op}: index {index} is out of bounds for dimension {dim} with size {size}; {remedy}"
    )


def _not_an_index(op: str, what: str) -> IndexError:
    return IndexError(
        f"{op}: {what} is not an index; pass integers, slices, None, ..., or a tensor, array or "
        "list of integers or bools"
    )
