"""What a reduction starts from, and in which dtype it runs, on every target."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.dtypes import compute_type
from autobit.core.symbols import is_symbolic, sample_of

# Single precision drifts, and at 2**24 terms stops growing, when it sums a long run in order.
_MOST_SINGLE_TERMS = 512


def identity_of(ufunc: np.ufunc, dtype: np.dtype[Any]) -> Any:
    if ufunc not in (np.maximum, np.minimum):
        return ufunc.identity
    if dtype.kind in "iu":
        limits: tuple[Any, Any] = np.iinfo(dtype).min, np.iinfo(dtype).max
    else:
        limits = (False, True) if dtype.kind == "b" else (-np.inf, np.inf)
    return limits[ufunc is np.minimum]


def accumulator_of(ufunc: np.ufunc, dtype: np.dtype[Any], terms: int) -> np.dtype[Any]:
    dtype = compute_type(dtype)
    if ufunc is np.add and dtype.kind in "fc":
        is_long = sample_of(terms) * (1 + is_symbolic(terms)) > _MOST_SINGLE_TERMS
        # A count that varies has some room to grow before it takes a second program.
        is_long = is_long or terms > 4 * _MOST_SINGLE_TERMS
        return np.promote_types(dtype, np.float64 if is_long else np.float32)
    return dtype
