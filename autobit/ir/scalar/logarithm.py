"""Vector `log` and the functions that are built on it, to 4 ULP over the whole range."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.ir.scalar.coefficients import LOG
from autobit.ir.scalar.expression import fma, libm, lowers, rarely
from autobit.ir.scalar.floats import bits_of, pieces, polynomial

_LOG10_2 = "0.301029995663981195213738894724493027"


def _split(x: Any) -> tuple[Any, Any]:
    """A positive normal number as `2 ** k * m`, with `m` within sqrt(2) of 1: `k` and `log(m)`."""
    limits = np.finfo(x.dtype)
    unit = 2.0**limits.nmant
    one, least, unit_bits = bits_of(np.array([1, math.sqrt(0.5), unit], x.dtype)).tolist()
    shifted = bits_of(x) + (one - least)
    # Written into the mantissa of `unit`, the exponent field reads as a float.
    k = (shifted >> limits.nmant | unit_bits).view(x.dtype) - (unit + limits.maxexp - 1)
    f = ((shifted & int(unit) - 1) + least).view(x.dtype) - 1
    # 2 * s is f - s * f, which leaves the exact f as the leading term.
    s = f / (f + 2)
    return k, fma(s, fma(polynomial(s * s, LOG), s * s, -f), f)


def _singular_log(x: Any) -> Any:
    """The logarithm of what is not positive and finite."""
    return np.where(x == 0, -np.inf, np.where(x < 0, np.nan, x))


def _logarithm(x: Any, combine: Callable[[Any, Any], Any]) -> Any:
    limits = np.finfo(x.dtype)
    k, rest = _split(x * 2.0**limits.nmant)
    subnormal = (x > 0) & (x < limits.tiny)
    unusual = np.where(subnormal, combine(k - limits.nmant, rest), _singular_log(x))
    return rarely(~((x >= limits.tiny) & (x < np.inf)), unusual, combine(*_split(x)))


def _natural(k: Any, rest: Any) -> Any:
    return fma(k, math.log(2), rest)


@lowers("log", "f")
def _log(x: Any) -> Any:
    return _logarithm(x, _natural)


@lowers("log2", "f")
def _log2(x: Any) -> Any:
    return _logarithm(x, lambda k, rest: fma(rest, math.log2(math.e), k))


@lowers("log10", "f")
def _log10(x: Any) -> Any:
    # In two pieces, so that a power of ten gives a whole number.
    high, low = pieces(_LOG10_2, x.dtype, 2)

    def combine(k: Any, rest: Any) -> Any:
        return fma(k, high, fma(rest, math.log10(math.e), k * low), keeps_digits=True)

    return _logarithm(x, combine)


@lowers("log1p", "f")
def _log1p(x: Any) -> Any:
    total = 1 + x
    k, rest = _split(total)
    lost = x - (total - 1)
    usual = np.copysign(_natural(k, rest + lost / total), x)
    return rarely(~((total > 0) & (total < np.inf)), _singular_log(total), usual)


@lowers("arctanh", "f")
def _arctanh(x: Any) -> Any:
    size = abs(x)
    return np.copysign(0.5 * np.log1p((size + size) / (1 - size)), x)


@lowers("power", "f")
def _power(x: Any, y: Any) -> Any:
    if x.dtype.itemsize == 8:
        return libm("pow", x, y)
    # Double precision has the spare digits that the product with a large exponent uses up.
    size = np.exp2(y.astype(np.float64) * np.log2(abs(x).astype(np.float64))).astype(x.dtype)
    whole = np.rint(y) == y
    odd = whole & (np.rint(0.5 * y) != 0.5 * y)
    signed = np.where(odd, np.copysign(size, x), size)
    usual = np.where((x < 0) & (x > -np.inf) & ~whole, np.nan, signed)
    return rarely(np.isnan(size), libm("pow", x, y), usual)
