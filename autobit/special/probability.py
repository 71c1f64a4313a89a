"""The normal distribution's functions, the terms of entropies, and the zeta function."""

from __future__ import annotations

import math

import numpy as np

from autobit.ir.scalar import special
from autobit.ops.pointwise.double_precision import InDouble
from autobit.ops.pointwise.kind import REAL_FLOATING, Binary, Unary, binary, unary
from autobit.targets.numpy.special import scipy_special
from autobit.tensor import Tensor

_ROOT_HALF, _ROOT_TAU = math.sqrt(0.5), math.sqrt(math.tau)
_ERF_SLOPE = 2 / math.sqrt(math.pi)
# Beyond `_FAR`, this many terms of an expansion reach double precision.
_FAR, _TERMS = 50.0, 7


def _erfcx_slope(x: Tensor) -> Tensor:
    # Far to the right the closed form cancels, so its expansion in 1 / x takes over.
    is_far = x > _FAR
    near, far = x.where(~is_far, 0), x.where(is_far, _FAR)
    step = 0.5 / far / far
    series = -(2 * _TERMS - 1) * step
    for k in range(_TERMS - 1, 0, -1):
        series = -(2 * k - 1) * step * (1 + series)
    return (series * _ERF_SLOPE).where(is_far, 2 * (near * erfcx(near)) - _ERF_SLOPE)


erfcx: Unary = unary(
    "erfcx",
    "`exp(input ** 2) * erfc(input)`, without overflow for large inputs.",
    lambda x: scipy_special.erfcx(x),
    REAL_FLOATING,
    InDouble(_erfcx_slope),
)
ndtr = unary(
    "ndtr",
    "The standard normal distribution function.",
    lambda x: 0.5 * special.erfc(-_ROOT_HALF * x),
    REAL_FLOATING,
    InDouble(lambda x: (-0.5 * x * x).exp() / _ROOT_TAU),
)
ndtri = unary(
    "ndtri",
    "The inverse of `ndtr`.",
    lambda x: scipy_special.ndtri(x),
    REAL_FLOATING,
    InDouble(lambda out: (0.5 * out * out).exp() * _ROOT_TAU),
)


def _log_ndtr_slope(x: Tensor) -> Tensor:
    # The density over `ndtr`. On the left both underflow, so their common factor is left out.
    is_left = x < 0
    left, right = x.where(is_left, 0), x.where(~is_left, 0)
    ratio = (2 / erfcx(-_ROOT_HALF * left)).where(
        is_left, (-0.5 * right * right).exp() / ndtr(right)
    )
    return ratio / _ROOT_TAU


log_ndtr = unary(
    "log_ndtr",
    "`log(ndtr(input))`, accurate far into both tails.",
    lambda x: scipy_special.log_ndtr(x),
    REAL_FLOATING,
    InDouble(_log_ndtr_slope),
)

entr = unary(
    "entr",
    "`-input * log(input)`: 0 at zero, and -inf below.",
    lambda x: np.where(x == 0, 0, np.where(x < 0, -np.inf, -x * np.log(x))),
    REAL_FLOATING,
    lambda x: -1 - x.log(),
)
xlog1py: Binary = binary(
    "xlog1py",
    "`input * log1p(other)`, but 0 where `input` is 0 and `other` is not NaN.",
    lambda x, y: np.where((x == 0) & ~np.isnan(y), 0, x * np.log1p(y)),
    REAL_FLOATING,
    lambda grad, x, y: xlog1py(grad, y).masked_fill((x == 0) & (y <= -1), 0),
    InDouble(lambda x, y: x / (1 + y)),
)


def _no_slope_along_exponent(grad: Tensor) -> Tensor:
    raise NotImplementedError("zeta: input has no derivative; detach it")


zeta: Binary = binary(
    "zeta",
    "Hurwitz's zeta function: the sum of `(other + k) ** -input` over k = 0, 1, 2...",
    lambda x, y: scipy_special.zeta(x, y),
    REAL_FLOATING,
    _no_slope_along_exponent,
    InDouble(lambda x, y: -x * zeta(x + 1, y)),
)
