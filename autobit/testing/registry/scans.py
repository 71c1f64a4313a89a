"""Running sums and products, and the whole product."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.testing.opinfo import COMPLEX, INEXACT, REAL, Function, Maker, OpInfo, Sample
from autobit.testing.registry.reductions import dim_errors, over_dims


def _samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 5)), 1)
    yield Sample(make.of([[2, 0, 1], [0, 0, 3], [1, 2, 2]]), dim=-2)
    yield Sample(make(()), 0)
    yield Sample(make((0, 3)), 0)


def _prod_samples(make: Maker) -> Iterator[Sample]:
    yield from _samples(make)
    yield Sample(make.of([[2, 0], [1, 3]]))
    yield Sample(make((2, 3)), 0, keepdim=True)


def _running(function: Function) -> Function:
    return lambda x, dim: function(np.atleast_1d(x), dim).reshape(x.shape)


def _extreme_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.distinct((4, 2)), 0)
    yield Sample(make(()), -1)
    yield Sample(make((2, 0)), 1)
    tied = [1, 1, 0, 0, np.nan, 2, np.nan] if make.dtype.is_floating_point else [1, 1, 0, 0, 1]
    yield Sample(make.of(tied), 0).values_only()


def _records(position: Function) -> Function:
    def reference(x: Any, dim: int) -> Any:
        if not (x.ndim and x.size):
            return x, np.zeros(x.shape, np.int64)
        indices = np.apply_along_axis(
            lambda row: [n - position(row[n::-1]) for n in range(len(row))], dim, x
        )
        return np.take_along_axis(x, indices, dim), indices

    return reference


def _log_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 5), low=-1, high=1), 1)
    yield Sample(make(()), 0)
    yield Sample(make((0, 3)), 0)
    if make.dtype.is_floating_point:
        yield Sample(make.of([-np.inf, -np.inf, 1, 200, np.inf, np.inf, np.nan]), 0).values_only()


def _logcumsumexp(x: Any, dim: int) -> Any:
    return np.log(np.exp(x).cumsum(dim))


OPINFOS = [
    OpInfo("cumsum", _samples, _running(np.cumsum), errors=dim_errors),
    OpInfo("cumprod", _samples, _running(np.cumprod), eager_in=COMPLEX),
    OpInfo("prod", _prod_samples, over_dims(np.prod), errors=dim_errors, eager_in=COMPLEX),
    OpInfo("cummax", _extreme_samples, _records(np.argmax), REAL, errors=dim_errors),
    OpInfo("cummin", _extreme_samples, _records(np.argmin), REAL),
    OpInfo("logcumsumexp", _log_samples, _running(_logcumsumexp), INEXACT, eager_in=COMPLEX),
]
