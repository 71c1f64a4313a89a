"""Differences, slopes and integrals of sampled functions."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import integrate

from autobit.core import dtypes as dt
from autobit.testing.opinfo import COMPLEX, FLOATS, Function, Maker, OpInfo, Sample
from autobit.testing.tables import refusals

_DTYPES = (dt.int32, *FLOATS[2:], *COMPLEX)


def _diff_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), 2, 0, make((1, 3)), make((2, 3)))
    yield Sample(make((2, 3)))
    yield Sample(make(2), 0)
    yield Sample(make(2), 5)


def _gradient_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((4, 3)), spacing=[make.of([0, 1, 3, 7]), 2], edge_order=2)
    yield Sample(make((2, 3)), spacing=[make.of([0, 2, 3])], dim=-1)
    yield Sample(make((2, 3)))
    yield Sample(make(3), spacing=0.5, edge_order=2)


def _gradient(x: Any, spacing: Any = 1, dim: Any = None, edge_order: Any = 1) -> Any:
    steps = spacing if isinstance(spacing, list) else [spacing]
    slopes = np.gradient(x, *steps, axis=dim, edge_order=edge_order)
    return slopes if isinstance(slopes, tuple) else (slopes,)


def _integral_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 2)), make(3), dim=0)
    yield Sample(make((2, 3)), make((2, 3)))
    yield Sample(make((2, 3)), dx=0.5)
    yield Sample(make((2, 1)))


def _integral(function: Function) -> Function:
    return lambda y, x=None, dx=1.0, dim=-1: function(y, x, dx, dim)


OPINFOS = [
    OpInfo(
        "diff",
        _diff_samples,
        np.diff,
        errors=refusals(([()], RuntimeError, "0-dim"), ([(2,), -1], RuntimeError, "negative")),
    ),
    OpInfo(
        "gradient",
        _gradient_samples,
        _gradient,
        _DTYPES,
        errors=refusals(([(1,)], RuntimeError, "at least 2")),
    ),
    OpInfo(
        "trapezoid",
        _integral_samples,
        _integral(integrate.trapezoid),
        _DTYPES,
        aliases=("trapz",),
        errors=refusals(([(3,), (2,)], RuntimeError, "one for each"), tensors=2),
    ),
    OpInfo(
        "cumulative_trapezoid",
        _integral_samples,
        _integral(integrate.cumulative_trapezoid),
        _DTYPES,
    ),
]
