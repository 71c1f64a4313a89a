"""`tensor[key]`, assignment to it, and selection by a mask."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import ErrorInput, Maker, OpInfo, Sample

_ALL = slice(None)


def _basic_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 4)), (-1, None, ..., slice(1, 9, 2)))
    yield Sample(make((3, 2)), 1)
    yield Sample(make((3, 2)), (slice(2, 1), 0))
    yield Sample(make(()), ...)


def _advanced_keys(make: Maker) -> Iterator[tuple[Any, tuple[int, ...]]]:
    """Keys for shape (3, 2, 3), each with a shape that broadcasts to what it selects."""
    yield (_ALL, _ALL, make.of([2, -1, 0], dtype=dtypes.int64)), (2, 3)
    yield (make.index((2, 1), 3), _ALL, make.index(2, 3, low=-3)), (2, 2, 2)
    yield make.mask((3, 2)), (3,)
    yield (slice(1, None), make.mask(2)), ()
    yield (None, [2, 0], ..., True), (1, 1, 1, 1, 3)
    yield make.index(0, 3), (2, 3)


def _advanced_samples(make: Maker) -> Iterator[Sample]:
    for key, _ in _advanced_keys(make):
        yield Sample(make((3, 2, 3)), key)


def _key_errors(make: Maker) -> Iterator[ErrorInput]:
    for key, kind, pattern in [
        (3, IndexError, "index 3 is out of bounds for dimension 0 with size 3"),
        ((0, 0, 0), IndexError, "too many indices"),
        ((..., ...), IndexError, "single ellipsis"),
        (slice(None, None, -1), ValueError, "greater than zero"),
        (slice(0.5), TypeError, "integers or None"),
        (0.5, IndexError, "not an index"),
        ([0.5], IndexError, "not an index"),
        ("a", IndexError, "not an index"),
        (make(2), IndexError, "not an index"),
        ([0, -4], IndexError, "index -4 is out of bounds"),
        (([0, 1], [1, 2]), IndexError, "index 2 is out of bounds"),
        (([0, 1], [0, 1, 1]), IndexError, "do not broadcast"),
        (make.mask(2), IndexError, "shape of the mask"),
    ]:
        yield ErrorInput(Sample(make((3, 2)), key), kind, pattern)


def _assignment_samples(make: Maker) -> Iterator[Sample]:
    for key, shape in _advanced_keys(make):
        yield Sample(make((3, 2, 3)), key, make(shape))
    yield Sample(make((3, 4)), (_ALL, slice(1, 3)), make((1, 1, 2)))
    yield Sample(make(()), ..., make(()))
    for key in 1, [0, 2], make.mask((3, 2)):
        yield Sample(make((3, 2)), key, 1)


def _assignment_errors(make: Maker) -> Iterator[ErrorInput]:
    for sample, kind, pattern in _key_errors(make):
        yield ErrorInput(Sample(*sample.args, 1), kind, pattern)
    for key in 0, [0, 1], make.mask(3):
        yield ErrorInput(Sample(make((3, 2)), key, make(3)), RuntimeError, "cannot be broadcast")
        yield ErrorInput(Sample(make((3, 2)), key, [1, 2]), TypeError, "tensor or a number")
        yield ErrorInput(Sample(make((3, 2)), key, 1j), RuntimeError, "cannot be converted")


def _assigned(x: Array, key: Any, values: Any) -> Array:
    x[key] = values
    return x


def _put_samples(make: Maker) -> Iterator[Sample]:
    for accumulate in True, False:
        rows = make.of([2, 0, -1], dtype=dtypes.int64)
        yield Sample(make((3, 2)), (rows,), make((3, 2)), accumulate)
    yield Sample(make((3, 2)), (make.index((2, 1), 3), make.index(3, 2)), make(3), accumulate=True)
    yield Sample(make((3, 2)), (make.mask(3),), make(()), accumulate=True)
    yield Sample(make((3, 2)), (make.mask(3),), make(()))
    yield Sample(make((3, 2)), (make.index((), 3),), make(2))


def _put_errors(make: Maker) -> Iterator[ErrorInput]:
    x, index = make(3), make.of([0, 3], dtype=dtypes.int64)
    yield ErrorInput(Sample(x, (index,), make(2), True), IndexError, "out of bounds")
    yield ErrorInput(Sample(x, (index, index), make(2)), IndexError, "cover 2 dimensions")
    yield ErrorInput(Sample(x, (index,), make(2).double()), RuntimeError, "convert one")
    yield ErrorInput(Sample(x, index, make(2)), TypeError, "tuple of tensors")


def _put(x: Array, indices: Any, values: Array, accumulate: bool = False) -> Array:
    if not accumulate:
        return _assigned(x, indices, values)
    np.add.at(x, indices, values)
    return x


def _nonzero_samples(make: Maker, **options: bool) -> Iterator[Sample]:
    for values in [[0, 2, 0], [1, 0, 3]], [0, 0], 0, 5, np.zeros((0, 2)):
        yield Sample(make.of(values), **options)


def _select_samples(make: Maker) -> Iterator[Sample]:
    for shape, mask_shape in ((2, 3), (2, 3)), ((3,), (2, 1)), ((), ()), ((0,), (1,)):
        yield Sample(make(shape), make.mask(mask_shape))


def _selected(x: Array, mask: Array) -> Array:
    return np.extract(*np.broadcast_arrays(mask, x))


OPINFOS = [
    OpInfo("__getitem__", _basic_samples, lambda x, key: x[key], view="always", errors=_key_errors),
    OpInfo(
        "__getitem__",
        _advanced_samples,
        lambda x, key: x[key],
        variant="advanced",
        breaks_capture=True,
        needs_values=True,
    ),
    OpInfo(
        "__setitem__",
        _assignment_samples,
        _assigned,
        writes_to=(0,),
        errors=_assignment_errors,
        breaks_capture=True,
    ),
    OpInfo("__reversed__", lambda make: [Sample(make((3, 2)))], np.flipud),
    OpInfo("index_put", _put_samples, _put, errors=_put_errors, eager_in=("in_place",)),
    OpInfo(
        "nonzero",
        _nonzero_samples,
        np.argwhere,
        aliases=("argwhere",),
        differentiable=False,
        breaks_capture=True,
        needs_values=True,
    ),
    OpInfo(
        "nonzero",
        lambda make: _nonzero_samples(make, as_tuple=True),
        lambda x, as_tuple: np.atleast_1d(x).nonzero(),
        variant="as_tuple",
        without=("out",),
        differentiable=False,
        breaks_capture=True,
        needs_values=True,
    ),
    OpInfo(
        "masked_select",
        _select_samples,
        _selected,
        errors=lambda make: [ErrorInput(Sample(make(2), make(2)), RuntimeError, "bool")],
        breaks_capture=True,
        needs_values=True,
    ),
]
