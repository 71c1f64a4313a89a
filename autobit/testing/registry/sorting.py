"""Elements in order along a dimension."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import FLOATS, REAL, ErrorInput, Maker, OpInfo, Sample


def _sort(x: Any, dim: int = -1, descending: bool = False, stable: bool = False) -> Any:
    if not x.size or not x.ndim:
        return x, np.zeros(x.shape, np.int64)

    def ranked(row: Any) -> list[int]:
        keys = [(value != value, value if value == value else 0) for value in row.tolist()]
        return sorted(range(len(row)), key=keys.__getitem__, reverse=descending)

    indices = np.apply_along_axis(ranked, dim, x)
    return np.take_along_axis(x, indices, dim), indices


def _topk(x: Any, k: int, dim: int = -1, largest: bool = True) -> Any:
    return tuple(part.take(range(k), dim) if x.ndim else part for part in _sort(x, dim, largest))


def _sort_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.distinct((3, 2, 2)), 0, descending=True)
    yield Sample(make.distinct((2, 4)))
    yield Sample(make(()))
    yield Sample(make((0, 3)), 0)
    tied = [1, np.nan, 0, np.inf, np.nan, 1, -0.0] if make.dtype.is_floating_point else [1, 0, 1, 0]
    for descending in (False, True):
        yield Sample(make.of(tied), stable=True, descending=descending).values_only()


def _topk_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[1, 0], [0, 1]]), 1, 0)
    yield Sample(make((3,)), 0)
    yield Sample(make(()), 1)
    if make.dtype is not dt.bool:  # no more than two are distinct
        yield Sample(make.distinct((4, 2)), 3, 0)
        yield Sample(make.distinct((2, 4)), 2, largest=False)
        for largest in (False, True):
            yield Sample(make.distinct((50, 2)), 3, 0, largest).values_only()


def _sort_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,)), 1), IndexError, "out of range")
    yield ErrorInput(Sample(make((2,), dtype=dt.complex64)), match="no order")


def _topk_errors(make: Maker) -> Iterator[ErrorInput]:
    for k in (-1, 3):
        yield ErrorInput(Sample(make((2,)), k), match="out of range")


OPINFOS = [
    OpInfo("sort", _sort_samples, _sort, REAL, errors=_sort_errors, eager_in=FLOATS),
    OpInfo(
        "argsort",
        _sort_samples,
        lambda *args, **kwargs: _sort(*args, **kwargs)[1],
        REAL,
        eager_in=FLOATS,
    ),
    OpInfo("topk", _topk_samples, _topk, REAL, errors=_topk_errors, eager_in=FLOATS),
    OpInfo("msort", lambda make: [Sample(make.distinct((3, 2)))], lambda x: np.sort(x, 0), REAL),
]
