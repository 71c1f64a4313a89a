"""Exponentials normalised along a dimension."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.testing.opinfo import FLOATS, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.registry.reductions import dim_errors, over_dims


def _samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 2)), 1)
    yield Sample(make((2, 3)), dim=-1)
    yield Sample(make(()), 0)
    yield Sample(make((0, 3)), 0)
    yield Sample(make.of([[200, 199], [-np.inf, 1], [-np.inf, -np.inf]]), 1).values_only()


def _errors(make: Maker) -> Iterator[ErrorInput]:
    yield from dim_errors(make)
    yield ErrorInput(Sample(make.index(3, 5), 0), NotImplementedError, "floating-point")


def _softmax(x: Any, dim: int) -> Any:
    return np.exp(x) / over_dims(np.sum)(np.exp(x), dim, keepdim=True)


OPINFOS = [
    OpInfo("softmax", _samples, _softmax, FLOATS, errors=_errors),
    OpInfo("log_softmax", _samples, lambda x, dim: np.log(_softmax(x, dim)), FLOATS),
]
