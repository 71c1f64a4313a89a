"""The gamma function and its relatives."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase, layout_of
from autobit.core.shapes import as_int
from autobit.ops.copies.writes import Out, compute, deliver, in_place
from autobit.ops.pointwise.double_precision import InDouble
from autobit.ops.pointwise.elementary import XLOGY
from autobit.ops.pointwise.kind import REAL_FLOATING, Pointwise, binary, unary
from autobit.ops.reductions.sums import narrowed, widened
from autobit.targets.numpy.special import scipy_special

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["digamma", "igamma", "igammac", "lgamma", "mvlgamma", "polygamma"]


def _polygamma(x: Any, n: Any) -> Any:
    x, n = x.astype(np.float64), n.astype(np.float64)  # n! soon overflows in single precision
    magnitude = scipy_special.gamma(n + 1) * scipy_special.zeta(n + 1, x)
    return np.where(n % 2 == 1, magnitude, -magnitude)


POLYGAMMA: Pointwise = Pointwise(
    "polygamma", _polygamma, REAL_FLOATING, InDouble(lambda x, n: POLYGAMMA(x, n + 1)), None
)
digamma = unary(
    "digamma",
    "The derivative of `lgamma`.",
    lambda x: scipy_special.psi(x),
    REAL_FLOATING,
    InDouble(lambda x: POLYGAMMA(x, 1)),
)
lgamma = unary(
    "lgamma",
    "The logarithm of the magnitude of the gamma function.",
    lambda x: np.where(np.isinf(x), np.inf, scipy_special.gammaln(x)),
    REAL_FLOATING,
    lambda x: digamma(x),
)


def polygamma(n: int, input: Tensor, *, out: Out = None) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    layout_of("polygamma", input)
    n = as_int("polygamma", "n", n)
    if n < 0:
        raise RuntimeError(f"polygamma: n is {n}; pass an order that is not negative")
    return compute(POLYGAMMA, out, input, n) if n else digamma(input, out=out)


def _polygamma_method(input: Tensor, n: int) -> Tensor:
    """The `n`-th derivative of `digamma`."""
    return polygamma(n, input)


def mvlgamma(input: Tensor, p: int, *, out: Out = None) -> Tensor:
    """The logarithm of the gamma function of dimension `p`, for elements above `(p - 1) / 2`."""
    kind, p = layout_of("mvlgamma", input).kind, as_int("mvlgamma", "p", p)
    if p < 1 or kind in "bc":
        raise RuntimeError(
            f"mvlgamma: got p={p} and {input._dtype}; pass p >= 1, and integers or floats"
        )
    if kind != "f":
        input = input.to(dtypes.get_default_dtype())
    x = widened(input)
    total = lgamma(x) + p * (p - 1) / 4 * math.log(math.pi)
    for step in range(1, p):
        total = total + lgamma(x - step / 2)
    return deliver("mvlgamma", narrowed(total, input), out)


def _density(x: Tensor | float, y: Tensor) -> Tensor:
    """The density at `y` of the gamma distribution with shape `x`."""
    log_scale = lgamma(x) if isinstance(x, TensorBase) else float(scipy_special.gammaln(x))
    return (XLOGY(x - 1, y) - y - log_scale).exp()


def _no_slope_along_shape(grad: Tensor) -> Tensor:
    raise NotImplementedError("igamma, igammac: input has no derivative; detach it")


igamma = binary(
    "igamma",
    "The regularized lower incomplete gamma function, of shape `input`, up to `other`.",
    lambda x, y: scipy_special.gammainc(x, y),
    REAL_FLOATING,
    _no_slope_along_shape,
    _density,
)
igammac = binary(
    "igammac",
    "`1 - igamma(input, other)`, accurate where that is small.",
    lambda x, y: scipy_special.gammaincc(x, y),
    REAL_FLOATING,
    _no_slope_along_shape,
    lambda x, y: -_density(x, y),
)


class Methods:
    digamma, digamma_ = digamma, in_place(digamma)
    igamma, igamma_ = igamma, in_place(igamma)
    igammac, igammac_ = igammac, in_place(igammac)
    lgamma, lgamma_ = lgamma, in_place(lgamma)
    mvlgamma, mvlgamma_ = mvlgamma, in_place(mvlgamma)
    polygamma, polygamma_ = _polygamma_method, in_place(_polygamma_method, "polygamma_")
