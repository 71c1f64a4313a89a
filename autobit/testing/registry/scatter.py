"""Gathers and scatters. The references are plain loops over the index."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.tensor import Tensor
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample


def _index(make: Maker, values: Any) -> Tensor:
    return make.of(values, dtype=dtypes.int64)


def _gather_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 3)), -1, _index(make, [[2, 0, 2, 1], [1, 1, 0, 1]]))
    yield Sample(make((2, 2, 3)), 0, make.index((1, 2, 2), 2).int())
    yield Sample(make(()), 0, make.index((), 1))
    yield Sample(make((2, 3)), 1, make.index((0, 2), 3))


def _gather_errors(make: Maker) -> Iterator[ErrorInput]:
    for index, pattern in [
        (_index(make, [[0, 3]]), "index 3 is out of bounds"),
        (_index(make, [[0, -1]]), "index -1 is out of bounds"),
        (_index(make, [0, 1]), "same number of dimensions"),
        (make.index((3, 1), 3), "no larger sizes"),
        (make((1, 2)), "long"),
    ]:
        yield ErrorInput(Sample(make((2, 3)), 1, index), RuntimeError, pattern)


def _places(index: Array, dim: int) -> Iterator[tuple[Any, Any]]:
    """Each position in `index`, and the position in the input that it names."""
    for position in np.ndindex(index.shape):
        place = list(position)
        if place:
            place[dim] = index[position]
        yield position, tuple(place)


def _gather(x: Array, dim: int, index: Array) -> Array:
    return np.array([x[place] for _, place in _places(index, dim)], x.dtype).reshape(index.shape)


def _scatter_samples(make: Maker) -> Iterator[Sample]:
    for sample in _gather_samples(make):
        yield Sample(*sample.args, make(tuple(size + 1 for size in sample.args[2].shape)))


def _scatter_option_samples(make: Maker) -> Iterator[Sample]:
    index = _index(make, [[1, 0], [1, 1]])
    yield Sample(make((2, 2)), 0, index, 1)
    yield Sample(make((2, 2)), 1, index, value=1, reduce="add")
    yield Sample(make((2, 2)), 0, index, make((2, 2)), reduce="multiply").values_only()


def _scatter_errors(make: Maker) -> Iterator[ErrorInput]:
    for sample, kind, pattern in _gather_errors(make):
        yield ErrorInput(Sample(*sample.args, make((3, 3))), kind, pattern)
    start = make((2, 3)), 1, make.index((2, 2), 3)
    yield ErrorInput(Sample(*start, make((2, 1))), RuntimeError, "does not fit src")
    yield ErrorInput(Sample(*start, make((2, 2)).double()), RuntimeError, "convert one")


def _scatter(x: Array, dim: int, index: Array, value: Any, reduce: str | None = None) -> Array:
    for position, place in _places(index, dim):
        new = value[position] if isinstance(value, np.ndarray) else x.dtype.type(value)
        x[place] = {None: new, "add": x[place] + new, "multiply": x[place] * new}[reduce]
    return x


def _select_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 2)), 1, _index(make, [2, 0, 2]))
    yield Sample(make((3, 2)), 0, make.index(4, 3).int())
    yield Sample(make(3), -1, make.index((), 3))
    yield Sample(make(()), 0, make.index(1, 1))
    yield Sample(make((0, 2)), 0, make.index(0, 1))


def _select_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3), 0, _index(make, [0, 3])), IndexError, "out of bounds")
    yield ErrorInput(Sample(make(3), 0, _index(make, [[0, 1]])), IndexError, "pass a vector")
    yield ErrorInput(Sample(make(3), 1, _index(make, [0, 1])), IndexError, "out of range")


def _slice_samples(make: Maker) -> Iterator[Sample]:
    for sample in _select_samples(make):
        x, dim, index = sample.args
        shape = list(x.shape)
        if shape:
            shape[dim] = index.numel()
        yield Sample(x, dim, index, make(tuple(shape)))


def _slice_errors(make: Maker) -> Iterator[ErrorInput]:
    for sample, kind, pattern in _select_errors(make):
        yield ErrorInput(Sample(*sample.args, make(2)), kind, pattern)
    sample = Sample(make((3, 2)), 0, make.index(2, 3), make((2, 1)))
    yield ErrorInput(sample, RuntimeError, r"pass one of shape \[2, 2\]")


def _add_samples(make: Maker) -> Iterator[Sample]:
    yield from _slice_samples(make)
    if make.dtype is not dtypes.bool:
        yield Sample(make(3), 0, make.index(4, 3), make(4), alpha=2)


def _slices(x: Array, dim: int) -> Array:
    return np.moveaxis(np.atleast_1d(x), dim, 0)


def _index_add(x: Array, dim: int, index: Array, source: Array, alpha: int = 1) -> Array:
    for place, part in zip(index.flat, _slices(source, dim)):
        _slices(x, dim)[place] += x.dtype.type(alpha) * part
    return x


def _index_copy(x: Array, dim: int, index: Array, source: Array) -> Array:
    for place, part in zip(index.flat, _slices(source, dim)):
        _slices(x, dim)[place] = part
    return x


def _fill_samples(make: Maker) -> Iterator[Sample]:
    for sample in _select_samples(make):
        yield Sample(*sample.args, make(()))
    yield Sample(make((2, 3)), 1, _index(make, [-1, 0]), 1)


def _index_fill(x: Array, dim: int, index: Array, value: Any) -> Array:
    _slices(x, dim)[index] = value
    return x


def _take_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), make.index((2, 4), 6, low=-6))
    yield Sample(make(()), make.index((), 1))
    yield Sample(make(0), make.index(0, 1))


def _along_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 1, 3)), make.index((1, 2, 2), 3, low=-3), 2)
    yield Sample(make((2, 3)), make.index((2, 2), 6), None)


def _take_along(x: Array, index: Array, dim: int | None) -> Array:
    return np.take_along_axis(x, index.ravel() if dim is None else index, dim)


def _masked_samples(make: Maker) -> Iterator[Sample]:
    for shape, mask_shape in ((2, 3), (2, 3)), ((2, 3), (3,)), ((3,), (2, 3)), ((), ()):
        yield Sample(make(shape), make.mask(mask_shape), make((3, 2)))


def _masked_errors(make: Maker) -> Iterator[ErrorInput]:
    everywhere = make.of([1, 1, 1], dtype=dtypes.bool)
    yield ErrorInput(Sample(make(3), everywhere, make(2)), RuntimeError, "selects 3 elements")


def _masked_scatter(x: Array, mask: Array, source: Array) -> Array:
    x, mask = (array.copy() for array in np.broadcast_arrays(x, mask))
    np.place(x, mask, source)
    return x


OPINFOS = [
    OpInfo("gather", _gather_samples, _gather, errors=_gather_errors),
    OpInfo(
        "scatter",
        lambda make: [*_scatter_samples(make), *_scatter_option_samples(make)],
        _scatter,
        errors=_scatter_errors,
        eager_in=("in_place",),
    ),
    OpInfo(
        "scatter_add",
        _scatter_samples,
        lambda *args: _scatter(*args, reduce="add"),  # type: ignore[misc]
        errors=_scatter_errors,
        eager_in=("in_place",),
    ),
    OpInfo(
        "index_select",
        _select_samples,
        lambda x, dim, index: x.take(index.ravel(), dim) if x.ndim else x,
        errors=_select_errors,
    ),
    OpInfo("index_add", _add_samples, _index_add, errors=_slice_errors, eager_in=("in_place",)),
    OpInfo("index_copy", _slice_samples, _index_copy, errors=_slice_errors, eager_in=("in_place",)),
    OpInfo("index_fill", _fill_samples, _index_fill, eager_in=("in_place",)),
    OpInfo("take", _take_samples, np.take),
    OpInfo("take_along_dim", _along_samples, _take_along),
    OpInfo(
        "masked_scatter",
        _masked_samples,
        _masked_scatter,
        errors=_masked_errors,
        breaks_capture=True,
    ),
]
