"""The four operations, and their fused forms."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from autobit.core.base import Number
from autobit.ops.pointwise import (
    ANY,
    FLOATING,
    Pointwise,
    Typing,
    binary,
    conjugate,
    operator,
    unary,
)
from autobit.ops.writes import Out, compute, in_place

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["add", "div", "mul", "neg", "sub"]

_SUBTRACTABLE = Typing("ifc", remedy="use ^ or ~ on masks")

ADD = Pointwise("add", np.add, ANY, lambda grad: grad, lambda grad: grad)
SUB = Pointwise("sub", np.subtract, _SUBTRACTABLE, lambda grad: grad, lambda grad: -grad)
ADD_SCALED = Pointwise(
    "add_scaled",
    lambda x, y, alpha: x + alpha * y,
    ANY,
    lambda grad: grad,
    lambda alpha: alpha,
    None,
)

neg = unary("neg", "`-input`, as a copy.", np.negative, _SUBTRACTABLE, lambda grad: -grad)
mul = binary("mul", "`input * other`.", np.multiply, ANY, lambda y: y, lambda x: x)
div = binary(
    "div",
    "`input / other`.",
    np.divide,
    FLOATING,
    lambda grad, y: grad / conjugate(y),
    lambda x, y: -(x / y) / y,
)


def add(input: Tensor, other: Tensor | Number, *, alpha: Number = 1, out: Out = None) -> Tensor:
    """`input + alpha * other`."""
    if alpha == 1:
        return compute(ADD, out, input, other)
    return compute(ADD_SCALED, out, input, other, alpha)


def sub(input: Tensor, other: Tensor | Number, *, alpha: Number = 1, out: Out = None) -> Tensor:
    """`input - alpha * other`."""
    if alpha == 1:
        return compute(SUB, out, input, other)
    return compute(ADD_SCALED, out, input, other, -alpha)


class Methods:
    add = add
    add_ = in_place(add)
    div = div
    div_ = in_place(div)
    mul = mul
    mul_ = in_place(mul)
    neg = neg
    neg_ = in_place(neg)
    sub = sub
    sub_ = in_place(sub)

    __neg__ = neg
    __add__ = operator(ADD)
    __radd__ = operator(ADD)
    __iadd__ = operator(add_)
    __sub__ = operator(SUB)
    __rsub__ = operator(SUB, reflected=True)
    __isub__ = operator(sub_)
    __mul__ = operator(mul)
    __rmul__ = operator(mul)
    __imul__ = operator(mul_)
    __truediv__ = operator(div)
    __rtruediv__ = operator(div, reflected=True)
    __itruediv__ = operator(div_)
