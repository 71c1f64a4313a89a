"""Quotients in the derivatives of factorizations, whose divisors vanish at a tie or a zero.

Note [Ties]
Two vectors turn into each other at a rate of 1 / gap, where the gap is between their values. At a
tie, the rule has only the incoming gradient to tell three kinds of loss apart:

- It uses neither the two vectors nor their values. The term is zero.
- It uses no values at all, and only the span of the vectors, as a projector or `U @ Vh` does. The
  two halves of the numerator then cancel, and the term is zero.
- Any other gets NaN. Either it has no derivative, or that is a limit which the rule cannot see: the
  numerator of `V @ diag(f(values)) @ V.mH` vanishes too, but its quotient tends to a slope of `f`.

Forward mode transposes a rule at a gradient of zero. So the term is not masked but left as 0 / 0,
whose derivative gives the tied vectors, and no others, tangents that are not finite.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from autobit.core import dtypes
from autobit.core.modes import differentiating
from autobit.ops.creation.filled import eye
from autobit.ops.pointwise.kind import FLOATING, Pointwise
from autobit.ops.pointwise.selection import WHERE

if TYPE_CHECKING:
    from autobit.tensor import Tensor

# Values count as equal within this share of themselves. In single precision distinct ones come so
# close by chance that it can be only two steps.
_TIED = {dtypes.float32: 2.0**-22, dtypes.float64: 2.0**-44}
# How much rounding there may be in a matrix, in epsilons of its largest element.
_NOISE = 32

# A quotient for which 0 / 0 is 0.
QUOTIENT: Pointwise = Pointwise(
    "quotient_or_zero",
    lambda x, y: np.where((x == 0) & (y == 0), 0, x / y),
    FLOATING,
    lambda grad, y: QUOTIENT(grad, y.conj()),
    lambda out, y: -QUOTIENT(out, y),
)


def blur_of(sizes: Tensor) -> Tensor:
    """How much of each size along the last dimension may be the rounding of the largest."""
    return _NOISE * dtypes.finfo(sizes._dtype).eps * sizes.amax(-1, keepdim=True)


def used_columns(grad: Tensor) -> Tensor:
    return (grad != 0).any(-2)


def over_sizes(x: Tensor, sizes: Tensor, used: Tensor) -> Tensor:
    """Each column over its size. Where that is zero, a column is NaN if used and otherwise zero."""
    return QUOTIENT(x, WHERE((sizes == 0) & used, math.nan, sizes).unsqueeze(-2))


def _differences(values: Tensor) -> Tensor:
    return values.unsqueeze(-2) - values.unsqueeze(-1)


def _for_pairs(each: Tensor) -> Tensor:
    """For each pair, the larger of its two numbers or flags."""
    return each.unsqueeze(-2).maximum(each.unsqueeze(-1))


class Spectrum:
    """One or more eigenvalues or singular values, and what a loss makes of them. See Note [Ties].

    `grad` is that of the values, `used` flags the vectors that have one, and `turns` are what the
    numerators are made of. With `zero_is_tied`, a zero is tied even if it is the only one.
    """

    def __init__(
        self,
        values: Tensor,
        grad: Tensor | None,
        used: Tensor,
        turns: Sequence[Tensor] = (),
        zero_is_tied: bool = False,
    ) -> None:
        self._halves = values / 2  # whose sums and differences fit
        self._sizes = self._halves.detach().abs()
        self._eps = dtypes.finfo(values._dtype).eps
        self._used = used if grad is None else used | (grad != 0)
        self._diagonal = eye(values.shape[-1], dtype=dtypes.bool, device=values.device)
        self._blur = blur_of(self._sizes)
        self._terms = None
        if grad is None and turns:
            halves = sum((x.detach().abs() for x in turns[1:]), turns[0].detach().abs())
            self._terms = halves + halves.mT
        if differentiating():
            self._guard_second_derivative(zero_is_tied)

    def _guard_second_derivative(self, zero_is_tied: bool) -> None:
        """This rule is a loss of the third kind, whose own rule would divide noise by noise."""
        fixed = self._halves.detach()
        blurred = (self._is_blurred(_differences(fixed)) & ~self._diagonal).any(-1)
        if zero_is_tied:
            blurred = blurred | (self._sizes <= self._blur)
        if self._terms is None:
            blurred = blurred & ~self._used
        self._halves = fixed + QUOTIENT(self._halves - fixed, (~blurred).to(fixed._dtype))

    def _is_blurred(self, gaps: Tensor) -> Tensor:
        return gaps.detach().abs() <= self._blur.unsqueeze(-1)

    def _over(self, numerators: Tensor, gaps: Tensor, unneeded: Tensor) -> Tensor:
        if (terms := self._terms) is not None:
            noise = _NOISE * self._eps * _for_pairs(terms.amax(-2))
            cancels = (numerators.detach().abs() <= noise) & ((terms > noise) | self._diagonal)
            unneeded = unneeded | (cancels & self._is_blurred(gaps))
        tied = gaps.detach().abs() <= _TIED[self._sizes._dtype] * _for_pairs(self._sizes)
        gaps = WHERE(tied, WHERE(_for_pairs(self._used), math.nan, gaps.new_zeros(())), gaps)
        return QUOTIENT(WHERE(unneeded, 0, numerators / 2), WHERE(unneeded, 1, gaps))

    def over_gaps(self, numerators: Tensor) -> Tensor:
        """`numerators[i, j] / (values[j] - values[i])`, with zeros on the diagonal."""
        return self._over(numerators, _differences(self._halves), self._diagonal)

    def over_sums(self, numerators: Tensor) -> Tensor:
        """`numerators[i, j] / (values[j] + values[i])`, for skew-Hermitian numerators."""
        sums = self._halves.unsqueeze(-2) + self._halves.unsqueeze(-1)
        return self._over(numerators, sums, self._diagonal & (not numerators.is_complex()))
