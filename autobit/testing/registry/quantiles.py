"""Medians, quantiles and the mode."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import ALL, FLOATS, REAL, Function, Maker, OpInfo, Sample
from autobit.testing.registry.reductions import one_dim_samples
from autobit.testing.tables import refusals

_GAPS = [[3, np.nan, 1, 2, np.nan], [np.nan] * 5, [4, 1, 1, 1, 0]]


def _picked(choose: Function, x: Any, dim: int = -1, keepdim: bool = False) -> Any:
    """The elements at `choose(row, order)`, where `order` is the indices that sort the row."""
    if not x.ndim:
        return x, np.zeros((), np.int64)
    rows = np.moveaxis(x, dim, -1)
    found = [choose(row, row.argsort(kind="stable")) for row in rows.reshape(-1, rows.shape[-1])]
    indices = np.expand_dims(np.array(found, np.int64).reshape(rows.shape[:-1]), dim)
    both = np.take_along_axis(x, indices, dim), indices
    return both if keepdim else tuple(part.squeeze(dim) for part in both)


def _median(*, skip_nan: bool) -> Function:
    def choose(row: Any, order: Any) -> Any:
        numbers = [n for n in order if row[n] == row[n]]
        if len(numbers) < len(row) and not skip_nan:
            return np.isnan(row).argmax()
        return (numbers or order)[(len(numbers or order) - 1) // 2]

    def reference(x: Any, dim: int | None = None, keepdim: bool = False) -> Any:
        return _picked(choose, x.ravel())[0] if dim is None else _picked(choose, x, dim, keepdim)

    return reference


def _commonest(row: Any, order: Any) -> Any:
    values, counts = np.unique(row, return_counts=True)
    return np.flatnonzero(row == values[counts.argmax()])[-1]


def _median_samples(make: Maker) -> Iterator[Sample]:
    yield from one_dim_samples(make)
    if make.dtype.is_floating_point:
        yield Sample(make.of(_GAPS), 1).values_only()
        yield Sample(make.of(_GAPS)).values_only()


def _mode_samples(make: Maker) -> Iterator[Sample]:
    yield from one_dim_samples(make)
    yield Sample(make.of([[2, 1, 2, 1, 0], [0, 3, 3, 1, 3]])).values_only()


def _kth_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[1, 0], [0, 1]]), 2, 0)
    if make.dtype is not dt.bool:  # no more than two are distinct
        yield Sample(make.distinct((4, 2)), 2, 0)
        yield Sample(make.distinct((2, 3)), 3, keepdim=True)
    yield Sample(make(()), 1)


def _kthvalue(x: Any, k: int, *args: Any, **kwargs: Any) -> Any:
    return _picked(lambda row, order: order[k - 1], x, *args, **kwargs)


def _quantile_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.distinct((4, 2)), make.of([0.1, 0.8]), 0)
    yield Sample(make.distinct((2, 3)), 0.3, keepdim=True)
    yield Sample(make(()), 1)
    for interpolation in ("linear", "lower", "higher", "midpoint", "nearest"):
        levels = make.of([0, 0.3, 0.7, 1])
        yield Sample(make.of(_GAPS), levels, 1, True, interpolation=interpolation).values_only()


def _quantile(*, skip_nan: bool) -> Function:
    def reference(
        x: Any, q: Any, dim: Any = None, keepdim: bool = False, interpolation: Any = "linear"
    ) -> Any:
        empty = np.isnan(x).all(dim, keepdims=True)  # NumPy warns of these
        function = np.nanquantile if skip_nan else np.quantile
        result = function(np.where(empty, 0, x), q, dim, keepdims=keepdim, method=interpolation)
        return np.where(empty if keepdim else empty.squeeze(dim), np.nan, result)

    return reference


_EMPTY = refusals(([(2, 0), 1], IndexError, "no elements"))
_BAD_LEVELS = refusals(
    ([(3,), 1.5], RuntimeError, "range"), ([(0,), 0.5], RuntimeError, "non-empty")
)

OPINFOS = [
    OpInfo("median", _median_samples, _median(skip_nan=False), REAL, errors=_EMPTY, eager_in=ALL),
    OpInfo("nanmedian", _median_samples, _median(skip_nan=True), REAL, eager_in=ALL),
    OpInfo(
        "mode",
        _mode_samples,
        lambda *args, **kw: _picked(_commonest, *args, **kw),
        REAL,
        errors=_EMPTY,
        eager_in=ALL,
    ),
    OpInfo(
        "kthvalue", _kth_samples, _kthvalue, REAL, errors=refusals(([(2,), 3], RuntimeError, "k=3"))
    ),
    OpInfo(
        "quantile", _quantile_samples, _quantile(skip_nan=False), FLOATS[2:], errors=_BAD_LEVELS
    ),
    OpInfo("nanquantile", _quantile_samples, _quantile(skip_nan=True), FLOATS[2:]),
]
