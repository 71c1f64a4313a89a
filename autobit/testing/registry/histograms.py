"""Counts of the elements in bins."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import ALL, FLOATS, INTEGERS, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.tables import calls, refusals


def _bincount_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make(7, low=0, high=4))
    yield Sample(make(5, low=0, high=3), make(5, dtype=dt.float64), 6)
    yield Sample(make(0), minlength=2)


def _bincount_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make.of([1, -1])), match="non-negative")
    yield ErrorInput(Sample(make.of([2**60])), match="allocate")
    yield ErrorInput(Sample(make.of([1]), make(2)), match="one real weight")


def _histc(x: Any, bins: int, low: float = 0, high: float = 0) -> Any:
    return np.histogram(x, bins, None if low == high else (low, high))[0] * 1.0


def _histogram_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 4)), 3, weight=make((3, 4), low=1), density=True)
    yield Sample(make.of([0, 1, 1, 3, 4]), make.of([0, 1, 3]))
    yield Sample(make(6), 2, range=(-1, 1))
    yield Sample(make(()), 2)
    yield Sample(make(0), 2)


def _histogram(x: Any, bins: Any, weight: Any = None, **options: Any) -> Any:
    totals, edges = np.histogram(x, bins, weights=weight, **options)
    return totals * 1.0, edges


def _histogramdd_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((9, 2)), [2, 3], density=True)
    yield Sample(make((6, 2)), 2, range=[-1, 1, 0, 2])
    yield Sample(make((6, 2)), [make.of([-2, 0, 1]), make.of([-1, 2])])


def _histogramdd(x: Any, bins: Any, range: Any = None, density: bool = False) -> Any:
    spans: Any = range and np.reshape(range, (-1, 2))
    totals, edges = np.histogramdd(x, bins, spans, density)
    return totals, tuple(edges)


_WIDE = FLOATS[2:]

OPINFOS = [
    OpInfo(
        "bincount",
        _bincount_samples,
        np.bincount,
        INTEGERS,
        errors=_bincount_errors,
        differentiable=False,
        breaks_capture=True,
        needs_values=True,
        loops_in_vmap=True,
    ),
    OpInfo(
        "histc",
        calls([(3, 4), 3], [(9,), 4, -1, 1], [(), 3], [(0,), 2]),
        _histc,
        FLOATS,
        range_limits=dict.fromkeys(
            ("float32 large", "float32 small"),
            "an element's distance from the lowest edge is rounded, as in PyTorch",
        ),
        differentiable=False,
        errors=refusals(
            ([(2,), 0], RuntimeError, "bins is 0"), ([(2,), 2, 1, 0], RuntimeError, "in order")
        ),
        eager_in=ALL,
        loops_in_vmap=True,
    ),
    OpInfo(
        "histogram",
        _histogram_samples,
        _histogram,
        _WIDE,
        differentiable=False,
        eager_in=ALL,
        loops_in_vmap=True,
    ),
    OpInfo(
        "histogramdd",
        _histogramdd_samples,
        _histogramdd,
        _WIDE,
        differentiable=False,
        eager_in=ALL,
        loops_in_vmap=True,
    ),
]
