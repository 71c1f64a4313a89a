"""Random numbers. Where there is a reference, the samples leave nothing to chance."""

from __future__ import annotations

import math
from collections.abc import Iterator
from functools import partial

import numpy as np

from autobit.core import dtypes
from autobit.testing.opinfo import (
    ALL,
    FLOATS,
    INEXACT,
    NARROW,
    NUMERIC,
    REAL,
    ErrorInput,
    Maker,
    OpInfo,
    Sample,
)
from autobit.testing.registry.factories import like_samples, shape_errors, shape_samples

_random = partial(OpInfo, random=True)
_factory = partial(_random, differentiable=False)


def _inexact_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from shape_errors(make)
    yield ErrorInput(Sample(2, dtype=dtypes.int64), NotImplementedError, "randint")
    yield ErrorInput(Sample(2, generator=0), TypeError, "autobit.Generator")


def _randint_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(3, 3, (2,)), RuntimeError, "less than high")
    yield ErrorInput(Sample(257, (2,), dtype=dtypes.uint8), RuntimeError, "out of bounds")
    yield ErrorInput(Sample(2**24 + 2, (2,), dtype=dtypes.float32), RuntimeError, "out of bounds")
    yield ErrorInput(Sample(0.5, 3, (2,)), TypeError, "pass an integer")
    yield ErrorInput(Sample(0, 3), TypeError, "size is missing")


def _randperm_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(-1), RuntimeError, "none negative")
    yield ErrorInput(Sample(200, dtype=dtypes.int8), RuntimeError, "out of bounds")


def _normal_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 1)), make.of([0, 0, 0], dtype=make.dtype.to_real())).values_only()
    yield Sample(make(()), 0.0).values_only()
    yield Sample(1.5, 0, (2, 0), dtype=make.dtype)


def _normal_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(2), -1.0), RuntimeError, "at least 0")
    yield ErrorInput(Sample(0.0, make.of([1, math.nan])), RuntimeError, "at least 0")
    yield ErrorInput(Sample(make(2), 1j), RuntimeError, "std is complex")
    yield ErrorInput(Sample(make(2), make(3, low=0)), RuntimeError, "broadcast")
    yield ErrorInput(Sample(0.0, 1.0), TypeError, "size")


def _bernoulli_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(2), 1.5), RuntimeError, r"\[0, 1\]")
    yield ErrorInput(Sample(make(2), make.of([0.5, math.nan])), RuntimeError, r"\[0, 1\]")
    yield ErrorInput(Sample(make(2), make.index(2, 2)), RuntimeError, "floating-point")
    yield ErrorInput(Sample(make(1), make.of([0, 1])), RuntimeError, "does not broadcast")


def _multinomial_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[0, 0, 3], [0.5, 0, 0]]), 4, replacement=True)
    yield Sample(make.of([0, 2, 0]), 1)
    yield Sample(make((0, 3)), 2)


def _multinomial_errors(make: Maker) -> Iterator[ErrorInput]:
    for weight in -1, math.inf, math.nan:
        yield ErrorInput(Sample(make.of([1, weight]), 1), RuntimeError, "finite weights")
    yield ErrorInput(Sample(make.of([0, 0]), 1, True), RuntimeError, "0 positive weights")
    yield ErrorInput(Sample(make.of([0, 1]), 2), RuntimeError, "1 positive weights")
    yield ErrorInput(Sample(make.of([1, 1]), 3), RuntimeError, "cannot sample 3")
    yield ErrorInput(Sample(make.of([[[1]]]), 1), RuntimeError, "1 or 2 dimensions")


def _uniform_errors(make: Maker) -> Iterator[ErrorInput]:
    for bounds in (1, 0), (0, math.inf), (-3e38, 3e38):
        yield ErrorInput(Sample(make(2), *bounds), RuntimeError, "no range")
    yield ErrorInput(Sample(make.index(2, 3)), NotImplementedError, "floating-point")
    yield ErrorInput(Sample(make(1).expand(3)), RuntimeError, "single memory location")


def _fill_samples(make: Maker, arguments: tuple[float, ...]) -> Iterator[Sample]:
    for shape in (2, 3), (), (0, 2):
        yield Sample(make(shape), *arguments)


