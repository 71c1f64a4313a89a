"""Dropout of channels and alpha dropout. Their statistics are tested with the functions."""

from __future__ import annotations

import functools
from collections.abc import Iterator

from autobit.testing.opinfo import (
    INEXACT,
    Maker,
    OpInfo,
    Sample,
)


def _samples(ndim: int, make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 2, 1, 1)[:ndim]), 0.4, True)


OPINFOS = [
    OpInfo(f"nn.functional.{name}", functools.partial(_samples, ndim), None, INEXACT, random=True)
    for name, ndim in [
        ("dropout1d", 3),
        ("dropout2d", 4),
        ("dropout3d", 5),
        ("alpha_dropout", 2),
        ("feature_alpha_dropout", 3),
    ]
]
