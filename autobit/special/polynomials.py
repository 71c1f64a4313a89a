"""Orthogonal polynomials, from their three-term recurrences.

The degree `n` is truncated to a whole number, and a negative one gives 0. Differentiating a
recurrence gives another, so one op a family serves for the derivatives of every order.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Protocol

import numpy as np

from autobit.core.base import Number
from autobit.ops.copies.writes import Out, compute
from autobit.ops.pointwise.kind import REAL_FLOATING, Pointwise
from autobit.ops.pointwise.shared_rules import flat
from autobit.tensor import Tensor

# (a, b, c) for the degree k, in `p[k + 1] = (a * x + b) * p[k] - c * p[k - 1]`, where `p[0] = 1`.
_Recurrence = Callable[[int], tuple[float, float, float]]
_MAX_DEGREE = 1 << 20


class Polynomial(Protocol):
    def __call__(self, x: Tensor | Number, n: Tensor | Number, *, out: Out = None) -> Tensor: ...


def _evaluate(name: str, recurrence: _Recurrence, x: Any, n: Any, order: Any) -> Any:
    """The derivative of this `order` of the polynomials of degree `n`."""
    x, degrees = np.broadcast_arrays(x.astype(np.float64), np.trunc(n))
    highest = np.nanmax(degrees, initial=0)
    if highest > _MAX_DEGREE:
        raise RuntimeError(f"{name}: got the degree {highest}; pass at most {_MAX_DEGREE}")
    orders = np.arange(int(np.max(order, initial=0)) + 1).reshape(-1, *[1] * x.ndim)
    previous, current = np.zeros_like(x), np.where(orders == 0, np.ones_like(x), 0)
    result = np.where(degrees == 0, current[-1], np.where(np.isnan(degrees), np.nan, 0))
    for degree in range(int(highest)):
        a, b, c = recurrence(degree)
        following = (a * x + b) * current - c * previous
        following[1:] += a * orders[1:] * current[:-1]
        previous, current = current, following
        np.copyto(result, current[-1], where=degrees == degree + 1)
    return result


def _family(name: str, doc: str, recurrence: _Recurrence) -> Polynomial:
    op: Pointwise = Pointwise(
        name,
        lambda x, n, order: _evaluate(name, recurrence, x, n, order),
        REAL_FLOATING,
        lambda x, n, order: op(x, n, order + 1),
        flat,
        None,
    )

    def polynomial(x: Tensor | Number, n: Tensor | Number, *, out: Out = None) -> Tensor:
        return compute(op, out, x, n, 0)

    polynomial.__name__ = polynomial.__qualname__ = name
    polynomial.__doc__ = f"{doc}, of degree `n`, at `x`."
    return polynomial


def _chebyshev(letter: str, kind: str, slope: int, offset: int) -> tuple[Polynomial, Polynomial]:
    """The family whose first degree is `slope * x + offset`, on [-1, 1] and moved to [0, 1]."""
    name, doc = f"chebyshev_polynomial_{letter}", f"Chebyshev's polynomial of the {kind} kind"
    return (
        _family(name, doc, lambda k: (2, 0, 1) if k else (slope, offset, 0)),
        _family(
            f"shifted_{name}",
            f"{doc}, moved to [0, 1]",
            lambda k: (4, -2, 1) if k else (2 * slope, offset - slope, 0),
        ),
    )


chebyshev_polynomial_t, shifted_chebyshev_polynomial_t = _chebyshev("t", "first", 1, 0)
chebyshev_polynomial_u, shifted_chebyshev_polynomial_u = _chebyshev("u", "second", 2, 0)
chebyshev_polynomial_v, shifted_chebyshev_polynomial_v = _chebyshev("v", "third", 2, -1)
chebyshev_polynomial_w, shifted_chebyshev_polynomial_w = _chebyshev("w", "fourth", 2, 1)

hermite_polynomial_h = _family(
    "hermite_polynomial_h", "The physicists' Hermite polynomial", lambda k: (2, 0, 2 * k)
)
hermite_polynomial_he = _family(
    "hermite_polynomial_he", "The probabilists' Hermite polynomial", lambda k: (1, 0, k)
)
laguerre_polynomial_l = _family(
    "laguerre_polynomial_l",
    "Laguerre's polynomial",
    lambda k: (-1 / (k + 1), (2 * k + 1) / (k + 1), k / (k + 1)),
)
legendre_polynomial_p = _family(
    "legendre_polynomial_p",
    "Legendre's polynomial",
    lambda k: ((2 * k + 1) / (k + 1), 0, k / (k + 1)),
)
