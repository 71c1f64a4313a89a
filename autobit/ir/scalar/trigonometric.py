"""Vector `sin`, `arctan2`, `hypot` and their relatives, to 4 ULP over the whole range."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.ir.scalar.coefficients import ATAN, COS, SIN
from autobit.ir.scalar.expression import constant, fma, libm, lowers, rarely
from autobit.ir.scalar.floats import (
    bits_of,
    by_size,
    flip_sign,
    minus_multiple,
    nearest_multiple,
    polynomial,
)

_HALF_PI = "1.57079632679489661923132169163975144209858469968755291048747"


def _quadrant(x: Any) -> tuple[Any, Any, Any, Any]:
    """`abs(x)` as `k * pi / 2 + r`: sin(r), cos(r), whether k is odd, and k in the two top bits.

    A formula that takes both the sine and the cosine of a value emits this only once.
    """
    k, k_bits = nearest_multiple(abs(x), 2 / math.pi)
    r = minus_multiple(abs(x), k, _HALF_PI, 3)
    square = r * r
    turn = k_bits << 8 * x.dtype.itemsize - 2
    odd = np.signbit((turn + turn).view(x.dtype))
    sine = fma(polynomial(square, SIN), square * r, r)
    return sine, fma(polynomial(square, COS), square, 1), odd, turn


def _unless_huge(name: str, x: Any, usual: Any) -> Any:
    """Beyond this limit, three floats no longer hold enough digits of pi."""
    return rarely(abs(x) > by_size(x, 1e5, 1e9), libm(name, x), usual)


@lowers("sin", "f")
def _sin(x: Any) -> Any:
    sine, cosine, odd, turn = _quadrant(x)
    return _unless_huge("sin", x, flip_sign(np.where(odd, cosine, sine), turn ^ bits_of(x)))


@lowers("cos", "f")
def _cos(x: Any) -> Any:
    sine, cosine, odd, turn = _quadrant(x)
    return _unless_huge("cos", x, flip_sign(np.where(odd, sine, cosine), turn ^ (turn + turn)))


@lowers("tan", "f")
def _tan(x: Any) -> Any:
    sine, cosine, odd, turn = _quadrant(x)
    ratio = np.where(odd, cosine, sine) / np.where(odd, sine, cosine)
    return _unless_huge("tan", x, flip_sign(ratio, (turn + turn) ^ bits_of(x)))


@lowers("arctan2", "f")
def _arctan2(y: Any, x: Any) -> Any:
    rise, run = abs(y), abs(x)
    steep = rise > run
    t = np.where(steep, run, rise) / np.where(steep, rise, run)
    # Two zeros or two infinities have no quotient, but they have an angle.
    t = np.where(rise == run, (rise > 0).astype(x.dtype), t)
    angle: Any = fma(polynomial(t * t, ATAN), t * t * t, t)
    angle = np.where(steep, math.pi / 2 - angle, angle)
    return np.copysign(np.where(np.signbit(x), math.pi - angle, angle), y)


@lowers("arctan", "f")
def _arctan(x: Any) -> Any:
    return _arctan2(x, constant(1, x.dtype))


@lowers("arcsin", "f")
def _arcsin(x: Any) -> Any:
    return _arctan2(x, np.sqrt(fma(-x, x, 1, keeps_digits=True)))


@lowers("arccos", "f")
def _arccos(x: Any) -> Any:
    return _arctan2(np.sqrt(fma(-x, x, 1, keeps_digits=True)), x)


def rescaling(x: Any) -> float:
    """A power of 4 that brings a number whose square overflows or underflows well into range."""
    return by_size(x, 2.0**90, 2.0**600)


@lowers("hypot", "f")
def _hypot(x: Any, y: Any) -> Any:
    square: Any = fma(x, x, y * y)
    scale = np.where(square > 1, constant(1 / rescaling(x), x.dtype), rescaling(x))
    a, b = x * scale, y * scale
    extreme = np.where(np.isinf(x) | np.isinf(y), np.inf, np.sqrt(fma(a, a, b * b)) / scale)
    in_range = (square > 16 * np.finfo(x.dtype).tiny) & (square < np.inf)
    return rarely(~in_range, extreme, np.sqrt(square))
