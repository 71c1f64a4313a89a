"""Mantissas, exponents and neighbouring numbers."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import ALL, FLOATS, Maker, Sample
from autobit.testing.pointwise import binary, unary


def _whole_powers(make: Maker) -> Iterator[Sample]:
    if make.dtype is not dt.uint64:  # which does not meet int64
        yield Sample(make(3), make.index(3, 4, low=-3))
    if make.dtype is dt.float32:
        # Neither power of 2 is a float32, though both results are.
        powers = make.of([200, -200, 500], dtype=dt.int32)
        yield Sample(make.of([1e-30, 1e30, 0]), powers).values_only()


OPINFOS = [
    binary(
        "ldexp",
        lambda x, y: x * 2.0**y,
        scalars=False,
        special=False,
        more=_whole_powers,
        eager_in=ALL,
    ),
    unary("frexp", np.frexp, FLOATS, eager_in=ALL),
    binary(
        "nextafter",
        np.nextafter,
        FLOATS,
        scalars=False,
        mixed=False,
        widen=False,
        tolerances=dict.fromkeys(FLOATS, (0, 0)),
        eager_in=ALL,
    ),
]
