"""The four operations, and their fused forms."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeAlias

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.loaded_weights import widened_beside
from autobit.core.promotion import common_dtype
from autobit.dispatch import Operands
from autobit.ir.scalar.expression import unless
from autobit.ops.copies.writes import Out, compute, in_place
from autobit.ops.pointwise.double_precision import InDouble
from autobit.ops.pointwise.kind import (
    ANY,
    MUL,
    WIDE_COMPLEX,
    Pointwise,
    Typing,
    conjugate,
    operator,
    unary,
)
from autobit.ops.pointwise.rounding import FLOOR_DIVIDE, TRUNC_DIVIDE, divide_whole

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "add",
    "addcdiv",
    "addcmul",
    "div",
    "divide",
    "lerp",
    "mul",
    "multiply",
    "neg",
    "neg_",
    "negative",
    "negative_",
    "positive",
    "reciprocal",
    "reciprocal_",
    "rsub",
    "sub",
    "subtract",
    "true_divide",
]

_Dtypes = tuple[list[np.dtype[Any]], dtypes.dtype]
_Operator: TypeAlias = "Callable[..., Tensor]"


class _Difference(Typing):
    """Refuses a bool on either side, whatever the other is."""

    def apply(self, op: str, operands: Operands) -> _Dtypes:
        if any(common_dtype(op, [x]) is dtypes.bool for x in operands):
            raise RuntimeError(
                f"{op}: subtraction with a bool is not supported; use ~ or ^ on a mask, "
                "or convert it with .float()"
            )
        return super().apply(op, operands)


class _Scaled(Typing):
    """The last operand is a coefficient, which must suit the dtype of the others."""

    def apply(self, op: str, operands: Operands) -> _Dtypes:
        *terms, coefficient = operands
        working, result = super().apply(op, terms)
        if common_dtype(op, [coefficient])._category > max(result._category, dtypes.INTEGER):
            raise RuntimeError(
                f"{op}: the coefficient {coefficient} cannot scale {result} tensors; "
                "convert them to a dtype that holds it"
            )
        return [*working, working[0]], result


class _ScaledDifference(_Scaled):
    def apply(self, op: str, operands: Operands) -> _Dtypes:
        _Difference().apply(op, operands[:-1])
        return super().apply(op, operands)


def _reciprocal(x: Any) -> Any:
    # Complex division gives NaN when both parts are infinite.
    return np.where(np.isinf(x), 0, 1 / x) if x.dtype.kind == "c" else 1 / x


def _divisor_gradient(g: Any, x: Any, y: Any) -> Any:
    if x.dtype.kind == "c":
        x, y = np.conjugate(x), np.conjugate(y)
    quotient = -(x / y)
    slope = quotient / y
    # The slope may leave the range although its product with `g` does not.
    size = abs(slope.real) + abs(slope.imag) if x.dtype.kind == "c" else abs(slope)
    is_lost = (size == np.inf) | ((size < np.finfo(x.dtype).tiny) & (x != 0))
    return unless(g * slope, is_lost, lambda: g / y * quotient)


def _lerp(start: Any, end: Any, weight: Any) -> Any:
    # Stepping from the nearer end makes both ends exact.
    gap = end - start
    return np.where(weight.real < 0.5, start + weight * gap, end - (1 - weight) * gap)


ADD = Pointwise("add", np.add, ANY, lambda grad: grad, lambda grad: grad, linear="jointly")
SUB = Pointwise(
    "sub", np.subtract, _Difference(), lambda grad: grad, lambda grad: -grad, linear="jointly"
)
# The gradient `g * conj(-x / y ** 2)` of a divisor.
DIVISOR_BACKWARD: Pointwise = Pointwise(
    "divisor_backward",
    _divisor_gradient,
    WIDE_COMPLEX,
    lambda grad, x, y: DIVISOR_BACKWARD(grad, conjugate(x), y.conj()),
    lambda grad, g, y: DIVISOR_BACKWARD(g, grad, y),
    InDouble(lambda grad, g, x, y: -2 * grad.conj() * (DIVISOR_BACKWARD(g, x, y) / y.conj())),
)
DIV = Pointwise(
    "div",
    np.divide,
    WIDE_COMPLEX,
    lambda grad, y: grad / conjugate(y),
    lambda grad, x, y: DIVISOR_BACKWARD(grad, x, y),
)
ADD_SCALED = Pointwise(
    "add_scaled",
    lambda x, y, alpha: x + alpha * y,
    _Scaled(),
    lambda grad: grad,
    lambda alpha: alpha,
    lambda y: y,
)
SUB_SCALED = Pointwise(
    "sub_scaled",
    lambda x, y, alpha: x - alpha * y,
    _ScaledDifference(),
    lambda grad: grad,
    lambda alpha: -alpha,
    lambda y: -y,
)
ADDCMUL = Pointwise(
    "addcmul",
    lambda x, a, b, value: x + value * a * b,
    _Scaled("ifc", doubles="fc"),
    lambda grad: grad,
    InDouble(lambda grad, b, value: grad * conjugate(b) * conjugate(value)),
    InDouble(lambda grad, a, value: grad * conjugate(a) * conjugate(value)),
    InDouble(lambda a, b: a * b),
)
ADDCDIV = Pointwise(
    "addcdiv",
    lambda x, a, b, value: x + value * a / b,
    _Scaled("fc", doubles="fc"),
    lambda grad: grad,
    InDouble(lambda grad, b, value: grad / conjugate(b) * conjugate(value)),
    InDouble(lambda a, b, value: -value * (a / b) / b),
    InDouble(lambda a, b: a / b),
)
LERP = Pointwise(
    "lerp",
    _lerp,
    Typing("fc", doubles="fc"),
    lambda weight: 1 - weight,
    lambda weight: weight,
    InDouble(lambda start, end: end - start),
)

neg = negative = unary(
    "neg",
    "`-input`, as a copy.",
    np.negative,
    Typing("ifc", remedy="use ~ to invert a mask"),
    lambda grad: -grad,
)
reciprocal = unary(
    "reciprocal",
    "`1 / input`. That of a complex infinity is zero.",
    _reciprocal,
    WIDE_COMPLEX,
    # One factor at a time, the product moves straight from `grad` to the result.
    lambda grad, out: -(grad * out.conj()) * out.conj(),
)


def mul(input: Tensor | Number, other: Tensor | Number, *, out: Out = None) -> Tensor:
    """`input * other`."""
    return compute(MUL, out, input, other)


def positive(input: Tensor) -> Tensor:
    """`+input`: the tensor itself."""
    if layout_of("positive", input).kind == "b":
        raise RuntimeError("positive: a bool tensor has no sign; convert it with .long()")
    return input


def _coefficient_first(op: str, first: Any, extra: tuple[Tensor, ...], keyword: Number) -> Any:
    """The coefficient of a call in PyTorch's older form, where it comes before what it scales."""
    if len(extra) > 1 or keyword != 1 or not isinstance(extra[0], TensorBase):
        raise TypeError(f"{op}: got too many arguments; pass the coefficient once, by keyword")
    if isinstance(first, TensorBase) and first._layout.ndim:
        raise TypeError(f"{op}: the coefficient has shape {first._layout.shape}; pass a number")
    return first


