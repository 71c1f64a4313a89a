"""Sizes and dimensions as users give them, checked and made canonical."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from typing import Any, SupportsIndex, TypeAlias, overload

from autobit.core.layout import Shape
from autobit.core.symbols import Sym, as_index

Dims: TypeAlias = int | Sequence[int]
MAX_DIMS = 64  # NumPy's limit


class UndeclaredShape(RuntimeError):
    """A kernel's results depend on values in a way that it did not declare."""


_item: Any = tuple.__getitem__


class Size(tuple[int, ...]):
    """The shape of a tensor."""

    __module__ = "autobit"  # where pickles look for it
    __slots__ = ()

    def numel(self) -> int:
        """The number of elements of a tensor with this shape."""
        return math.prod(self)

    @overload
    def __getitem__(self, key: SupportsIndex) -> int: ...
    @overload
    def __getitem__(self, key: slice) -> Size: ...
    def __getitem__(self, key: SupportsIndex | slice) -> int | Size:
        return Size(_item(self, key)) if type(key) is slice else _item(self, key)

    def __add__(self, other: tuple[int, ...]) -> Size:  # type: ignore[override]
        return Size(tuple(self) + other)

    def __repr__(self) -> str:
        return f"{Size.__module__}.Size({list(self)})"


def as_int(op: str, name: str, given: Any) -> int:
    try:
        return given if type(given) is int else as_index(given)
    except TypeError:
        raise TypeError(f"{op}: {name} is {given!r}; pass an integer") from None


def as_ints(op: str, given: Sequence[Any]) -> Shape:
    """The integers of a `*sizes` parameter, passed one by one or as one sequence."""
    if len(given) == 1 and isinstance(given[0], (tuple, list, range)):
        given = given[0]
    try:
        return tuple([n if type(n) is int else as_index(n) for n in given])
    except TypeError:
        raise TypeError(f"{op}: got {given!r}; pass integers, or one sequence of them") from None


def as_shape(op: str, given: Sequence[Any]) -> Shape:
    """Like `as_ints`, for the shape of a new tensor."""
    shape = as_ints(op, given)
    if len(shape) > MAX_DIMS or not all(0 <= n < 2**63 for n in shape):
        raise RuntimeError(
            f"{op}: shape {list(shape)} is invalid; pass at most {MAX_DIMS} sizes, none negative, "
            "that fit in int64"
        )
    return shape


def wrap_dim(op: str, dim: int, ndim: int) -> int:
    """A dimension counted from the front. A 0-dim tensor accepts 0 and -1."""
    if type(dim) is not int:
        dim = as_int(op, "dim", dim)
    ndim = ndim or 1
    if -ndim <= dim < ndim:
        return dim % ndim
    raise IndexError(f"{op}: dimension out of range: got {dim}; pass one in [{-ndim}, {ndim - 1}]")


def wrap_dims(op: str, dims: Dims, ndim: int) -> Shape:
    """Distinct dimensions counted from the front, in the order given."""
    if not isinstance(dims, (tuple, list, range)):
        return (wrap_dim(op, dims, ndim),)  # type: ignore[arg-type]
    wrapped = tuple([wrap_dim(op, dim, ndim) for dim in dims])
    if len(set(wrapped)) < len(wrapped):
        raise RuntimeError(f"{op}: dimensions {list(dims)} repeat; name each one once")
    return wrapped


def slice_bounds(item: slice, size: int) -> tuple[int, int, int]:
    """`item.indices(size)` for a positive step. It takes symbols too."""
    if Sym not in (type(size), type(item.start), type(item.stop)):
        return item.indices(size)

    def place(given: Any, default: int) -> int:
        bound = default if given is None else as_index(given)
        return max(bound + size, 0) if bound < 0 else size if bound >= size else bound

    return place(item.start, 0), place(item.stop, size), int(item.step or 1)


def reduced_shape(shape: Shape, dims: Shape, keepdim: bool) -> Shape:
    """What a reduction over `dims` leaves of `shape`."""
    return tuple([1 if d in dims else n for d, n in enumerate(shape) if keepdim or d not in dims])


def with_size(shape: Shape, dim: int, size: int) -> Shape:
    """`shape` with another size at `dim`. That of a 0-dim tensor stays as it is."""
    return shape and (*shape[:dim], size, *shape[dim + 1 :])


def broadcasts_to(shape: Shape, wider: Shape) -> bool:
    return len(shape) <= len(wider) and all(n in (1, m) for n, m in zip(shape[::-1], wider[::-1]))


def broadcast(op: str, shapes: Iterable[Sequence[int]]) -> Shape:
    """The shape to which all of `shapes` broadcast."""
    shapes = list(shapes)
    if len(shapes) == 2 and len(shapes[0]) == len(shapes[1]) and shapes[0] == shapes[1]:
        return tuple(shapes[0])
    result = [1] * max(map(len, shapes), default=0)
    for shape in shapes:
        for dim, size in enumerate(shape, len(result) - len(shape)):
            if result[dim] == 1:
                result[dim] = size
            elif size not in (1, result[dim]):
                listed = " and ".join(str(list(shape)) for shape in shapes)
                raise RuntimeError(
                    f"{op}: shapes {listed} do not broadcast: size {result[dim]} must match size "
                    f"{size} at dimension {dim}; make them equal, or one of them 1"
                )
    return tuple(result)
