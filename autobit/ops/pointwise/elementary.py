"""Exponentials, logarithms, and the functions made of them."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core.base import Number, TensorBase, layout_of
from autobit.core.deferring import deferrable
from autobit.ir.scalar import special
from autobit.ir.scalar.expression import make_complex
from autobit.ops.copies.writes import Out, compute, in_place
from autobit.ops.pointwise.double_precision import InDouble, doubled
from autobit.ops.pointwise.kind import (
    FLOATING,
    REAL_FLOATING,
    WIDE_COMPLEX,
    Pointwise,
    Typing,
    binary,
    conjugate,
    unary,
)
from autobit.ops.pointwise.selection import WHERE
from autobit.ops.pointwise.shared_rules import fused_backward
from autobit.targets.numpy.special import scipy_special

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "erf",
    "erf_",
    "erfc",
    "erfc_",
    "erfinv",
    "exp",
    "exp2",
    "exp2_",
    "exp_",
    "expm1",
    "expm1_",
    "log",
    "log1p",
    "log1p_",
    "log2",
    "log2_",
    "log10",
    "log10_",
    "log_",
    "logaddexp",
    "logaddexp2",
    "logit",
    "logit_",
    "sigmoid",
    "sigmoid_",
    "xlogy",
    "xlogy_",
]

LN2, _LN10 = math.log(2), math.log(10)
_ERF_SLOPE = 2 / math.sqrt(math.pi)


def _log1p(x: Any) -> Any:
    if x.dtype.kind != "c":
        return np.log1p(x)
    # NumPy adds 1 to a complex number first, which loses a small real part.
    far = np.log(make_complex(1 + x.real, x.imag))
    near = 0.5 * np.log1p(x.real * (2 + x.real) + x.imag * x.imag)
    return make_complex(np.where(abs(x) < 0.5, near, far.real), far.imag)


def logistic(x: Any) -> Any:
    """The formula of `sigmoid`."""
    if x.dtype.kind != "c":
        return 1 / (1 + np.exp(-x))
    # Dividing by a complex infinity gives NaN, so the exponential must not overflow.
    left = x.real < 0
    small = np.exp(np.where(left, x, -x))
    return np.where(left, small, 1) / (1 + small)


exp = unary("exp", "`e ** input`.", np.exp, FLOATING, lambda out: out)
exp2 = unary("exp2", "`2 ** input`.", np.exp2, FLOATING, lambda out: out * LN2)
expm1 = unary("expm1", "`exp(input) - 1`, accurate near 0.", np.expm1, FLOATING, lambda x: x.exp())
log = unary("log", "The natural logarithm.", np.log, FLOATING, lambda grad, x: grad / x.conj())
log2 = unary(
    "log2", "The logarithm to base 2.", np.log2, FLOATING, lambda grad, x: grad / (x.conj() * LN2)
)
log10 = unary(
    "log10",
    "The logarithm to base 10.",
    np.log10,
    FLOATING,
    lambda grad, x: grad / _LN10 / x.conj(),
)
log1p = unary(
    "log1p",
    "`log(1 + input)`, accurate near 0.",
    _log1p,
    FLOATING,
    lambda grad, x: grad / (x.conj() + 1),
)

SIGMOID_BACKWARD = fused_backward("sigmoid", lambda y: y * (1 - y), lambda y: 1 - 2 * y)
sigmoid = unary(
    "sigmoid",
    "`1 / (1 + exp(-input))`.",
    logistic,
    FLOATING,
    lambda grad, out: SIGMOID_BACKWARD(grad, out),
)

LOGIT = Pointwise(
    "logit",
    lambda x: np.log(x / (1 - x)),
    REAL_FLOATING,
    lambda grad, x: WHERE((x < 0) | (x > 1), math.nan, grad / (x * (1 - x))),
)


@deferrable
def logit(input: Tensor, eps: float | None = None, *, out: Out = None) -> Tensor:
    """The inverse of `sigmoid`. With `eps`, the input is first clamped to `[eps, 1 - eps]`."""
    layout_of("logit", input)
    if eps is not None and eps >= 0:
        below = input < eps  # the lower bound wins where the two cross
        input = WHERE(below, float(eps), WHERE(input > 1.0 - eps, 1.0 - eps, input))
    return compute(LOGIT, out, input)


def _erf_curvature(x: Tensor) -> Tensor:
    x = doubled(x)
    return -2 * _ERF_SLOPE * (x * (-x * x).exp())


ERF_BACKWARD = fused_backward(
    "erf", lambda x: _ERF_SLOPE * np.exp(-(x * x)), _erf_curvature, WIDE_COMPLEX
)
erf = unary(
    "erf", "The error function.", special.erf, FLOATING, lambda grad, x: ERF_BACKWARD(grad, x)
)
erfc = unary(
    "erfc",
    "`1 - erf(input)`, accurate for large inputs.",
    special.erfc,
    FLOATING,
    lambda grad, x: ERF_BACKWARD(-grad, x),
)
erfinv = unary(
    "erfinv",
    "The inverse of `erf`.",
    lambda x: scipy_special.erfinv(x),
    REAL_FLOATING,
    lambda out: (out * out).exp() / _ERF_SLOPE,
)


def _gap(x: Any, y: Any) -> Any:
    """`x - y`, with equal infinities a tie."""
    return np.where((x.real == y.real) & np.isinf(x.real), 0, x - y)


def log_of_sum(x: Any, y: Any) -> Any:
    """The formula of `logaddexp`."""
    swap = x.real < y.real
    larger, smaller = np.where(swap, y, x), np.where(swap, x, y)
    return larger + _log1p(np.exp(_gap(smaller, larger)))


# The part of `exp(x) + exp(y)` that `exp(x)` makes up.
SHARE = Pointwise(
    "logaddexp_share",
    lambda x, y: logistic(_gap(x, y)),
    FLOATING,
    lambda grad, out: SIGMOID_BACKWARD(grad, out),
    lambda grad, out: SIGMOID_BACKWARD(-grad, out),
)
logaddexp = binary(
    "logaddexp",
    "`log(exp(input) + exp(other))`, without overflow. Equal infinities share the gradient.",
    log_of_sum,
    Typing("fc"),
    lambda x, y: SHARE(x, y),
    lambda x, y: SHARE(y, x),
)
logaddexp2 = binary(
    "logaddexp2",
    "`log2(2 ** input + 2 ** other)`, without overflow.",
    lambda x, y: np.maximum(x, y) + np.log1p(np.exp2(-abs(_gap(x, y)))) / LN2,
    Typing("f"),
    lambda x, y: SHARE(x * LN2, y * LN2),
    lambda x, y: SHARE(y * LN2, x * LN2),
)

# Where `xlogy` is 0 by convention alone, and so has no slope along x.
XLOGY_UNDEFINED = Pointwise(
    "xlogy_undefined",
    lambda x, y: (x == 0) & (y.real <= 0) & (y.imag == 0),
    Typing(to_float=True, result="bool"),
)
XLOGY: Pointwise = Pointwise(
    "xlogy",
    lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log(y)),
    FLOATING,
    lambda grad, x, y: XLOGY(grad.conj(), y).conj().masked_fill(XLOGY_UNDEFINED(x, y), 0),
    InDouble(lambda grad, x, y: grad * conjugate(x) / y.conj()),
)


def xlogy(input: Tensor | Number, other: Tensor | Number, *, out: Out = None) -> Tensor:
    """`input * log(other)`, but 0 where `input` is 0 and `other` is not NaN."""
    if not isinstance(other, TensorBase):
        layout_of("xlogy", input)
    return compute(XLOGY, out, input, other)


erf_ = in_place(erf)
erfc_ = in_place(erfc)
exp_ = in_place(exp)
exp2_ = in_place(exp2)
expm1_ = in_place(expm1)
log_ = in_place(log)
log10_ = in_place(log10)
log1p_ = in_place(log1p)
log2_ = in_place(log2)
logit_ = in_place(logit)
sigmoid_ = in_place(sigmoid)
xlogy_ = in_place(xlogy)


class Methods:
    erf, erf_ = erf, erf_
    erfc, erfc_ = erfc, erfc_
    erfinv, erfinv_ = erfinv, in_place(erfinv)
    exp, exp_ = exp, exp_
    exp2, exp2_ = exp2, exp2_
    expm1, expm1_ = expm1, expm1_
    log, log_ = log, log_
    log10, log10_ = log10, log10_
    log1p, log1p_ = log1p, log1p_
    log2, log2_ = log2, log2_
    logaddexp = logaddexp
    logaddexp2 = logaddexp2
    logit, logit_ = logit, logit_
    sigmoid, sigmoid_ = sigmoid, sigmoid_
    xlogy, xlogy_ = xlogy, xlogy_