OPINFOS = [
    _factory(
        "rand",
        shape_samples,
        np.empty,
        INEXACT,
        uninitialized=True,
        errors=_inexact_errors,
        eager_in=NARROW,
    ),
    _factory(
        "randn",
        shape_samples,
        np.empty,
        INEXACT,
        uninitialized=True,
        errors=_inexact_errors,
        eager_in=ALL,
    ),
    _factory("rand_like", like_samples, None, INEXACT, eager_in=NARROW),
    _factory("randn_like", like_samples, None, INEXACT, eager_in=ALL),
    _factory(
        "randint",
        lambda make: [Sample(1, 2, shape, dtype=make.dtype) for shape in ((2, 3), (), (0,))],
        lambda low, high, shape, dtype: np.full(shape, low, dtype),
        errors=_randint_errors,
        eager_in=ALL,
    ),
    _factory(
        "randint_like",
        partial(_fill_samples, arguments=(1, 2)),
        lambda x, low, high: np.full_like(x, low),
        eager_in=ALL,
    ),
    _factory(
        "randperm",
        lambda make: [Sample(n, dtype=make.dtype) for n in (1, 0)],
        np.arange,
        NUMERIC,
        errors=_randperm_errors,
        eager_in=ALL,
    ),
    _random(
        "normal",
        _normal_samples,
        lambda mean, std, size=(), dtype=None: mean + std + np.zeros(size, dtype),
        INEXACT,
        without=("in_place",),
        errors=_normal_errors,
        eager_in=ALL,
    ),
    _random(
        "bernoulli",
        lambda make: [Sample(make.of([[0, 1], [1, 1]])).values_only(), Sample(make(3), 1.0)],
        lambda x, p=None: x if p is None else np.full_like(x, p),
        FLOATS,
        without=("in_place",),
        errors=_bernoulli_errors,
    ),
    _factory(
        "multinomial",
        _multinomial_samples,
        lambda x, count, replacement=False: x.argmax(-1)[..., None].repeat(count, -1),
        FLOATS,
        errors=_multinomial_errors,
        eager_in=ALL,
    ),
    _random(
        "uniform_",
        partial(_fill_samples, arguments=(-1, 3)),
        None,
        INEXACT,
        errors=_uniform_errors,
        eager_in=NARROW,
    ),
    _random(
        "normal_",
        partial(_fill_samples, arguments=(1.5, 0)),
        lambda x, mean, std: np.full_like(x, mean),
        INEXACT,
        errors=lambda make: [ErrorInput(Sample(make(2), 0, -1), RuntimeError, "at least 0")],
        eager_in=ALL,
    ),
    _random(
        "bernoulli_",
        lambda make: [
            Sample(make((2, 3)), make.of([0, 1, 1], dtype=dtypes.float32, constant=True))
        ],
        lambda x, p: np.broadcast_to(p, x.shape).astype(x.dtype),
        REAL,
        check_dtype=False,
        errors=_bernoulli_errors,
    ),
    _random(
        "random_",
        partial(_fill_samples, arguments=(1, 2)),
        lambda x, low, high: np.full_like(x, low),
        errors=lambda make: [ErrorInput(Sample(make(2), 3, 1), RuntimeError, "less than high")],
        eager_in=ALL,
    ),
    _random(
        "exponential_",
        partial(_fill_samples, arguments=(2,)),
        None,
        FLOATS,
        errors=lambda make: [ErrorInput(Sample(make(2), 0), RuntimeError, "above 0")],
    ),
    _random(
        "poisson",
        lambda make: [Sample(make.of([0, 0])).values_only()],
        lambda x: x,
        FLOATS,
        errors=lambda make: [ErrorInput(Sample(make.of([1, -1])), match="rate holds -1")],
        eager_in=ALL,
    ),
    _factory(
        "binomial",
        lambda make: [Sample(make.of([3, 5]), make.of([[0], [1]]))],
        np.multiply,
        FLOATS,
        errors=lambda make: [ErrorInput(Sample(make.of(1), make.of(2)), match="prob holds 2")],
        eager_in=ALL,
    ),
    *(
        _factory(
            name,
            lambda make: [Sample(make(3, constant=True), 0.5)],
            None,
            FLOATS,
            eager_in=ALL if name == "log_normal_" else (),
        )
        for name in ("cauchy_", "geometric_", "log_normal_")
    ),
]
