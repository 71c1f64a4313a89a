"""Scatters that reduce. The reference lists what arrives at each place."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import (
    INEXACT,
    NUMERIC,
    REAL,
    SIGNED,
    Dtypes,
    ErrorInput,
    Maker,
    OpInfo,
    Sample,
)

_FOLDS: dict[str, Callable[[list[Any]], Any]] = {
    "sum": np.sum,
    "prod": np.prod,
    "mean": lambda parts: (
        np.mean(parts) if parts[0].dtype.kind in "fc" else np.sum(parts) // len(parts)
    ),
    "amax": np.max,
    "amin": np.min,
}


def _scatter_reduce(
    x: Array, dim: int, index: Array, src: Array, reduce: str, include_self: bool = True
) -> Array:
    arrivals: dict[Any, list[Any]] = {}
    for position in np.ndindex(index.shape):
        place = (*position[:dim], index[position], *position[dim + 1 :])[: x.ndim]
        arrivals.setdefault(place, [x[place]] if include_self else []).append(src[position])
    for place, parts in arrivals.items():
        x[place] = _FOLDS[reduce](parts).astype(x.dtype)
    return x


def _index_reduce(x: Array, dim: int, index: Array, src: Array, *args: Any, **kwargs: Any) -> Array:
    spread = np.broadcast_to(index.reshape(-1, *[1] * (x.ndim - dim - 1)), src.shape)
    return _scatter_reduce(x, dim, spread, src, *args, **kwargs)


def _scatter_samples(reduce: str, make: Maker) -> Iterator[Sample]:
    index = make.of([[2, 0, 2], [1, 1, 1]], dtype=dtypes.int64)
    yield Sample(make((2, 3)), 1, index, make((2, 4)), reduce)
    yield Sample(make((2, 3)), 1, index, make((2, 3)), reduce, include_self=False)
    if reduce == "prod":
        yield Sample(make((2, 3)), 1, index, make.of([[0, 0, 2], [0, 3, 0]]), reduce)
    yield Sample(make(()), 0, make.index((), 1), make(()), reduce)
    yield Sample(make(2), 0, make.index(0, 2), make(2), reduce)


def _index_samples(reduce: str, make: Maker) -> Iterator[Sample]:
    index = make.of([2, 0, 2], dtype=dtypes.int32)
    yield Sample(make((2, 3)), 1, index, make((2, 3)), reduce, include_self=False)
    yield Sample(make((3, 2)), 0, index, make((3, 2)), reduce)


def _errors(reduce: str, make: Maker) -> Iterator[ErrorInput]:
    index = make.of([0, 3], dtype=dtypes.int64)
    yield ErrorInput(Sample(make(3), 0, index, make(2), reduce), match="out of bounds")
    yield ErrorInput(Sample(make(4), 0, index, make(2), "median"), match="pass one of")


def _dtypes_of(reduce: str) -> Dtypes:
    return {"mean": INEXACT + SIGNED[2:], "amax": REAL, "amin": REAL}.get(reduce, NUMERIC)


def _put(x: Array, index: Array, source: Array, accumulate: bool = False) -> Array:
    for place, value in zip(index.flat, source.flat):
        x.flat[place] = x.flat[place] + value if accumulate else value
    return x


def _put_samples(make: Maker) -> Iterator[Sample]:
    index = make.of([[5, -1], [0, 2]], dtype=dtypes.int64)
    yield Sample(make((2, 3)), index, make(4), accumulate=True)
    yield Sample(make((2, 3)), index, make((2, 2)))
    yield Sample(make(()), make.index((), 1), make(1))


OPINFOS = [
    *(
        OpInfo(
            name,
            partial(samples, reduce),
            reference,
            _dtypes_of(reduce),
            variant=reduce,
            errors=partial(_errors, reduce),
        )
        for name, samples, reference, reductions in [
            ("scatter_reduce", _scatter_samples, _scatter_reduce, list(_FOLDS)),
            ("index_reduce", _index_samples, _index_reduce, ["prod", "mean", "amax"]),
        ]
        for reduce in reductions
    ),
    OpInfo(
        "put",
        _put_samples,
        _put,
        errors=lambda make: [
            ErrorInput(Sample(make(3), make.index(2, 3), make(1)), IndexError, "same number")
        ],
    ),
]
