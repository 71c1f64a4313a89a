"""Vector `exp` and the functions that are built on it, to 4 ULP over the whole range."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.ir.scalar.coefficients import ERF, ERFC, EXPM1
from autobit.ir.scalar.expression import fma, libm, lowers, rarely
from autobit.ir.scalar.floats import (
    at_most,
    bits_of,
    by_size,
    minus_multiple,
    nearest_multiple,
    polynomial,
)

_LN2 = "0.693147180559945309417232121458176568"


def normal_range(x: Any) -> float:
    """Below this magnitude, `exp(x)` is a normal number with a factor of 2 to spare."""
    return by_size(x, 86.0, 707.0)


def _reduced(x: Any) -> tuple[Any, Any, Any]:
    """`x` as `k * log(2) + r`: `k` as a float and as bits, and `r`."""
    k, k_bits = nearest_multiple(x, 1 / math.log(2))
    return k, k_bits, minus_multiple(x, k, _LN2, 2)


def _power_of_two(k_bits: Any, dtype: np.dtype[Any]) -> Any:
    limits = np.finfo(dtype)
    return ((k_bits + (limits.maxexp - 1)) << limits.nmant).view(dtype)


def _scaled_exp(x: Any, k: Any, k_bits: Any, r: Any, normal: float) -> Any:
    """`2 ** k * exp(r)`, which is a normal number if `abs(x) < normal`."""
    limits = np.finfo(x.dtype)
    fraction = fma(fma(polynomial(r, EXPM1), r, 1), r, 1)
    usual = (bits_of(fraction) + (k_bits << limits.nmant)).view(x.dtype)

    # Two factors reach the subnormals and infinity. What is far out, such as a mask of -inf, skips
    # the product, because one that underflows takes many CPUs a hundred cycles.
    near = abs(k) < limits.maxexp + limits.nmant + 2
    k = np.where(near, k, 0)
    half, half_bits = nearest_multiple(k, 0.5)
    _, rest_bits = nearest_multiple(k - half, 1)
    scaled = fraction * _power_of_two(half_bits, x.dtype) * _power_of_two(rest_bits, x.dtype)
    extreme = np.where(near, scaled, np.where(x < 0, 0, x * np.inf))
    return rarely(~(abs(x) < normal), extreme, usual)


@lowers("exp", "f")
def _exp(x: Any) -> Any:
    return _scaled_exp(x, *_reduced(x), normal_range(x))


@lowers("exp2", "f")
def _exp2(x: Any) -> Any:
    k, k_bits = nearest_multiple(x, 1)
    return _scaled_exp(x, k, k_bits, (x - k) * math.log(2), normal_range(x) / math.log(2))


def _moderate_expm1(x: Any) -> Any:
    """`expm1` within the normal range, but for the sign of zero."""
    _, k_bits, r = _reduced(x)
    scale = _power_of_two(k_bits, x.dtype)
    return fma(fma(polynomial(r, EXPM1), r * r, r), scale, scale - 1)


@lowers("expm1", "f")
def _expm1(x: Any) -> Any:
    usual = np.copysign(_moderate_expm1(np.where(x < -40, -40, x)), x)
    return rarely(x > normal_range(x), np.exp(x), usual)


@lowers("tanh", "f")
def _tanh(x: Any) -> Any:
    grown = _moderate_expm1(at_most(abs(x + x), 40))
    return np.copysign(grown / (grown + 2), x)


@lowers("sinh", "f")
def _sinh(x: Any) -> Any:
    grown = _moderate_expm1(abs(x))
    usual = np.copysign(0.5 * (grown + grown / (grown + 1)), x)
    return rarely(abs(x) > normal_range(x), libm("sinh", x), usual)


@lowers("cosh", "f")
def _cosh(x: Any) -> Any:
    grown = _moderate_expm1(abs(x)) + 1
    return rarely(abs(x) > normal_range(x), libm("cosh", x), fma(grown, 0.5, 0.5 / grown))


@lowers("erf", "f")
def _erf(x: Any) -> Any:
    size = at_most(abs(x), by_size(x, 4, 6))
    return np.copysign(_moderate_expm1(fma(polynomial(size, ERF), -size, -size)), x)


@lowers("erfc", "f")
def _erfc(x: Any) -> Any:
    size = at_most(abs(x), by_size(x, 10.25, 27.5))
    t = size / (size + 3)
    excess = t * polynomial(fma(t, 2, -1), ERFC)
    square = size * size
    gaussian = np.exp(-square)
    # The exponential magnifies the rounding error of the square, so that is taken back out.
    excess = fma(fma(-size, size, square, keeps_digits=True), 1 + excess, excess)
    tail: Any = fma(gaussian, excess, gaussian) / fma(size, 2, 1)
    return np.where(x < 0, 2 - tail, tail)
