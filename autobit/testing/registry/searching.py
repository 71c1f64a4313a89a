"""Bisection, membership, and distinct elements."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import ALL, FLOATS, INTEGERS, REAL, Maker, OpInfo, Sample
from autobit.testing.tables import refusals


def _search_samples(make: Maker) -> Iterator[Sample]:
    rows, values = [[0, 1, 1, 3, 5], [1, 2, 4, 4, 4]], [[1, 6, 2], [4, 0, 3]]
    yield Sample(make.of(rows), make.of(values))
    yield Sample(make.of(rows), make.of(values), side="right")
    yield Sample(make.of(rows[0]), 300, right=True)
    yield Sample(make.of([5, 1, 3]), make.of(values), sorter=make.of([1, 2, 0], dtype=dt.int64))
    yield Sample(make((2, 0)), make((2, 2)))
    if make.dtype.is_floating_point:
        yield Sample(make.of([[0, np.inf, np.nan]]), make.of([[np.nan, np.inf, 1]]))


def _searchsorted(
    edges: Any, x: Any, right: bool = False, side: Any = "left", sorter: Any = None
) -> Any:
    if edges.ndim > 1:
        return np.array([_searchsorted(*pair, right, side) for pair in zip(edges, x)])
    return np.searchsorted(edges, x, "right" if right else side, sorter)


def _bucket_samples(make: Maker) -> Iterator[Sample]:
    for right in (False, True):
        yield Sample(make.of([[0, 1], [2, 7]]), make.of([1, 2, 2, 5]), right=right)


def _isin_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[0, 1], [2, 7]]), make.of([[7, 1, 7]]))
    yield Sample(make.of([0, 1]), 257, invert=True)
    yield Sample(1, make.of([0, 1]))
    yield Sample(make(2), make(0))


def _unique_samples(make: Maker) -> Iterator[Sample]:
    both = {"return_inverse": True, "return_counts": True}
    yield Sample(make.distinct((2, 2)), **both)
    for dim in (None, 0, -1):
        repeats = make.of([[2, 2, 0, 2], [2, 2, 0, 2], [1, 1, 3, 1]])
        yield Sample(repeats, dim=dim, **both).values_only()
    yield Sample(make(()), **both)
    yield Sample(make(0), **both)


def _unique(x: Any, dim: int | None = None, **wanted: Any) -> Any:
    values, inverse, counts = np.unique(x, axis=dim, **wanted)
    return values, inverse.reshape(x.shape if dim is None else -1), counts


def _unique_consecutive(x: Any, dim: int | None = None, **wanted: bool) -> Any:
    slices = x.ravel() if dim is None else np.moveaxis(x, dim, 0)
    counts = np.array([len(list(run)) for _, run in itertools.groupby(slices.tolist())], np.int64)
    inverse = np.arange(len(counts)).repeat(counts)
    return x.take(counts.cumsum() - 1, dim), inverse.reshape(x.shape if dim is None else -1), counts


_NUMBERS = INTEGERS + FLOATS

OPINFOS = [
    OpInfo(
        "searchsorted",
        _search_samples,
        _searchsorted,
        _NUMBERS,
        errors=refusals(([(2, 3), (3, 3)], RuntimeError, "match"), tensors=2),
        eager_in=FLOATS,
    ),
    OpInfo(
        "bucketize",
        _bucket_samples,
        lambda x, edges, right: np.digitize(x, edges, not right),
        _NUMBERS,
        errors=refusals(([(2,), (2, 2)], RuntimeError, "vector"), tensors=2),
    ),
    OpInfo("isin", _isin_samples, np.isin, eager_in=ALL, loops_in_vmap=True),
    OpInfo("unique", _unique_samples, _unique, REAL, breaks_capture=True, needs_values=True),
    OpInfo(
        "unique_consecutive",
        _unique_samples,
        _unique_consecutive,
        breaks_capture=True,
        needs_values=True,
    ),
]
