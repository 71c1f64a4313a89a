"""OpInfos of exponentials, logarithms, and the functions made of them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from autobit.testing.opinfo import (
    ALL,
    COMPLEX,
    FLOATS,
    INEXACT,
    REAL,
    ErrorInput,
    Maker,
    OpInfo,
    Sample,
)
from autobit.testing.pointwise import binary, unary

_POSITIVE = (0.2, 4)


def _log1p(x: Any) -> Any:
    if x.dtype.kind != "c":
        return np.log1p(x)
    # Older SciPy takes -0.0 for the upper side of the branch cut.
    below = np.signbit(x.imag)
    upper = special.log1p(np.where(below, np.conj(x), x))
    return np.where(below, np.conj(upper), upper)


def _tiny(make: Maker) -> Iterator[Sample]:
    if make.dtype in INEXACT:
        yield Sample(make(5, low=-1e-3, high=1e-3))


def _logaddexp(x: Any, y: Any) -> Any:
    if not np.iscomplexobj(x + y):
        return np.logaddexp(x, y)
    # The branch on which the result is close to the larger operand.
    larger = np.where(np.real(x) < np.real(y), y, x)
    return larger + np.log(np.exp(x - larger) + np.exp(y - larger))


def _far_apart_and_tied(make: Maker) -> Iterator[Sample]:
    if not make.dtype.is_complex:
        yield Sample(make.of([900.0, -900.0, 1.0]), make.of([901.0, 0.0, 1.0]))


def _logaddexp_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make.index(3, 5), make.index(3, 5)), RuntimeError, "int64")


def _xlogy_more(make: Maker) -> Iterator[Sample]:
    yield Sample(2, make(3, low=1, high=4))
    yield Sample(make.of([0, 1]), make(2, low=1, high=4))


def _xlogy_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(2), make(3)), RuntimeError)


def _logit(x: Any, eps: float | None = None) -> Any:
    return special.logit(x * 1.0 if eps is None else np.clip(x, eps, 1 - eps))


OPINFOS: list[OpInfo] = [
    unary("exp", np.exp),
    unary("exp2", np.exp2, eager_in=COMPLEX),
    unary("expm1", np.expm1, more=_tiny, eager_in=COMPLEX),
    unary("log", np.log, domain=_POSITIVE),
    unary("log2", np.log2, domain=_POSITIVE, eager_in=COMPLEX),
    unary("log10", np.log10, domain=_POSITIVE, eager_in=COMPLEX),
    unary("log1p", _log1p, domain=(-0.7, 3), more=_tiny),
    unary("sigmoid", lambda x: 0.5 + 0.5 * np.tanh(0.5 * x)),
    unary("erf", special.erf, eager_in=COMPLEX),
    unary("erfc", special.erfc, eager_in=COMPLEX),
    binary("logaddexp", _logaddexp, INEXACT, more=_far_apart_and_tied, errors=_logaddexp_errors),
    binary("xlogy", special.xlogy, other_domain=(1, 4), more=_xlogy_more, errors=_xlogy_errors),
    unary("erfinv", special.erfinv, REAL, domain=(-0.9, 0.9), eager_in=ALL),
    unary("logit", _logit, REAL, domain=(0.05, 0.95), kwargs=({}, {"eps": 0.25})),
    binary("logaddexp2", np.logaddexp2, FLOATS, more=_far_apart_and_tied),
]
