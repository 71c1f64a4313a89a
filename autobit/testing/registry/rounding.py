"""Magnitudes and signs, rounding, and division with a remainder."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import FLOATS, INTEGERS, NUMERIC, REAL, ErrorInput, Maker, Sample
from autobit.testing.pointwise import binary, unary

REAL_NUMBERS = INTEGERS + FLOATS


def _sgn(x: Any) -> Any:
    return x if x.dtype == bool else np.where(np.isnan(x), 0, np.sign(x))


def truncated_quotient(x: Any, y: Any) -> Any:
    if np.result_type(x, y).kind == "f":
        return np.trunc(x / y)
    return x // y + ((x % y != 0) & ((x < 0) != (y < 0)))


def divided_by_zero(make: Maker) -> Iterator[ErrorInput]:
    whole = make.of([4, 0], dtype=dt.int64)
    yield ErrorInput(Sample(whole, whole), match="ZeroDivisionError")
    yield ErrorInput(Sample(whole, 0), match="ZeroDivisionError")


def _refuses_complex(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2,), dtype=dt.complex64)), match="complex64")


def _frac_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _refuses_complex(make)
    yield ErrorInput(Sample(make.index(2, 5)), match="int64")


def _round_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make.index(2, 5), decimals=-1), match="decimals=-1")
    yield ErrorInput(Sample(make((2,)), decimals=0.5), TypeError, "pass an integer")


def _round_samples(make: Maker) -> Iterator[Sample]:
    if make.dtype.is_floating_point:
        yield Sample(make.of([0.126, -3.141, 27.777]), decimals=2)
        yield Sample(make.of([149.0, -151.0, 3.0]), decimals=-2)
        yield Sample(make.of([0.5, 1.5, 2.5, -0.5])).values_only()


_DIVISION: dict[str, Any] = {"nonzero_other": True, "errors": divided_by_zero}
_REFLECTED: dict[str, Any] = {"domain": (1, 5), "special": False}

OPINFOS = [
    unary("abs", np.abs, NUMERIC, aliases=("absolute", "__abs__"), signed_zeros=True),
    unary("sign", _sgn, REAL, errors=_refuses_complex),
    unary("sgn", _sgn),
    binary("copysign", lambda x, y: np.copysign(x * 1.0, y), REAL, signed_zeros=True),
    unary("frac", lambda x: np.fmod(x, 1), FLOATS, errors=_frac_errors),
    unary("floor", np.floor, REAL_NUMBERS, errors=_refuses_complex, signed_zeros=True),
    unary("ceil", np.ceil, REAL_NUMBERS, signed_zeros=True),
    unary("trunc", np.trunc, REAL_NUMBERS, aliases=("fix",), signed_zeros=True),
    unary("round", np.round, REAL_NUMBERS, more=_round_samples, errors=_round_errors),
    binary("floor_divide", np.floor_divide, REAL_NUMBERS, aliases=("__floordiv__",), **_DIVISION),
    binary("remainder", np.remainder, REAL_NUMBERS, aliases=("__mod__",), **_DIVISION),
    binary("fmod", np.fmod, REAL_NUMBERS, **_DIVISION),
    binary("__rfloordiv__", lambda x, y: y // x, REAL_NUMBERS, **_REFLECTED),
    binary("__rmod__", lambda x, y: y % x, REAL_NUMBERS, **_REFLECTED),
]
