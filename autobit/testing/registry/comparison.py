"""Comparisons and predicates."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import BOOL, INTEGERS, REAL, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.pointwise import binary, special_values, unary


def _unordered(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,), dtype=dt.complex64), 1), match="no order")


def _pairs(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[1, 2], [0, 2]]), make.of([1, 2]))
    yield Sample(make.of([1, 2]), make.of([1, 2]))
    yield Sample(make.of(special_values(make.dtype)), make.of(special_values(make.dtype)))
    yield Sample(make((0, 2)), make((0, 2)))


def _close_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 4)), make((4,)), rtol=0.3, atol=0.45)
    yield Sample(make.of([4, 8]), make.of([8, 4]), rtol=0.5, atol=0)
    for sample in _pairs(make):
        yield sample
        yield Sample(*sample.args, rtol=0, atol=0, equal_nan=True)


def _close_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,)), make((2,), dtype=dt.float64)), match="did not match")
    yield ErrorInput(Sample(make((2,)), make((2,)), rtol=-1), match="negative")
    yield ErrorInput(Sample(make((2,)), 1.0), TypeError, "expected a tensor")


OPINFOS = [
    binary("eq", np.equal, aliases=("__eq__",)),
    binary("ne", np.not_equal, aliases=("not_equal", "__ne__")),
    binary("lt", np.less, REAL, aliases=("less", "__lt__"), errors=_unordered),
    binary("le", np.less_equal, REAL, aliases=("less_equal", "__le__")),
    binary("gt", np.greater, REAL, aliases=("greater", "__gt__")),
    binary("ge", np.greater_equal, REAL, aliases=("greater_equal", "__ge__")),
    unary("isnan", np.isnan),
    unary("isinf", np.isinf, eager_in=BOOL + INTEGERS),
    unary("isfinite", np.isfinite, eager_in=BOOL + INTEGERS),
    unary("isreal", np.isreal),
    unary("signbit", np.signbit, REAL),
    OpInfo("isclose", _close_samples, np.isclose, errors=_close_errors),
    OpInfo("allclose", _close_samples, np.allclose, breaks_capture=True, needs_values=True),
    OpInfo("equal", _pairs, np.array_equal, breaks_capture=True, needs_values=True),
    unary("isposinf", np.isposinf, REAL, eager_in=BOOL + INTEGERS),
    unary("isneginf", np.isneginf, REAL, eager_in=BOOL + INTEGERS),
]