def add(
    input: Tensor | Number,
    other: Tensor | Number,
    *extra: Tensor,
    alpha: Number = 1,
    out: Out = None,
) -> Tensor:
    """`input + alpha * other`. The older form `add(input, alpha, other)` works too."""
    if extra:
        alpha, other = _coefficient_first("add", other, extra, alpha), extra[0]
    if type(alpha) is int and alpha == 1:
        return compute(ADD, out, input, other)
    return compute(ADD_SCALED, out, input, other, alpha)


def sub(
    input: Tensor | Number,
    other: Tensor | Number,
    *extra: Tensor,
    alpha: Number = 1,
    out: Out = None,
) -> Tensor:
    """`input - alpha * other`. The older form `sub(input, alpha, other)` works too."""
    if extra:
        alpha, other = _coefficient_first("sub", other, extra, alpha), extra[0]
    if type(alpha) is int and alpha == 1:
        return compute(SUB, out, input, other)
    return compute(SUB_SCALED, out, input, other, alpha)


def rsub(input: Tensor, other: Tensor | Number, alpha: Number = 1) -> Tensor:
    """`other - alpha * input`."""
    return sub(other, input, alpha=alpha)


def div(
    input: Tensor | Number,
    other: Tensor | Number,
    *,
    rounding_mode: str | None = None,
    out: Out = None,
) -> Tensor:
    """`input / other`. With `rounding_mode` "floor" or "trunc", integers stay integers."""
    if rounding_mode is None:
        return compute(DIV, out, input, other)
    if rounding_mode not in ("floor", "trunc"):
        raise RuntimeError(
            f"div: rounding_mode is {rounding_mode!r}; pass None, 'trunc' or 'floor'"
        )
    op = FLOOR_DIVIDE if rounding_mode == "floor" else TRUNC_DIVIDE
    return divide_whole(op, input, other, out)


