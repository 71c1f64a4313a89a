"""Conversions of float16 and bfloat16, in the integer and float32 arithmetic of any processor."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.dtypes import is_narrow
from autobit.ir.scalar.expression import Value, convert

_SINGLE = np.dtype(np.float32)
_SIGN, _MAGNITUDE = 0x8000, 0x7FFF
_INFINITY, _HALF_INFINITY, _QUIET_BFLOAT = 0x7F800000, 0x7C00, 0x7FC0
# Against float32, float16 lacks 13 digits and bfloat16 lacks 16.
_HALF_LACKS, _BFLOAT_LACKS = 13, 16
# As the bits of a float32: the difference in the exponents' biases, and float16's normal range.
_REBIAS, _LEAST_NORMAL, _BEYOND_HALF = 112 << 23, 113 << 23, 143 << 23


def converted(x: Any, dtype: np.dtype[Any]) -> Value:
    """A cast to or from a narrow float, as operations that need not know of them."""
    if is_narrow(x.dtype):
        bits = x.view(np.uint16).astype(np.int32)
        wide = _from_half(bits) if x.dtype == np.float16 else bits << _BFLOAT_LACKS
        return convert(wide.view(_SINGLE), dtype)
    if x.dtype != _SINGLE:
        x = x.astype(_SINGLE) if x.dtype.itemsize < 4 else _rounded_to_odd(x.astype(np.float64))
    size = abs(x)
    magnitude = _to_half(size) if dtype == np.float16 else _to_bfloat(size)
    bits = magnitude | (x.view(np.int32) >> 16) & _SIGN
    return bits.astype(np.uint16).view(dtype)


def _from_half(bits: Any) -> Any:
    moved = (bits & _MAGNITUDE) << _HALF_LACKS
    # With a leading 1 that is then taken off, since subnormal operands are slow, or read as zero.
    subnormal = ((moved + _LEAST_NORMAL).view(_SINGLE) - 2.0**-14).view(np.int32)
    finite = np.where(moved < _LEAST_NORMAL - _REBIAS, subnormal, moved + _REBIAS)
    magnitude = np.where(moved < _HALF_INFINITY << _HALF_LACKS, finite, moved | _INFINITY)
    return magnitude | (bits & _SIGN) << 16


def _shortened(bits: Any, digits: int) -> Any:
    """Without the last digits, rounded to nearest and ties to even."""
    return (bits + ((1 << digits - 1) - 1) + ((bits >> digits) & 1)) >> digits


def _to_half(size: Any) -> Any:
    bits = size.view(np.int32)
    # The neighbours of 0.5 are as far apart as the subnormals, so the sum does their rounding.
    subnormal = (size + 0.5).view(np.int32) - int(np.float32(0.5).view(np.int32))
    finite = np.where(bits < _LEAST_NORMAL, subnormal, _shortened(bits - _REBIAS, _HALF_LACKS))
    payload = np.maximum((bits >> _HALF_LACKS) & 0x3FF, 1)
    beyond = np.where(bits > _INFINITY, payload, 0) | _HALF_INFINITY
    return np.where(bits < _BEYOND_HALF, finite, beyond)


def _to_bfloat(size: Any) -> Any:
    bits = size.view(np.int32)
    return np.where(bits > _INFINITY, _QUIET_BFLOAT, _shortened(bits, _BFLOAT_LACKS))


def _rounded_to_odd(x: Any) -> Any:
    """A double as a float32 whose last digit is set if any was lost: it then rounds as `x` does."""
    nearest = x.astype(_SINGLE)
    toward_zero = nearest.view(np.int32) - (abs(nearest) > abs(x)).astype(np.int32)
    return (toward_zero | (nearest != x).astype(np.int32)).view(_SINGLE)
