"""Running sums and products, and the whole product."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autobit.testing.opinfo import Function, Maker, OpInfo, Sample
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


OPINFOS = [
    OpInfo("cumsum", _samples, _running(np.cumsum), errors=dim_errors),
    OpInfo("cumprod", _samples, _running(np.cumprod)),
    OpInfo("prod", _prod_samples, over_dims(np.prod), errors=dim_errors),
]
