"""Magnitudes and signs, rounding to whole numbers, and division with a remainder."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.layout import Array
from autobit.core.promotion import common_dtype
from autobit.core.shapes import as_int
from autobit.dispatch import Op
from autobit.ir.scalar.expression import make_complex, unless
from autobit.ops.copies.writes import Out, compute, in_place
from autobit.ops.pointwise.double_precision import InDouble
from autobit.ops.pointwise.kind import (
    ANY,
    REAL_FLOATING,
    Pointwise,
    Typing,
    Unary,
    binary,
    operator,
    unary,
)
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.pointwise.shared_rules import flat
from autobit.ops.shape_rules import same_order
from autobit.ops.views.bit_views import COMPLEX
from autobit.targets.numpy.pointwise import Formula

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "abs",
    "abs_",
    "absolute",
    "ceil",
    "ceil_",
    "copysign",
    "fix",
    "fix_",
    "floor",
    "floor_",
    "floor_divide",
    "fmod",
    "frac",
    "frac_",
    "remainder",
    "round",
    "round_",
    "sgn",
    "sign",
    "trunc",
    "trunc_",
]

_REAL = Typing("if")
_FRACTIONAL = Typing("f")


def _real_sign(x: Any) -> Any:
    positive = (x > 0).astype(x.dtype)
    return positive if x.dtype.kind in "bu" else positive - (x < 0).astype(x.dtype)


def _polar(z: Any) -> tuple[Any, Any, Any]:
    """The cosine and sine of the phase, and the radius. At the origin they are 0, 0 and 1."""
    radius = np.abs(z)
    radius = np.where(radius == 0, 1, radius)
    return z.real / radius, z.imag / radius, radius


def _unit(x: Any) -> Any:
    if x.dtype.kind != "c":
        return _real_sign(x)
    cos, sin, radius = _polar(x)

    def rescaled() -> Any:
        factor = np.where(radius > 1, radius.dtype.type(0.5), 2.0**64)
        return make_complex(*_polar(make_complex(x.real * factor, x.imag * factor))[:2])

    # The phase is there even if the radius overflows, or is subnormal and has lost its digits.
    is_lost = (radius == np.inf) | (radius < np.finfo(x.dtype).tiny)
    return unless(make_complex(cos, sin), is_lost, rescaled)


def _radial(g: Any, x: Any) -> Any:
    """`g * sgn(x)`, for a real `g`."""
    if x.dtype.kind != "c":
        return np.where(x > 0, g, np.where(x < 0, -g, 0))
    cos, sin, _ = _polar(x)
    return make_complex(g.real * cos, g.real * sin)


def _tangential(g: Any, z: Any) -> Any:
    """The part of `g` at right angles to `z`, over the radius. This map is its own adjoint."""
    cos, sin, radius = _polar(z)
    turn = (g.imag * cos - g.real * sin) / radius
    return make_complex(-sin * turn, cos * turn)


def _tangential_by_z(grad: Tensor, g: Tensor, z: Tensor) -> Tensor:
    phase, radius = sgn(z), WHERE(z == 0, 1, abs(z))
    first, second = grad * phase.conj(), g * phase.conj()
    return -phase * COMPLEX(first.imag * second.imag, (first * second).imag) / radius / radius


def _sgn_rule(grad: Tensor, x: Tensor) -> Tensor:
    return _SGN_BACKWARD(grad, x) if x._dtype.is_complex else flat(grad)


_SGN_BACKWARD: Pointwise = Pointwise(
    "sgn_backward", _tangential, ANY, lambda grad, z: _SGN_BACKWARD(grad, z), _tangential_by_z
)
_ABS_BACKWARD = Pointwise(
    "abs_backward", _radial, ANY, lambda x: sgn(x), lambda grad, g, x: _sgn_rule(grad * g, x)
)

abs = absolute = unary(
    "abs",
    "The magnitude, which is real for a complex tensor. Its gradient at zero is zero.",
    np.absolute,
    Typing("ifc", result="real"),
    lambda grad, x: _ABS_BACKWARD(grad, x),
)
sign = unary(
    "sign",
    "-1, 0 or 1. NaN gives 0.",
    _real_sign,
    Typing("bif", remedy="use sgn for complex numbers"),
    flat,
)
sgn: Unary = unary("sgn", "`input / abs(input)`, and 0 at zero.", _unit, ANY, _sgn_rule)
copysign = binary(
    "copysign",
    "The magnitude of `input` with the sign bit of `other`.",
    np.copysign,
    REAL_FLOATING,
    lambda x, out: sign(x) * sign(out),
    flat,
)


def _on_floats(ufunc: np.ufunc) -> Formula:
    """A rounding formula that copies integers."""
    return lambda x: ufunc(x) if x.dtype.kind == "f" else +x


def _to_whole(name: str, direction: str, ufunc: np.ufunc) -> Unary:
    return unary(name, f"Each element rounded {direction}.", _on_floats(ufunc), _REAL, flat)


floor = _to_whole("floor", "down", np.floor)
ceil = _to_whole("ceil", "up", np.ceil)
trunc = fix = _to_whole("trunc", "toward zero", np.trunc)
frac = unary(
    "frac", "`input - trunc(input)`.", lambda x: x - np.trunc(x), _FRACTIONAL, lambda grad: grad
)


def _round_to_places(x: Any, scale: Any) -> Any:
    return np.where(np.isfinite(x * scale), np.rint(x * scale) / scale, x)


def _round_to_multiple(x: Any, step: Any) -> Any:
    steps = np.rint(x / step)
    return np.where(steps == 0, steps, steps * step)


ROUND = Pointwise("round", _on_floats(np.rint), _REAL, flat)
ROUND_TO_PLACES = Pointwise("round_to_places", _round_to_places, _REAL, flat, None)
ROUND_TO_MULTIPLE = Pointwise("round_to_multiple", _round_to_multiple, _REAL, flat, None)


def round(input: Tensor, *, decimals: int = 0, out: Out = None) -> Tensor:
    """Each element rounded to `decimals` places, which may be negative. Halves go to even."""
    is_float = layout_of("round", input).kind == "f"
    decimals = as_int("round", "decimals", decimals)
    if decimals < 0 and not is_float:
        raise RuntimeError(f"round: decimals={decimals} on {input._dtype}; convert it to a float")
    if not (decimals and is_float):
        return compute(ROUND, out, input)
    power = float(f"1e{max(decimals, -decimals)}")
    return compute(ROUND_TO_PLACES if decimals > 0 else ROUND_TO_MULTIPLE, out, input, power)


def _refuse_zero(divisor: Array | Number, *, op: str) -> Array:
    if not np.all(divisor):
        raise RuntimeError(
            f"{op}: ZeroDivisionError: an integer divisor is zero; mask it out, or divide floats"
        )
    return np.array(divisor)


_NONZERO_DIVISOR = Op(
    "nonzero_divisor",
    _refuse_zero,
    (),
    shape=same_order,
    core_dims=0,
    lowering="checks.nonzero",
)


def divide_whole(op: Pointwise, input: Tensor | Number, other: Tensor | Number, out: Out) -> Tensor:
    """Run a division that keeps integers. They have no infinity, so a zero divisor is refused."""
    is_empty = isinstance(input, TensorBase) and not input._layout.size
    if not dtypes.is_inexact(common_dtype(op.name, (input, other))) and not is_empty:
        if isinstance(other, TensorBase):
            other = _NONZERO_DIVISOR(other, op=op.name)
        else:
            _refuse_zero(other, op=op.name)
    return compute(op, out, input, other)


def _trunc_divide(x: Any, y: Any) -> Any:
    return np.trunc(x / y) if x.dtype.kind == "f" else (x - np.fmod(x, y)) // y


FLOOR_DIVIDE = Pointwise("floor_divide", np.floor_divide, _REAL, flat, flat)
TRUNC_DIVIDE = Pointwise("trunc_divide", _trunc_divide, _REAL, flat, flat)
REMAINDER = Pointwise(
    "remainder", np.remainder, _REAL, lambda grad: grad, InDouble(lambda x, y: -FLOOR_DIVIDE(x, y))
)
FMOD = Pointwise(
    "fmod", np.fmod, _REAL, lambda grad: grad, InDouble(lambda x, y: -TRUNC_DIVIDE(x, y))
)


def floor_divide(input: Tensor | Number, other: Tensor | Number, *, out: Out = None) -> Tensor:
    """`input // other`: the quotient, rounded down."""
    return divide_whole(FLOOR_DIVIDE, input, other, out)


def remainder(input: Tensor | Number, other: Tensor | Number, *, out: Out = None) -> Tensor:
    """`input % other`, which has the sign of `other`."""
    return divide_whole(REMAINDER, input, other, out)


def fmod(input: Tensor, other: Tensor | Number, *, out: Out = None) -> Tensor:
    """The remainder that has the sign of `input`, as in C."""
    return divide_whole(FMOD, input, other, out)


abs_ = in_place(abs)
ceil_ = in_place(ceil)
floor_ = in_place(floor)
frac_ = in_place(frac)
round_ = in_place(round)
trunc_ = fix_ = in_place(trunc)


class Methods:
    abs = absolute = abs
    abs_ = absolute_ = abs_
    ceil = ceil
    ceil_ = ceil_
    copysign = copysign
    copysign_ = in_place(copysign)
    floor = floor
    floor_ = floor_
    floor_divide = floor_divide
    floor_divide_ = in_place(floor_divide)
    fmod = fmod
    fmod_ = in_place(fmod)
    frac = frac
    frac_ = frac_
    remainder = remainder
    remainder_ = in_place(remainder)
    round = round
    round_ = round_
    sgn = sgn
    sgn_ = in_place(sgn)
    sign = sign
    sign_ = in_place(sign)
    trunc = fix = trunc
    trunc_ = fix_ = trunc_

    __abs__ = abs
    __floordiv__ = operator(floor_divide)
    __rfloordiv__ = operator(floor_divide, reflected=True)
    __ifloordiv__ = operator(floor_divide_)
    __mod__ = operator(remainder)
    __rmod__ = operator(remainder, reflected=True)
    __imod__ = operator(remainder_)
