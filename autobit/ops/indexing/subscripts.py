"""`tensor[key]`, `tensor[key] = value`, and selection by a mask."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, overload

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.deferring import deferrable_view
from autobit.core.device import META
from autobit.core.layout import Array, Shape, allocate, broadcast_strides, memory_order
from autobit.core.modes import current
from autobit.core.overriding import overrides
from autobit.core.promotion import NUMBER_TYPES
from autobit.core.shapes import broadcast
from autobit.dispatch import Op, SizedByValues
from autobit.ops.copies.writes import Out, assign, check_fits, deliver, warn_of_lost_imaginary_part
from autobit.ops.indexing.keys import as_index, check_mask, checked_slice, parse_key
from autobit.ops.indexing.primitives import (
    INDEX,
    as_int64,
    as_result,
    as_values,
    from_front,
    put_,
    to_front,
    with_ndim,
)
from autobit.ops.shape_rules import indices_of
from autobit.ops.views.dimensions import EXPAND, SLICE
from autobit.ops.views.reshaping import VIEW
from autobit.ops.views.splitting import UNBIND

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["argwhere", "index_put", "index_put_", "masked_select", "nonzero"]


def _nonzero(x: Array) -> Array:
    places = np.flatnonzero(x)
    if not x.ndim:
        return np.empty((len(places), 0), np.int64)
    return np.array(np.unravel_index(places, x.shape) if x.ndim > 1 else [places], np.int64).T


def _first_nonzero(x: Array, *, size: int, fill_value: int) -> Array:
    found = _nonzero(x)[:size]
    result = allocate((size, x.ndim), np.dtype(np.int64))
    result[: len(found)], result[len(found) :] = found, fill_value
    return result


NONZERO = SizedByValues("nonzero", _nonzero, ())
FIRST_NONZERO = Op(
    "nonzero_static",
    _first_nonzero,
    (),
    shape=lambda x, *, size, fill_value: indices_of((size, x.ndim)),
    can_fail=False,
)


class _Selection(NamedTuple):
    """Index tensors in the form that `INDEX` takes: `indices` apply to the front of `source`."""

    source: Tensor
    indices: list[Tensor]
    places: Shape  # the shape to which the indices broadcast
    position: int  # where the user sees those dimensions

    @classmethod
    def of(
        cls, op: str, view: Tensor, tensors: dict[int, Tensor], assumed: int | None = None
    ) -> _Selection:
        by_dim: dict[int, Tensor] = {}
        for dim, index in tensors.items():
            is_mask = index._dtype is dtypes.bool
            found = coordinates(index, assumed) if is_mask else [as_int64(index)]
            by_dim.update(enumerate(found, dim))
        dims, indices = tuple(by_dim), list(by_dim.values())
        shapes = [index._layout.shape for index in indices]
        try:
            places = shapes[0] if len(shapes) == 1 else broadcast(op, shapes)
        except RuntimeError as error:
            raise IndexError(*error.args) from None
        adjacent = dims[-1] - dims[0] == len(dims) - 1
        return cls(to_front(view, dims), indices, places, dims[0] if adjacent else 0)

    def _spliced(self, rest: Shape, middle: Shape) -> Shape:
        """Splice entries for the indices' dimensions among those of the dimensions not indexed."""
        rest = rest[len(self.indices) :]
        return rest[: self.position] + middle + rest[self.position :]

    def read(self, op: str) -> Tensor:
        picked = INDEX(self.source, *self.indices, blame=op, wraps=True)
        result = from_front(picked, len(self.places), self.position)
        layout, order = self.source._layout, None
        if not layout.is_contiguous:
            strides = broadcast_strides(layout, layout.shape)
            order = memory_order(result.shape, [self._spliced(strides, (0,) * len(self.places))])
        return as_result(result, order)

    def write(self, op: str, values: Tensor, accumulate: bool = False) -> None:
        shape = self._spliced(self.source._layout.shape, self.places)
        values = _fitted(op, values, shape)
        if self.position and values._layout.ndim:
            places = range(self.position, self.position + len(self.places))
            values = to_front(EXPAND(values, shape=shape), tuple(places))
        fold = np.add if accumulate else None
        put_(op, self.source, self.indices, values, accumulate=fold, wraps=True)


