"""Means, spreads and norms."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import INEXACT, ErrorInput, Function, Maker, OpInfo, Sample
from autobit.testing.registry.reductions import dim_errors, dims_samples, over_dims
from autobit.testing.tables import calls, refusals


def _errors(make: Maker) -> Iterator[ErrorInput]:
    yield from dim_errors(make)
    yield ErrorInput(Sample(make.index(3, 5)), match="floating point or complex")


def _spread_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 2)), (0, 2))
    yield Sample(make((2, 3)), correction=0.5)
    yield Sample(make((2, 3)), 1, False, True)
    yield Sample(make((4,)), False)
    yield Sample(make(()), 0, correction=0)
    yield Sample(make((0, 3)), 1)


def _spread_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _errors(make)
    yield ErrorInput(Sample(make((3,)), unbiased=True, correction=1), TypeError, "both")


def _spread(function: Function, *, with_mean: bool = False) -> Function:
    def reference(
        x: Any,
        dim: Any = None,
        unbiased: bool = True,
        keepdim: bool = False,
        correction: Any = None,
    ) -> Any:
        if isinstance(dim, bool):
            dim, unbiased = None, dim
        ddof = int(unbiased) if correction is None else correction
        spread = over_dims(function)(x, dim, keepdim, ddof=ddof)
        return (spread, over_dims(np.mean)(x, dim, keepdim)) if with_mean else spread

    return reference


def _norm_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 2)), "fro", (0, 2))
    for p in (3, 1, np.inf, -np.inf, 0, 0.5, -1.5):
        yield Sample(make.distinct((2, 3)), p, 1, keepdim=p == 1)
    yield Sample(make((2, 3)))
    yield Sample(make(()), 2, -1)
    yield Sample(make((0, 3)), 2, 0).values_only()
    yield Sample(make.of([0, 2, 0]), 0).values_only()


def _norm(x: Any, p: Any = 2, dim: Any = None, keepdim: bool = False) -> Any:
    order = 2 if p == "fro" else p
    return over_dims(np.linalg.vector_norm)(x, dim, keepdim, ord=order)


def _norm_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _errors(make)
    yield ErrorInput(Sample(make((3,)), "max"), match="real number")
    yield ErrorInput(Sample(make((3,)), dtype=dt.complex64), match="same kind")


def _logsumexp_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 2)), (0, 2))
    yield Sample(make((2, 3)), 1, True)
    yield Sample(make(()), 0)
    yield Sample(make((0, 3)), 0).values_only()
    if make.dtype.is_floating_point:
        rows = [[-np.inf, -np.inf], [np.inf, 1], [-np.inf, 1], [np.nan, 1], [200, 199]]
        yield Sample(make.of(rows), 1).values_only()


def _logsumexp(x: Any, **options: Any) -> Any:
    return np.log(np.exp(x * 1.0).sum(**options))


def _nanmean_samples(make: Maker) -> Iterator[Sample]:
    yield from dims_samples(make)
    yield Sample(make.of([[1, np.nan, 4], [np.nan] * 3]), 1).values_only()


def _nanmean(x: Any, **options: Any) -> Any:
    return np.nansum(x, **options) / np.sum(~np.isnan(x), **options)


def _renorm(x: Any, p: float, dim: int, maxnorm: float) -> Any:
    others = tuple(set(range(x.ndim)) - {dim % x.ndim})
    norms = (abs(x) ** p).sum(others, keepdims=True) ** (1 / p)
    return np.where(norms > maxnorm, x * maxnorm / (norms + 1e-7), x)


OPINFOS = [
    OpInfo("mean", dims_samples, over_dims(np.mean), INEXACT, errors=_errors),
    OpInfo("var", _spread_samples, _spread(np.var), INEXACT, errors=_spread_errors),
    OpInfo("std", _spread_samples, _spread(np.std), INEXACT),
    OpInfo("var_mean", _spread_samples, _spread(np.var, with_mean=True), INEXACT),
    OpInfo("std_mean", _spread_samples, _spread(np.std, with_mean=True), INEXACT),
    OpInfo("norm", _norm_samples, _norm, INEXACT, errors=_norm_errors),
    OpInfo("logsumexp", _logsumexp_samples, over_dims(_logsumexp), errors=dim_errors),
    OpInfo("nanmean", _nanmean_samples, over_dims(_nanmean), INEXACT, errors=_errors),
    OpInfo(
        "renorm",
        calls([(3, 4), 2, 0, 2.2], [(2, 3, 2), 3, -2, 1], [(2, 0), 1, 0, 1]),
        _renorm,
        INEXACT,
        errors=refusals(
            ([(3,), 2, 0, 1], RuntimeError, "2 dimensions"),
            ([(2, 2), 0, 0, 1], RuntimeError, "p=0"),
        ),
    ),
]
