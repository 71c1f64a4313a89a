"""What the vector math shares: polynomials, and the fields of a float.

Nothing converts between floats and integers, which is slow for 64 bits on most vector units.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from fractions import Fraction
from typing import Any

import numpy as np

from autobit.ir.scalar.expression import fma


def by_size(x: Any, single: Any, double: Any) -> Any:
    return single if x.dtype.itemsize == 4 else double


def bits_of(x: Any) -> Any:
    return x.view(f"u{x.dtype.itemsize}")


def polynomial(x: Any, coefficients: Mapping[int, Sequence[float]]) -> Any:
    terms = coefficients[x.dtype.itemsize]
    if len(terms) <= 6:
        return _horner(x, terms)
    # Even and odd powers apart: two short chains of dependent instructions run side by side.
    square = x * x
    return fma(fma(_horner(square, terms[2::2]), x, _horner(square, terms[1::2])), x, terms[0])


def _horner(x: Any, terms: Sequence[float]) -> Any:
    total: Any = terms[-1]
    for term in reversed(terms[:-1]):
        total = fma(total, x, term)
    return total


def nearest_multiple(x: Any, factor: float) -> tuple[Any, Any]:
    """`rint(x * factor)` as a float, and as an integer of which only the low bits are valid."""
    # At this size the spacing of floats is 1, so the addition rounds into the lowest bits.
    shift = 1.5 * 2.0 ** np.finfo(x.dtype).nmant
    shifted: Any = fma(x, factor, shift)
    return shifted - shift, bits_of(shifted)


def pieces(digits: str, dtype: np.dtype[Any], count: int) -> list[float]:
    """A decimal constant as a sum of floats of `dtype`, largest first."""
    rest, found = Fraction(digits), []
    for _ in range(count):
        found.append(float(dtype.type(float(rest))))
        rest -= Fraction(found[-1])
    return found


def minus_multiple(x: Any, multiple: Any, digits: str, count: int) -> Any:
    """`x - multiple * constant`, with the constant taken to `count` times the precision."""
    *leading, last = pieces(digits, x.dtype, count)
    for piece in leading:
        x = fma(multiple, -piece, x, keeps_digits=True)
    return fma(multiple, -last, x)


def _halves(x: Any) -> tuple[Any, Any]:
    """Two doubles of 26 digits each, whose sum is `x` (Veltkamp)."""
    x = x.detail if x.opcode == "constant" else x
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high


def unfused(value: Any) -> Any:
    """An `fma` for a processor that lacks it, where the C library's takes a hundred cycles."""
    (a, b, c), keeps_digits = value.operands, value.detail
    if not keeps_digits:
        return a * b + c
    if value.dtype.itemsize == 4:
        return (a.astype(np.float64) * b + c).astype(value.dtype)
    # Products of halves are exact, and so give what rounding took from the whole one (Dekker).
    product, (a_high, a_low), (b_high, b_low) = a * b, _halves(a), _halves(b)
    lost = a_high * b_high - product + a_high * b_low + a_low * b_high + a_low * b_low
    return product + c + lost


def at_most(x: Any, limit: float) -> Any:
    """`minimum(x, limit)` in the form that is one instruction. NaN stays."""
    return np.where(limit < x, limit, x)


def flip_sign(x: Any, bits: Any) -> Any:
    """`x`, negated where the highest of `bits` is set."""
    return (bits_of(x) ^ (bits & 1 << 8 * x.dtype.itemsize - 1)).view(x.dtype)
