"""OpInfos of powers and roots."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.testing.opinfo import (
    ALL,
    COMPLEX,
    FLOATS,
    INTEGERS,
    NUMERIC,
    SIGNED,
    ErrorInput,
    Maker,
    OpInfo,
    Sample,
)
from autobit.testing.pointwise import binary, unary

_POSITIVE = (0.3, 3)


def _number_exponents(make: Maker) -> Iterator[Sample]:
    for whole in (2, 3, 0, 1, 4, 5):
        yield Sample(make((2, 3)), whole)
    for exponent in (2.0, 0.5, -0.5, -1.0, -2.0, 1.7):
        yield Sample(make(3, low=1, high=3), exponent)
    if make.dtype is not dtypes.float16:
        yield Sample(make(3, low=1, high=3), 2 + 0j)
        yield Sample(make(3, low=1, high=3), 0.5 - 1j)


def _number_bases(make: Maker) -> Iterator[Sample]:
    for base in (2, 0.3):
        yield Sample(make(4, low=0, high=3), base)


def _negative_integer_exponents(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[1], [-1], [2], [-3]]), make.of([-1, -2, 0, 3]))


def _truncated_power(x: Any, y: Any) -> Any:
    return np.trunc(x.astype(float) ** y).astype(x.dtype)


def _pow_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make.index(3, 5), -1), RuntimeError, "negative integer powers")
    yield ErrorInput(Sample(make(3, dtype=dtypes.int8), 200), RuntimeError, "overflow")
    yield ErrorInput(Sample(make(3), "2"), TypeError, "str")


OPINFOS = [
    binary(
        "pow",
        np.power,
        NUMERIC,
        domain=_POSITIVE,
        special=FLOATS,
        aliases=("__pow__",),
        eager_in=INTEGERS + COMPLEX,
    ),
    OpInfo("pow", _number_exponents, np.power, NUMERIC, variant="number", errors=_pow_errors),
    OpInfo(
        "pow",
        _negative_integer_exponents,
        _truncated_power,
        SIGNED,
        variant="negative",
        eager_in=ALL,
    ),
    OpInfo("__pow__", _number_bases, np.power, NUMERIC),
    OpInfo(
        "__rpow__", _number_bases, lambda x, base: base**x, NUMERIC, eager_in=INTEGERS + COMPLEX
    ),
    unary("square", lambda x: x * x * 1),
    unary("sqrt", np.sqrt, domain=_POSITIVE, signed_zeros=True),
    unary("rsqrt", lambda x: 1 / np.sqrt(x), domain=_POSITIVE),
    binary(
        "float_power",
        np.float_power,
        NUMERIC,
        domain=_POSITIVE,
        special=False,
        check_dtype=False,
        without=("in_place",),
        eager_in=COMPLEX,
    ),
]