def _fitted(op: str, values: Tensor, shape: Shape) -> Tensor:
    """Check that the values broadcast to `shape`, once surplus leading ones are dropped."""
    own = values._layout.shape
    if own == shape:
        return values
    padded = (1,) * (len(own) - len(shape)) + shape
    if any(have not in (1, want) for have, want in zip(own[::-1], padded[::-1])):
        raise RuntimeError(
            f"{op}: shape mismatch: values of shape {list(own)} cannot be broadcast to the "
            f"indexed shape {list(shape)}; reshape the values"
        )
    return VIEW(values, shape=own[len(own) - len(shape) :]) if len(own) > len(shape) else values


def _sliced(input: Tensor, key: tuple[Any, ...]) -> Tensor:
    """Like `SLICE`, but the tensor itself where the key takes all of it."""
    return (
        input if all(item is ... or item == slice(None) for item in key) else SLICE(input, key=key)
    )


@deferrable_view
def _getitem(input: Tensor, key: Any) -> Tensor:
    """A view for integers, slices, None and `...`; a copy once a tensor, array or list joins in."""
    shape = input._layout.shape
    if type(key) is int and shape and -shape[0] <= key < shape[0]:
        return SLICE(input, key=(key, ...))
    if type(key) is slice and shape:
        return SLICE(input, key=(checked_slice("index", key, shape[0]), ...))
    basic, tensors = parse_key("index", input, key)
    if not tensors:
        return SLICE(input, key=basic)
    return _Selection.of("index", _sliced(input, basic), tensors).read("index")


def _setitem(input: Tensor, key: Any, value: Tensor | Number) -> None:
    """Write a number or a tensor, which is broadcast and cast, to what `tensor[key]` selects."""
    if (stream := current.pulse.stream) is not None:
        # A plain write to a tensor from outside goes through a view, which may be at any place.
        is_apart = stream.is_apart(input)
        if not is_apart or (current.recording and getattr(value, "requires_grad", False)):
            return stream.call(_assign_item, (input, key, value), {})
    return _assign_item(input, key, value)


def _assign_item(input: Tensor, key: Any, value: Tensor | Number) -> None:
    op = "indexed assignment"
    basic, tensors = parse_key(op, input, key)
    view = _sliced(input, basic)
    if tensors:
        _assign_at(op, view, tensors, as_values(op, value, input._dtype))
    elif isinstance(value, TensorBase):
        warn_of_lost_imaginary_part(op, value._dtype, input._dtype)
        assign(op, view, _fitted(op, value, view._layout.shape))
    else:
        check_fits(op, value, input._dtype)
        assign(op, view, value)


def _write_at(
    op: str, view: Tensor, tensors: dict[int, Tensor], values: Tensor, accumulate: bool = False
) -> None:
    selection = _Selection.of(op, view, tensors, assumed=1)
    if view._layout.device is META and selection.places[-1:] == (1,):
        # A mask without values is taken to select as many places as there are values for.
        after = selection.source.ndim - len(selection.indices) - selection.position
        count = values.shape[-after - 1] if values.ndim > after else 1
        selection = _Selection.of(op, view, tensors, count)
    selection.write(op, values, accumulate)


def _assign_at(op: str, view: Tensor, tensors: dict[int, Tensor], values: Tensor) -> None:
    (dim, mask), *others = tensors.items()
    is_fill = mask._dtype is dtypes.bool and not others and not values._layout.ndim
    if is_fill and mask._layout.device is view._layout.device:
        # No shape depends on the mask's values this way, so a compiled step can replay it.
        view.masked_fill_(with_ndim(mask, view._layout.ndim - dim), values)
    else:
        _write_at(op, view, tensors, values)


def check_same_dtype(op: str, input: Tensor, values: Tensor) -> None:
    layout_of(op, values)
    if values._dtype is not input._dtype:
        raise RuntimeError(
            f"{op}: the source is {values._dtype} but the destination is {input._dtype}; "
            "convert one with .to(dtype)"
        )


