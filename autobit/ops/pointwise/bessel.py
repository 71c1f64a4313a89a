"""The modified Bessel functions of the first kind, and the derivatives of all kinds."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from autobit.ops.copies.writes import in_place
from autobit.ops.pointwise.double_precision import InDouble
from autobit.ops.pointwise.kind import REAL_FLOATING, Pointwise, Unary, unary
from autobit.ops.pointwise.selection import WHERE
from autobit.targets.numpy.special import scipy_special

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["i0", "i0_"]

# Beyond `_FAR`, this many terms of the expansion reach double precision.
_FAR, _TERMS = 50.0, 14


class BesselFamily:
    """One kind of Bessel function in every whole order, which differentiation never leaves.

    The slope of `f[n]` is `below * f[n - 1] + above * f[n + 1] + growth * sign(x) * f[n]`, where
    `growth` comes from a factor of `exp(growth * abs(x))`. `general` is SciPy's name for `f`.
    """

    def __init__(self, general: str, below: float, above: float, growth: int = 0) -> None:
        self._below, self._above, self._growth = below, above, growth
        self._members: dict[int, Unary] = {}
        self._any_order = Pointwise(
            f"bessel_{general}",
            lambda x, n: getattr(scipy_special, general)(n, x),
            REAL_FLOATING,
            InDouble(lambda x, n: self._slope(x, n)),
            None,
        )

    def member(self, name: str, doc: str, order: int, dedicated: str) -> Unary:
        """Declare the function of one order, for which SciPy has a `dedicated` routine."""
        self._members[order] = unary(
            name,
            doc,
            lambda x: getattr(scipy_special, dedicated)(x),
            REAL_FLOATING,
            InDouble(lambda x: self._slope(x, order)),
        )
        return self._members[order]

    def _value(self, x: Tensor, order: int) -> Tensor:
        return self._members[order](x) if order in self._members else self._any_order(x, order)

    def _slope(self, x: Tensor, order: int) -> Tensor:
        if not self._growth:
            return self._recurrence(x, order)
        # Far out the terms of the recurrence cancel, and SciPy gives NaN for the higher orders.
        far = (x.abs() if self._growth < 0 else x) > _FAR
        near_slope = self._recurrence(WHERE(far, 1, x), order)
        return WHERE(far, self._asymptotic_slope(WHERE(far, x, _FAR), order), near_slope)

    def _asymptotic_slope(self, x: Tensor, order: int) -> Tensor:
        """Hankel's expansion of a scaled function in `1 / x`, differentiated term by term."""
        closeness = _FAR / x.abs()
        term = math.sqrt(math.pi**self._growth / 2) / _FAR**1.5
        coefficients = []
        for k in range(_TERMS):
            coefficients.append(-(k + 0.5) * term)
            term *= self._growth * (4 * order**2 - (2 * k + 1) ** 2) / (8 * (k + 1) * _FAR)
        total: Tensor | float = 0.0
        for coefficient in reversed(coefficients):
            total = total * closeness + coefficient
        slope = total * closeness**1.5
        return slope if order % 2 else slope * x.sign()

    def _recurrence(self, x: Tensor, order: int) -> Tensor:
        above = self._above * self._value(x, order + 1)
        # Order -1 is order 1 up to its sign, which makes the two terms equal.
        slope = above + (self._below * self._value(x, order - 1) if order else above)
        return slope + self._growth * x.sign() * self._value(x, order) if self._growth else slope


_I = BesselFamily("iv", 0.5, 0.5)
i0 = _I.member("i0", "The modified Bessel function of the first kind, of order 0.", 0, "i0")
i1 = _I.member("i1", "The modified Bessel function of the first kind, of order 1.", 1, "i1")
i0_ = in_place(i0)

_SCALED_I = BesselFamily("ive", 0.5, 0.5, growth=-1)
i0e = _SCALED_I.member("i0e", "`exp(-abs(input)) * i0(input)`, without overflow.", 0, "i0e")
i1e = _SCALED_I.member("i1e", "`exp(-abs(input)) * i1(input)`, without overflow.", 1, "i1e")


class Methods:
    i0, i0_ = i0, i0_