def true_divide(input: Tensor | Number, other: Tensor | Number, *, out: Out = None) -> Tensor:
    """`input / other`, with no rounding."""
    return compute(DIV, out, input, other)


def addcmul(
    input: Tensor,
    tensor1: Tensor,
    tensor2: Tensor,
    *extra: Tensor,
    value: Number = 1,
    out: Out = None,
) -> Tensor:
    """`input + value * tensor1 * tensor2`. In an older form, `value` comes second."""
    if extra:
        value = _coefficient_first("addcmul", tensor1, extra, value)
        tensor1, tensor2 = tensor2, extra[0]
    return compute(ADDCMUL, out, input, tensor1, tensor2, value)


def addcdiv(
    input: Tensor,
    tensor1: Tensor,
    tensor2: Tensor,
    *extra: Tensor,
    value: Number = 1,
    out: Out = None,
) -> Tensor:
    """`input + value * tensor1 / tensor2`. In an older form, `value` comes second."""
    if extra:
        value = _coefficient_first("addcdiv", tensor1, extra, value)
        tensor1, tensor2 = tensor2, extra[0]
    if all(layout_of("addcdiv", x).kind in "biu" for x in (tensor1, tensor2)):
        raise RuntimeError(
            f"addcdiv: dividing {tensor1._dtype} by {tensor2._dtype} could mean two things; "
            "convert one to a float, or use div with a rounding_mode"
        )
    return compute(ADDCDIV, out, input, tensor1, tensor2, value)


def lerp(input: Tensor, end: Tensor, weight: Tensor | Number, *, out: Out = None) -> Tensor:
    """`input + weight * (end - input)`."""
    if layout_of("lerp", input).dtype != layout_of("lerp", end).dtype:
        end = widened_beside(input, end)[1]
        if input._dtype is not end._dtype:
            raise RuntimeError(
                f"lerp: input is {input._dtype} but end is {end._dtype}; "
                "convert one with .to(dtype)"
            )
    return compute(LERP, out, input, end, weight)


divide, multiply, subtract = div, mul, sub
neg_ = negative_ = in_place(neg)
reciprocal_ = in_place(reciprocal)


class Methods:
    add = add
    add_ = in_place(add)
    addcdiv = addcdiv
    addcdiv_ = in_place(addcdiv)
    addcmul = addcmul
    addcmul_ = in_place(addcmul)
    div = divide = div
    div_ = divide_ = in_place(div)
    lerp = lerp
    lerp_ = in_place(lerp)
    mul = multiply = mul
    mul_ = multiply_ = in_place(mul)
    neg = negative = neg
    neg_ = negative_ = neg_
    positive = positive
    reciprocal = reciprocal
    reciprocal_ = reciprocal_
    sub = subtract = sub
    sub_ = subtract_ = in_place(sub)
    true_divide = true_divide
    true_divide_ = in_place(true_divide)

    # Annotated, because mypy meets these in other families' rules before it can infer them.
    __neg__: _Operator = neg
    __pos__: _Operator = positive
    __add__: _Operator = operator(ADD)
    __radd__: _Operator = operator(ADD)
    __iadd__: _Operator = operator(add_)
    __sub__: _Operator = operator(SUB)
    __rsub__: _Operator = operator(SUB, reflected=True)
    __isub__: _Operator = operator(sub_)
    __mul__: _Operator = operator(MUL)
    __rmul__: _Operator = operator(MUL)
    __imul__: _Operator = operator(mul_)
    __truediv__: _Operator = operator(DIV)
    __rtruediv__: _Operator = operator(DIV, reflected=True)
    __rdiv__: _Operator = __rtruediv__
    __itruediv__: _Operator = operator(div_)
