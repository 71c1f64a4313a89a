"""Circular and hyperbolic functions, and polar coordinates."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.autocast import in_float32
from autobit.core.base import Number, layout_of
from autobit.core.modes import autocasting
from autobit.ir.scalar.expression import make_complex
from autobit.ops.copies.writes import Out, compute, in_place
from autobit.ops.pointwise.double_precision import InDouble
from autobit.ops.pointwise.kind import (
    FLOATING,
    REAL_FLOATING,
    Binary,
    Pointwise,
    Typing,
    binary,
    unary,
)
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.pointwise.shared_rules import flat, fused_backward

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "acos",
    "acos_",
    "acosh",
    "acosh_",
    "angle",
    "arccos",
    "arccos_",
    "arccosh",
    "arccosh_",
    "arcsin",
    "arcsin_",
    "arcsinh",
    "arcsinh_",
    "arctan",
    "arctan2",
    "arctan_",
    "arctanh",
    "arctanh_",
    "asin",
    "asin_",
    "asinh",
    "asinh_",
    "atan",
    "atan2",
    "atan_",
    "atanh",
    "atanh_",
    "cos",
    "cos_",
    "cosh",
    "cosh_",
    "deg2rad",
    "deg2rad_",
    "hypot",
    "polar",
    "rad2deg",
    "rad2deg_",
    "sin",
    "sin_",
    "sinc",
    "sinc_",
    "sinh",
    "sinh_",
    "tan",
    "tan_",
    "tanh",
    "tanh_",
]

SIN_BACKWARD = fused_backward("sin", np.cos, lambda x: -x.sin())
COS_BACKWARD = fused_backward("cos", lambda x: -np.sin(x), lambda x: -x.cos())
TANH_BACKWARD = fused_backward("tanh", lambda y: 1 - y * y, lambda y: -2 * y)

sin = unary("sin", "The sine.", np.sin, FLOATING, lambda grad, x: SIN_BACKWARD(grad, x))
cos = unary("cos", "The cosine.", np.cos, FLOATING, lambda grad, x: COS_BACKWARD(grad, x))
tan = unary("tan", "The tangent.", np.tan, FLOATING, lambda out: 1 + out * out)
asin = unary(
    "asin", "The inverse sine.", np.arcsin, FLOATING, InDouble(lambda x: (1 - x * x).rsqrt())
)
acos = unary(
    "acos", "The inverse cosine.", np.arccos, FLOATING, InDouble(lambda x: -(1 - x * x).rsqrt())
)
atan = unary(
    "atan", "The inverse tangent.", np.arctan, FLOATING, InDouble(lambda x: 1 / (1 + x * x))
)

sinh = unary("sinh", "The hyperbolic sine.", np.sinh, FLOATING, lambda x: x.cosh())
cosh = unary("cosh", "The hyperbolic cosine.", np.cosh, FLOATING, lambda x: x.sinh())
tanh = unary(
    "tanh", "The hyperbolic tangent.", np.tanh, FLOATING, lambda grad, out: TANH_BACKWARD(grad, out)
)
asinh = unary(
    "asinh",
    "The inverse of `sinh`.",
    np.arcsinh,
    FLOATING,
    InDouble(lambda x: (1 + x * x).rsqrt() if x.is_complex() else 1 / hypot(x, 1)),
)
acosh = unary(
    "acosh",
    "The inverse of `cosh`.",
    np.arccosh,
    FLOATING,
    # One root of x * x - 1 would overflow, and have the wrong sign in the left half-plane.
    InDouble(lambda x: (x + 1).rsqrt() * (x - 1).rsqrt()),
)
atanh = unary(
    "atanh", "The inverse of `tanh`.", np.arctanh, FLOATING, InDouble(lambda x: 1 / (1 - x * x))
)

_DEGREE = math.pi / 180
deg2rad = unary(
    "deg2rad", "Degrees as radians.", lambda x: x * _DEGREE, REAL_FLOATING, lambda: _DEGREE
)
rad2deg = unary(
    "rad2deg", "Radians as degrees.", lambda x: x / _DEGREE, REAL_FLOATING, lambda: 1 / _DEGREE
)


def sine_ratio(x: Any) -> Any:
    """The formula `sin(x) / x`."""
    return np.where(x == 0, 1, np.sin(x) / x)


def sine_ratio_slope(x: Tensor) -> Tensor:
    """The derivative of `sin(x) / x`. Near 0 the closed form cancels, so a series takes over."""
    is_near = x.abs() < 0.5
    near, far = WHERE(is_near, x, 0), WHERE(is_near, 1, x)
    square, series = near * near, 0.0
    for k in range(7, 0, -1):
        series = series * square + (-1) ** k * 2 * k / math.factorial(2 * k + 1)
    return WHERE(is_near, series * near, (far.cos() - far.sin() / far) / far)


sinc = unary(
    "sinc",
    "`sin(pi * input) / (pi * input)`, and 1 at zero.",
    lambda x: sine_ratio(math.pi * x),
    Typing(to_float=True, doubles="fc"),
    InDouble(lambda x: math.pi * sine_ratio_slope(x * math.pi)),
)

hypot: Binary = binary(
    "hypot",
    "`sqrt(input ** 2 + other ** 2)`, without overflow or underflow.",
    np.hypot,
    Typing("f"),
    InDouble(lambda x, y: x / hypot(x, y)),
    InDouble(lambda x, y: y / hypot(x, y)),
)


def _over_radius_squared(x: Tensor | Number, y: Tensor | Number) -> Tensor:
    """`x / (x * x + y * y)`, and 0 at the origin."""
    radius = hypot(x, y)
    radius = radius.masked_fill(radius == 0, 1)
    return x / radius / radius


atan2 = binary(
    "atan2",
    "The angle of the point with ordinate `input` and abscissa `other`, from -pi to pi.",
    np.arctan2,
    REAL_FLOATING,
    InDouble(lambda x, y: _over_radius_squared(y, x)),
    InDouble(lambda x, y: -_over_radius_squared(x, y)),
)


def _angle(x: Any) -> Any:
    if x.dtype.kind == "c":
        return np.arctan2(x.imag, x.real)
    return np.where(np.isnan(x), x, (x < 0).astype(x.dtype) * np.pi)


def _angle_rule(grad: Tensor, x: Tensor) -> Tensor:
    if not x.is_complex():
        return flat(grad)
    origin = x == 0
    return (grad * 1j / x.conj().masked_fill(origin, 1)).masked_fill(origin, 0)


angle = unary(
    "angle",
    "The phase, from -pi to pi. That of a real number is pi if it is negative, and otherwise 0.",
    _angle,
    Typing(to_float=True, result="real"),
    _angle_rule,
)

POLAR: Pointwise = Pointwise(
    "polar",
    lambda radius, phase: make_complex(radius * np.cos(phase), radius * np.sin(phase)),
    Typing("f", result="complex"),
    lambda phase: POLAR(1.0, phase),
    InDouble(lambda out: out * 1j),
)


def polar(abs: Tensor, angle: Tensor, *, out: Out = None) -> Tensor:
    """The complex numbers `abs * exp(1j * angle)`."""
    if autocasting and out is None:
        abs, angle = in_float32(abs, angle)
    kinds = layout_of("polar", abs).dtype, layout_of("polar", angle).dtype
    if kinds[0] != kinds[1] or abs._dtype not in (dtypes.float32, dtypes.float64):
        raise RuntimeError(
            f"polar: got {abs._dtype} and {angle._dtype}; make both float32 or both float64"
        )
    return compute(POLAR, out, abs, angle)


acos_ = in_place(acos)
acosh_ = in_place(acosh)
asin_ = in_place(asin)
asinh_ = in_place(asinh)
atan_ = in_place(atan)
atanh_ = in_place(atanh)
cos_ = in_place(cos)
cosh_ = in_place(cosh)
deg2rad_ = in_place(deg2rad)
rad2deg_ = in_place(rad2deg)
sin_ = in_place(sin)
sinc_ = in_place(sinc)
sinh_ = in_place(sinh)
tan_ = in_place(tan)
tanh_ = in_place(tanh)

arccos, arccos_ = acos, acos_
arccosh, arccosh_ = acosh, acosh_
arcsin, arcsin_ = asin, asin_
arcsinh, arcsinh_ = asinh, asinh_
arctan, arctan_ = atan, atan_
arctanh, arctanh_ = atanh, atanh_
arctan2 = atan2


class Methods:
    angle = angle
    acos = arccos = acos
    acos_ = arccos_ = acos_
    acosh = arccosh = acosh
    acosh_ = arccosh_ = acosh_
    asin = arcsin = asin
    asin_ = arcsin_ = asin_
    asinh = arcsinh = asinh
    asinh_ = arcsinh_ = asinh_
    atan = arctan = atan
    atan_ = arctan_ = atan_
    atan2 = arctan2 = atan2
    atan2_ = arctan2_ = in_place(atan2)
    atanh = arctanh = atanh
    atanh_ = arctanh_ = atanh_
    cos, cos_ = cos, cos_
    cosh, cosh_ = cosh, cosh_
    deg2rad, deg2rad_ = deg2rad, deg2rad_
    hypot, hypot_ = hypot, in_place(hypot)
    rad2deg, rad2deg_ = rad2deg, rad2deg_
    sin, sin_ = sin, sin_
    sinc, sinc_ = sinc, sinc_
    sinh, sinh_ = sinh, sinh_
    tan, tan_ = tan, tan_
    tanh, tanh_ = tanh, tanh_
