"""Transforms of each element by itself."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.distributions.constraints.base import widened
from autobit.distributions.distribution import Distribution
from autobit.distributions.transforms.base import Comparable, Transform
from autobit.distributions.utils import _sum_rightmost, broadcast_all, derived, strictly_inside
from autobit.nn import functional as F
from autobit.ops.copies.joining import broadcast_shapes
from autobit.tensor import Tensor


class AffineTransform(Comparable):
    """`loc + scale * x`, over events of `event_dim` dimensions."""

    bijective = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, event_dim: int = 0, cache_size: int = 0
    ) -> None:
        super().__init__(cache_size)
        self.loc, self.scale, self._event_dim = loc, scale, event_dim

    @derived
    def domain(self) -> Constraint:
        return widened(constraints.real, self._event_dim)

    codomain = domain

    @property
    def sign(self) -> Any:
        return self.scale.sign() if isinstance(self.scale, Tensor) else math.copysign(1, self.scale)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return _sum_rightmost(broadcast_all(y, self.scale)[1].abs().log(), self.event_dim)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return broadcast_shapes(shape, *[getattr(x, "shape", ()) for x in (self.loc, self.scale)])

    inverse_shape = forward_shape

    def _call(self, x: Tensor) -> Tensor:
        return x * self.scale + self.loc

    def _inverse(self, y: Tensor) -> Tensor:
        return (y - self.loc) / self.scale

    def _settings(self) -> tuple[Any, ...]:
        return self.loc, self.scale, self.event_dim


class PowerTransform(Comparable):
    """`x ** exponent`, for positive `x`."""

    bijective = True
    domain = codomain = constraints.positive

    def __init__(self, exponent: Tensor | float, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        (self.exponent,) = broadcast_all(exponent)

    @property
    def sign(self) -> Any:
        return self.exponent.sign()

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.exponent.abs().log() + (self.exponent - 1).xlogy(x)

    def forward_shape(self, shape: Sequence[int]) -> Sequence[int]:
        return broadcast_shapes(shape, self.exponent.shape)

    inverse_shape = forward_shape

    def _call(self, x: Tensor) -> Tensor:
        return x.pow(self.exponent)

    def _inverse(self, y: Tensor) -> Tensor:
        return y.pow(1 / self.exponent)

    def _settings(self) -> tuple[Any, ...]:
        return (self.exponent,)


class AbsTransform(Comparable):
    """`abs(x)`. Its inverse gives the positive one of the two sources."""

    domain = constraints.real
    codomain = constraints.positive

    def _call(self, x: Tensor) -> Tensor:
        return x.abs()

    def _inverse(self, y: Tensor) -> Tensor:
        return y


class CumulativeDistributionTransform(Transform):
    """The `cdf` of a distribution, which makes its samples uniform."""

    bijective = True
    codomain = constraints.unit_interval
    sign = 1

    def __init__(self, distribution: Distribution, cache_size: int = 0) -> None:
        super().__init__(cache_size)
        self.distribution = distribution

    @derived
    def domain(self) -> Constraint:
        return self.distribution.support or constraints.real

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return self.distribution.log_prob(x)

    def _call(self, x: Tensor) -> Tensor:
        return self.distribution.cdf(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return self.distribution.icdf(y)


class _Rising(Comparable):
    """An elementwise function that rises over all real numbers."""

    bijective = True
    domain = constraints.real
    sign = 1


class ExpTransform(_Rising):
    """`exp(x)`."""

    codomain = constraints.positive

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return x

    def _call(self, x: Tensor) -> Tensor:
        return x.exp()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.log()


def _clipped_sigmoid(x: Tensor) -> Tensor:
    return strictly_inside(x.sigmoid())


class SigmoidTransform(_Rising):
    """`sigmoid(x)`, kept away from 0 and 1."""

    codomain = constraints.unit_interval

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -F.softplus(x) - F.softplus(-x)

    def _call(self, x: Tensor) -> Tensor:
        return _clipped_sigmoid(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return strictly_inside(y).logit()


class SoftplusTransform(_Rising):
    """`log(1 + exp(x))`."""

    codomain = constraints.positive

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -F.softplus(-x)

    def _call(self, x: Tensor) -> Tensor:
        return F.softplus(x)

    def _inverse(self, y: Tensor) -> Tensor:
        return y + (-(-y).expm1()).log()


class TanhTransform(_Rising):
    """`tanh(x)`. It saturates early, so pass `cache_size=1` to score its own samples."""

    codomain = constraints.interval(-1.0, 1.0)

    def log_abs_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return 2 * (math.log(2) - x - F.softplus(-2 * x))

    def _call(self, x: Tensor) -> Tensor:
        return x.tanh()

    def _inverse(self, y: Tensor) -> Tensor:
        return y.atanh()
