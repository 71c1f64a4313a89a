"""New tensors of one value, or of evenly spaced ones."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.testing.opinfo import NUMERIC, ErrorInput, Maker, OpInfo, Sample

_SHAPES = (2, 3), (), (0, 3)
_factory = partial(OpInfo, differentiable=False)


def _with_value(value: Any, make: Maker) -> tuple[Any, ...]:
    return () if value is None else (value * 1j if make.dtype.is_complex else value,)


def shape_samples(make: Maker, value: Any = None) -> Iterator[Sample]:
    for shape in _SHAPES:
        yield Sample(shape, *_with_value(value, make), dtype=make.dtype)


def like_samples(make: Maker, value: Any = None) -> Iterator[Sample]:
    for shape in _SHAPES:
        yield Sample(make(shape), *_with_value(value, make))
    yield Sample(make.mask(3), *_with_value(value, make), dtype=make.dtype)


def _new_samples(make: Maker, value: Any = None) -> Iterator[Sample]:
    for shape in _SHAPES:
        yield Sample(make(4), shape, *_with_value(value, make))
    yield Sample(make.mask(4), (2,), *_with_value(value, make), dtype=make.dtype)


def _new(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args, dtype=None: function(*args, dtype=dtype or x.dtype)


def shape_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(), TypeError, "pass the size")
    yield ErrorInput(Sample(2, -1), RuntimeError, "none negative")
    yield ErrorInput(Sample(2.5), TypeError, "pass integers")
    yield ErrorInput(Sample(2**40, 2**40), RuntimeError, "cannot allocate")
    yield ErrorInput(Sample(2**50), RuntimeError, "cannot allocate")


def _full_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample((2,), 300, dtype=dtypes.uint8), RuntimeError, "overflow")
    yield ErrorInput(Sample((2,), 1j, dtype=dtypes.float32), RuntimeError, "overflow")
    yield ErrorInput(Sample((2,), make(2)), TypeError, "0-dim")


def _strided_samples(make: Maker) -> Iterator[Sample]:
    for shape, strides in ((2, 3), (1, 4)), ((), ()), ((0, 2), (2, 1)):
        yield Sample(shape, strides, dtype=make.dtype)


def _strided_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample((2, 3), (1,)), RuntimeError, "one for each")
    yield ErrorInput(Sample((2,), (-1,)), RuntimeError, "none negative")


def _in_dtype(*calls: tuple[Any, ...]) -> Callable[[Maker], list[Sample]]:
    return lambda make: [Sample(*args, dtype=make.dtype) for args in calls]


def _arange_samples(make: Maker) -> Iterator[Sample]:
    yield from _in_dtype((1, 9, 3), (4,), (5, 0, -2), (3, 3))(make)
    if make.dtype is dtypes.float32:
        yield from (Sample(0, 1, 0.125), Sample(2.5), Sample(2**62, 2**62 + 3))


def _arange_errors(make: Maker) -> Iterator[ErrorInput]:
    for bounds in (3, 0), (0, 3, 0), (0, math.inf), (0, math.nan), (0, 3, math.inf):
        yield ErrorInput(Sample(*bounds), RuntimeError, "cannot go from")
    yield ErrorInput(Sample(2**62), RuntimeError, "cannot allocate")
    yield ErrorInput(Sample(2**64), RuntimeError, "overflow")
    yield ErrorInput(Sample(1j), RuntimeError, "real number")
    yield ErrorInput(Sample(2, dtype=dtypes.bool), NotImplementedError, "bools")


def _spaced_samples(make: Maker) -> Iterator[Sample]:
    yield from _in_dtype((0, 2, 3), (2, 1, 1), (0, 1, 0))(make)
    if dtypes.is_inexact(make.dtype):
        yield Sample(make(()), make(()), 6, dtype=make.dtype)
    if make.dtype is dtypes.complex64:
        yield Sample(-1, 1j, 4)


def _spaced_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(0, 1, -1), RuntimeError, "non-negative")
    yield ErrorInput(Sample(0, 1, 2.0), TypeError, "pass an integer")
    yield ErrorInput(Sample(make(2), 1, 3), RuntimeError, "0-dim")
    yield ErrorInput(Sample(0, 1j, 3, dtype=dtypes.float32), RuntimeError, "complex dtype")


OPINFOS = [
    _factory("empty", shape_samples, np.empty, uninitialized=True, errors=shape_errors),
    _factory("zeros", shape_samples, np.zeros, errors=shape_errors),
    _factory("ones", shape_samples, np.ones, errors=shape_errors),
    _factory("full", partial(shape_samples, value=3), np.full, errors=_full_errors),
    _factory("empty_like", like_samples, np.empty_like, uninitialized=True),
    _factory("zeros_like", like_samples, np.zeros_like),
    _factory("ones_like", like_samples, np.ones_like),
    _factory("full_like", partial(like_samples, value=2.5), np.full_like),
    _factory("new_empty", _new_samples, _new(np.empty), uninitialized=True),
    _factory("new_zeros", _new_samples, _new(np.zeros)),
    _factory("new_ones", _new_samples, _new(np.ones)),
    _factory("new_full", partial(_new_samples, value=3), _new(np.full)),
    _factory(
        "empty_strided",
        _strided_samples,
        lambda shape, strides, dtype: np.empty(shape, dtype),
        uninitialized=True,
        errors=_strided_errors,
    ),
    _factory(
        "new_empty_strided",
        lambda make: [Sample(make(2), *sample.args) for sample in _strided_samples(make)],
        lambda x, shape, strides: np.empty(shape, x.dtype),
        uninitialized=True,
    ),
    _factory("scalar_tensor", _in_dtype((2,), (0.0,)), np.array),
    _factory(
        "eye",
        _in_dtype((2, 3), (3, 2), (3,), (0,)),
        np.eye,
        errors=lambda make: [ErrorInput(Sample(2, -1), RuntimeError, "none negative")],
    ),
    _factory("arange", _arange_samples, np.arange, NUMERIC, errors=_arange_errors),
    _factory(
        "linspace",
        _spaced_samples,
        np.linspace,
        NUMERIC,
        errors=_spaced_errors,
        follows_default_device=True,
    ),
    _factory(
        "logspace",
        _spaced_samples,
        np.logspace,
        NUMERIC,
        errors=_spaced_errors,
        follows_default_device=True,
    ),
    OpInfo(
        "empty_permuted",
        lambda make: [Sample((2, 3), (1, 0), dtype=make.dtype)],
        lambda size, order, dtype: np.empty(size, dtype),
        differentiable=False,
        uninitialized=True,
    ),
]
