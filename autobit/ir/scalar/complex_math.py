"""Complex functions in real arithmetic, with the infinities, NaNs and branch cuts of NumPy."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from autobit.ir.scalar.exponential import normal_range
from autobit.ir.scalar.expression import Complex, constant, fma, lowers, make_complex, rarely
from autobit.ir.scalar.floats import at_most
from autobit.ir.scalar.trigonometric import rescaling


@lowers("absolute", "c")
def _absolute(z: Any) -> Any:
    return np.hypot(z.real, z.imag)


def _smith(w: Any) -> tuple[Any, Any, Any]:
    """Whether `w` is mostly real; its smaller part over its larger; `|w| ** 2` over the larger.

    Dividing by way of these squares nothing, and is what NumPy does.
    """
    wide = abs(w.real) >= abs(w.imag)
    larger, smaller = np.where(wide, w.real, w.imag), np.where(wide, w.imag, w.real)
    ratio = smaller / larger
    return wide, ratio, larger + smaller * ratio


@lowers("divide", "c")
def _divide(z: Any, w: Any) -> Any:
    wide, ratio, size = _smith(w)
    x, y, scale = z.real, z.imag, 1 / size
    real = np.where(wide, x + y * ratio, x * ratio + y) * scale
    imag = np.where(wide, y - x * ratio, y * ratio - x) * scale
    return rarely(w == 0, Complex(x * np.inf, y * np.inf), Complex(real, imag))


@lowers("reciprocal", "c")
def _reciprocal(w: Any) -> Any:
    wide, ratio, size = _smith(w)
    return make_complex(np.where(wide, 1, ratio) / size, -np.where(wide, ratio, 1) / size)


def _by_modulus(z: Any, tiny: float, usual: float, huge: float) -> Any:
    """One of three numbers, by whether `abs(z)` would lose digits, be fine, or overflow."""
    limits, size = np.finfo(z.dtype), abs(z.real) + abs(z.imag)
    moderate = np.where(size > limits.max / 4, huge, constant(usual, size.dtype))
    return np.where(size < limits.tiny / limits.eps, tiny, moderate)


def _in_range(z: Any) -> Any:
    factor = _by_modulus(z, rescaling(z.real), 1, 1 / rescaling(z.real))
    return Complex(z.real * factor, z.imag * factor)


@lowers("sqrt", "c")
def _sqrt(z: Any) -> Any:
    scaled, root = _in_range(z), math.sqrt(rescaling(z.real))
    larger = np.sqrt(0.5 * (abs(scaled.real) + abs(scaled))) * _by_modulus(z, 1 / root, 1, root)
    smaller = np.where(larger == 0, 0, abs(z.imag) / (larger + larger))
    larger, smaller = (np.where(np.isinf(z.imag), np.inf, part) for part in (larger, smaller))
    left = z.real < 0
    imag = np.copysign(np.where(left, larger, smaller), z.imag)
    return make_complex(np.where(left, smaller, larger), imag)


@lowers("log", "c")
def _log(z: Any) -> Any:
    offset = math.log(rescaling(z.real))
    far = np.log(abs(_in_range(z))) + _by_modulus(z, -offset, 0, offset)
    # Near the unit circle, rounding the modulus would swamp its logarithm.
    wide = abs(z.real) >= abs(z.imag)
    larger, smaller = np.where(wide, z.real, z.imag), np.where(wide, z.imag, z.real)
    excess: Any = fma(
        smaller, smaller, fma(larger, larger, -1, keeps_digits=True), keeps_digits=True
    )
    real = np.where(abs(excess) < 0.75, 0.5 * np.log1p(excess), far)
    return make_complex(real, np.arctan2(z.imag, z.real))


def _grown_wave(x: Any, share: float, growth: Any, y: Any, wave: Any) -> Any:
    """`growth * wave`, for a growth that tends to `share * exp(x)` and a sine or cosine of `y`.

    The product may be finite where the growth is not, and an exact zero outweighs inf and NaN.
    """
    root = np.exp(0.5 * x)
    in_halves = np.copysign(share * root, growth) * wave * root
    product = np.where(x > normal_range(x), in_halves, growth * wave)
    zero = (wave == 0) | (growth == 0)
    signed_zero = np.copysign(0, growth) * np.copysign(0, np.where(np.isnan(wave), y, wave))
    extreme = np.where(zero, signed_zero, product)
    return rarely(~((abs(x) < normal_range(x)) & np.isfinite(y)), extreme, growth * wave)


def _spiral(x: Any, share: float, real_growth: Any, imag_growth: Any, y: Any) -> Any:
    """`real_growth * cos(y) + 1j * imag_growth * sin(y)`."""
    real = _grown_wave(x, share, real_growth, y, np.cos(y))
    # An infinite modulus stays infinite when the phase is unknown.
    real = np.where((x == np.inf) & ~np.isfinite(y), np.inf, real)
    return make_complex(real, _grown_wave(x, share, imag_growth, y, np.sin(y)))


@lowers("exp", "c")
def _exp(z: Any) -> Any:
    growth = np.exp(z.real)
    return _spiral(z.real, 1, growth, growth, z.imag)


@lowers("sinh", "c")
def _sinh(z: Any) -> Any:
    return _spiral(abs(z.real), 0.5, np.sinh(z.real), np.cosh(z.real), z.imag)


@lowers("cosh", "c")
def _cosh(z: Any) -> Any:
    return _spiral(abs(z.real), 0.5, np.cosh(z.real), np.sinh(z.real), z.imag)


@lowers("tanh", "c")
def _tanh(z: Any) -> Any:
    x, y = z.real, z.imag
    sine, cosine = np.sin(y), np.cos(y)
    # From here on the real part is 1, and the imaginary part only decays.
    size = at_most(abs(x), 20)
    sinh = np.sinh(size)
    denominator = fma(sinh, sinh, cosine * cosine)
    real = np.where(size == 20, 1, sinh * np.sqrt(fma(sinh, sinh, 1)) / denominator)
    imag = sine * cosine / denominator * np.exp(2 * (size - abs(x)))
    if_finite = make_complex(np.copysign(real, x), np.where(y == 0, y, imag))
    real = np.where(np.isinf(x) | (x == 0), np.copysign(at_most(abs(x), 1), x), np.nan)
    otherwise = make_complex(real, np.where(np.isinf(x), np.copysign(0, y), np.nan))
    return np.where(np.isfinite(y), if_finite, otherwise)


def _times_i(z: Any) -> Any:
    return Complex(-z.imag, z.real)


lowers("cos", "c")(lambda z: _cosh(_times_i(z)))
lowers("sin", "c")(lambda z: -_times_i(_sinh(_times_i(z))))
lowers("tan", "c")(lambda z: -_times_i(_tanh(_times_i(z))))