def _index_put(
    op: str, input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool
) -> Tensor:
    shape = input._layout.shape
    check_same_dtype(op, input, values)
    if not isinstance(indices, (tuple, list)):
        raise TypeError(f"{op}: indices is {type(indices).__name__}; pass a tuple of tensors")
    tensors, dim = {}, 0
    for index in indices:
        layout_of(op, index)
        index = as_index(op, index)
        check_mask(op, index, shape, dim)
        tensors[dim] = index
        dim += index._layout.ndim if index._dtype is dtypes.bool else 1
    if not 0 < len(indices) <= len(tensors) <= dim <= len(shape):
        raise IndexError(
            f"{op}: the indices cover {dim} dimensions of a tensor of shape {list(shape)}; "
            "pass at least one index, and at most one for each dimension"
        )
    if accumulate:
        _write_at(op, input, tensors, values, accumulate=True)
    else:
        _assign_at(op, input, tensors, values)
    return input


def index_put_(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`input[indices] = values`; or add the values, each time that an index occurs."""
    layout_of("index_put_", input)
    return _index_put("index_put_", input, indices, values, accumulate)


def index_put(
    input: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False
) -> Tensor:
    """`index_put_`, on a copy."""
    layout_of("index_put", input)
    return _index_put("index_put", input.clone(), indices, values, accumulate)


def coordinates(input: Tensor, assumed: int | None = None) -> tuple[Tensor, ...]:
    """For each dimension, the indices of the nonzero elements. A 0-dim tensor counts as 1-dim.

    On the meta device they number `assumed`, for a caller whose result has a shape either way.
    """
    if assumed is not None and input._layout.device is META:
        size = min(assumed, input._layout.size)
        return UNBIND.results(FIRST_NONZERO(with_ndim(input, 1), size=size, fill_value=0), dim=1)
    return UNBIND.results(NONZERO(with_ndim(input, 1)), dim=1)


@overload
def nonzero(input: Tensor, *, out: Out = None, as_tuple: Literal[False] = False) -> Tensor: ...
@overload
def nonzero(input: Tensor, *, as_tuple: Literal[True]) -> tuple[Tensor, ...]: ...
def nonzero(
    input: Tensor, *, out: Out = None, as_tuple: bool = False
) -> Tensor | tuple[Tensor, ...]:
    """The indices of the nonzero elements: a row for each, or `as_tuple` a vector a dimension."""
    layout_of("nonzero", input)
    if not as_tuple:
        return deliver("nonzero", NONZERO(input), out)
    if out is not None:
        raise RuntimeError("nonzero: out= holds one tensor; leave it out, or pass as_tuple=False")
    return coordinates(input)


def argwhere(input: Tensor) -> Tensor:
    """The indices of the nonzero elements, a row for each."""
    layout_of("argwhere", input)
    return NONZERO(input)


def broadcast_with_mask(op: str, input: Tensor, mask: Tensor) -> Shape:
    """The shape in which a tensor meets its mask, which must be bool."""
    shapes = layout_of(op, input).shape, layout_of(op, mask).shape
    if mask._dtype is not dtypes.bool:
        raise RuntimeError(f"{op}: the mask is {mask._dtype}; convert it with .bool()")
    return broadcast(op, shapes)


def masked_select(input: Tensor, mask: Tensor, *, out: Out = None) -> Tensor:
    """A vector of the elements where `mask` is true. The two broadcast together."""
    op = "masked_select"
    shape = broadcast_with_mask(op, input, mask) or (1,)
    indices = coordinates(EXPAND(mask, shape=shape))
    return deliver(op, INDEX(EXPAND(input, shape=shape), *indices, blame=op, wraps=False), out)


def _iter(input: Tensor) -> Iterator[Tensor]:
    if not input._layout.ndim:
        raise TypeError("iter: iteration over a 0-d tensor; use item() or unsqueeze(0)")
    return iter(input.unbind() if overrides(type(input)) else UNBIND.results(input, dim=0))


def _reversed(input: Tensor) -> Tensor:
    return input.flip(0) if input._layout.ndim else input


def _contains(input: Tensor, element: Tensor | Number) -> bool:
    if not isinstance(element, (TensorBase, *NUMBER_TYPES)):
        raise RuntimeError(f"in: cannot look for {element!r}; pass a tensor or a number")
    return bool(input.eq(element).any())


def _delitem(input: Tensor, key: Any) -> None:
    raise TypeError("del: a tensor does not support deleting items; select the ones to keep")


class Methods:
    argwhere = argwhere
    index_put = index_put
    index_put_ = index_put_
    masked_select = masked_select
    nonzero = nonzero

    __contains__ = _contains
    __delitem__ = _delitem
    __getitem__ = _getitem
    __iter__ = _iter
    __reversed__ = _reversed
    __setitem__ = _setitem
