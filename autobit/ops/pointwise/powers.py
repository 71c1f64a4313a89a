"""Powers and roots."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.promotion import common_dtype
from autobit.ir.scalar.expression import identity
from autobit.ops.copies.writes import InPlace, Out, check_fits, compute, in_place
from autobit.ops.pointwise.double_precision import InDouble
from autobit.ops.pointwise.elementary import XLOGY
from autobit.ops.pointwise.kind import ANY, FLOATING, WIDE_COMPLEX, Pointwise, Typing, operator
from autobit.ops.pointwise.shared_rules import flat, fused_backward

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["float_power", "pow", "rsqrt", "rsqrt_", "sqrt", "sqrt_", "square", "square_"]


def _power(x: Any, y: Any) -> Any:
    if x.dtype.kind == "b":
        return x | ~y
    if x.dtype.kind != "i":
        return np.power(x, y)
    # A negative power truncates to 0, except of 1 and -1, where only its parity counts.
    power = np.power(x, np.where(y < 0, y & 1, y))
    return np.where((y < 0) & (abs(x) != 1), 0, power)


# Where the slope `y * x ** (y - 1)` is 0, but would be computed as 0 * inf.
_ZERO_TIMES_POLE = Pointwise(
    "pow_pole", lambda x, y: (y == 0) & ~np.isfinite(1 / x), Typing(to_float=True, result="bool")
)


def _base_rule(grad: Tensor, x: Tensor, y: Tensor | Number) -> Tensor:
    if not isinstance(y, TensorBase):
        return grad * (y * pow(x, y - 1)).conj() if y else flat(grad)
    y = y.to(grad._dtype)
    return grad * (y * POW(x, y - 1 + _ZERO_TIMES_POLE(x, y))).conj()


def _exponent_slope(x: Tensor | Number, y: Tensor, out: Tensor) -> Tensor:
    # The slope of `0 ** y` is 0 for y > 0, and by convention at y = 0 too.
    return XLOGY(out.masked_fill((y == 0) & (x == 0), 0), x)


_POWER = Typing(doubles="c")
POW: Pointwise = Pointwise("pow", _power, _POWER, InDouble(_base_rule), InDouble(_exponent_slope))

SQUARE_BACKWARD = fused_backward("square", lambda x: 2 * x, lambda x: 2)
CUBE_BACKWARD = fused_backward("cube", lambda x: 3 * (x * x), lambda x: 6 * x)


def _rsqrt_gradient(g: Any, y: Any) -> Any:
    # One factor at a time, the product moves straight from `g` to the result.
    y = np.conjugate(y)
    return g * y * y * (-0.5 * y)


RSQRT_BACKWARD: Pointwise = Pointwise(
    "rsqrt_backward",
    _rsqrt_gradient,
    FLOATING,
    lambda grad, y: RSQRT_BACKWARD(grad, y.conj()),
    InDouble(lambda grad, g, y: -1.5 * grad.conj() * g * y.conj() * y.conj()),
)

SQUARE = Pointwise("square", np.square, ANY, lambda grad, x: SQUARE_BACKWARD(grad, x))
SQRT = Pointwise("sqrt", np.sqrt, FLOATING, lambda grad, out: grad / (2 * out.conj()))
RSQRT = Pointwise(
    "rsqrt", lambda x: 1 / np.sqrt(x), FLOATING, lambda grad, out: RSQRT_BACKWARD(grad, out)
)

# The exponents that need no logarithm.
_FIXED_POWERS: dict[Number, Pointwise] = {
    1: Pointwise("first_power", identity, ANY, lambda grad: grad),
    2: SQUARE,
    3: Pointwise("cube", lambda x: x * x * x, _POWER, lambda grad, x: CUBE_BACKWARD(grad, x)),
    4: Pointwise("fourth_power", lambda x: np.square(x * x), _POWER, InDouble(lambda x: 4 * x**3)),
    0.5: SQRT,
    -0.5: RSQRT,
    -1: Pointwise("inverse_power", lambda x: 1 / x, WIDE_COMPLEX, InDouble(lambda x: -(x**-2))),
    -2: Pointwise(
        "inverse_square", lambda x: 1 / (x * x), WIDE_COMPLEX, InDouble(lambda x: -2 * x**-3)
    ),
}


def pow(input: Tensor | Number, exponent: Tensor | Number, *, out: Out = None) -> Tensor:
    """`input ** exponent`. An integer to a negative tensor exponent is truncated toward 0."""
    if isinstance(exponent, TensorBase):
        return compute(POW, out, input, exponent)
    base: Any = input
    # The usual case, a real number on an inexact tensor, needs no promotion.
    if layout_of("pow", base).kind not in "fc" or type(exponent) not in (int, float):
        base = base.to(_dtype_of_power(base, exponent))
    fixed = _FIXED_POWERS.get(exponent)
    return compute(fixed, out, base) if fixed else compute(POW, out, base, exponent)


def _dtype_of_power(base: Tensor, exponent: Number) -> dtypes.dtype:
    dtype = common_dtype("pow", (base, exponent))
    if not dtypes.is_inexact(dtype):
        if exponent.real < 0:
            raise RuntimeError(
                f"pow: integers to negative integer powers are not allowed, got {base._dtype} ** "
                f"{exponent}; make the tensor or the exponent floating-point"
            )
        check_fits("pow", exponent, dtype)
    return dtype


def float_power(input: Tensor | Number, exponent: Tensor | Number, *, out: Out = None) -> Tensor:
    """`input ** exponent` in double precision, whatever the dtypes."""
    operands = (input, exponent)
    dtype = (
        dtypes.complex128 if common_dtype("float_power", operands).is_complex else dtypes.float64
    )
    target = out.target if isinstance(out, InPlace) else out
    if isinstance(target, TensorBase) and target._dtype is not dtype:
        raise RuntimeError(
            f"float_power: the result is {dtype}, but would be written to {target._dtype}; "
            "write to a tensor of the result's type"
        )
    base, power = (x.to(dtype) if isinstance(x, TensorBase) else x for x in operands)
    return pow(base, power, out=out)


def square(input: Tensor, *, out: Out = None) -> Tensor:
    """`input ** 2`."""
    layout_of("square", input)
    return pow(input, 2, out=out)


def sqrt(input: Tensor, *, out: Out = None) -> Tensor:
    """The square root; of a complex number, the one whose real part is not negative."""
    layout_of("sqrt", input)
    return compute(SQRT, out, input)


def rsqrt(input: Tensor, *, out: Out = None) -> Tensor:
    """`1 / sqrt(input)`."""
    layout_of("rsqrt", input)
    return compute(RSQRT, out, input)


rsqrt_ = in_place(rsqrt)
sqrt_ = in_place(sqrt)
square_ = in_place(square)


class Methods:
    float_power, float_power_ = float_power, in_place(float_power)
    pow, pow_ = pow, in_place(pow)
    rsqrt, rsqrt_ = rsqrt, rsqrt_
    sqrt, sqrt_ = sqrt, sqrt_
    square, square_ = square, square_

    __pow__ = operator(pow)
    __rpow__ = operator(pow, reflected=True)
    __ipow__ = operator(pow_)
