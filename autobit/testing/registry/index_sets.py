"""Lists of positions and of choices."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import (
    ALL,
    SIGNED,
    ErrorInput,
    Maker,
    OpInfo,
    Sample,
)


def _triangle_samples(make: Maker) -> Iterator[Sample]:
    for args in (3, 4, 1), (4, 2, -1), (3, 3, 0), (2, 2, 5), (2, 2, -5), (0, 3, 0):
        yield Sample(*args)


def _triangle(reference: Callable[..., Any]) -> Callable[..., Array]:
    return lambda row, col, offset: np.array(reference(row, offset, col))


def _nonzero_static(x: Array, size: int, fill_value: int = -1) -> Array:
    return np.concatenate([np.argwhere(x), np.full((size, x.ndim), fill_value)])[:size]


def _combination_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make(4))
    yield Sample(make(2), 3, with_replacement=True)
    yield Sample(make(2), 3)


def _combinations(x: Array, r: int = 2, with_replacement: bool = False) -> Array:
    choose = itertools.combinations_with_replacement if with_replacement else itertools.combinations
    return np.array(list(choose(x, r)), x.dtype).reshape(-1, r)


OPINFOS = [
    OpInfo("tril_indices", _triangle_samples, _triangle(np.tril_indices), (dtypes.int64,)),
    OpInfo("triu_indices", _triangle_samples, _triangle(np.triu_indices), (dtypes.int64,)),
    OpInfo(
        "nonzero_static",
        lambda make: [Sample(make.of([[0, 1], [2, 3]]), size=n, fill_value=7) for n in (5, 2, 0)],
        _nonzero_static,
        eager_in=ALL,
        loops_in_vmap=True,
    ),
    OpInfo(
        "unravel_index",
        lambda make: [Sample(make((2, 2), low=0, high=24), (2, 3, 4))],
        np.unravel_index,
        (dtypes.uint8, *SIGNED),
        check_dtype=False,
        errors=lambda make: [ErrorInput(Sample(make(2).float(), (2,)), TypeError, "integer")],
    ),
    OpInfo(
        "cartesian_prod",
        lambda make: [Sample(make(2), make(1), make(3)), Sample(make(2), make(0))],
        lambda *xs: np.array(list(itertools.product(*xs)), xs[0].dtype).reshape(-1, len(xs)),
        errors=lambda make: [ErrorInput(Sample(make(2), make((1, 2))), match="1-dim")],
    ),
    OpInfo("combinations", _combination_samples, _combinations),
]
