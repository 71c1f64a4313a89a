"""The generalized Pareto distribution."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint, dependent_property
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import broadcast_all, uniform_like
from autobit.tensor import Tensor

# Below this, four terms of a series are exact in double precision.
_SMALL = 1e-4


class GeneralizedPareto(Parametric):
    """The excess over `loc`, whose tail is heavy, exponential or cut by `concentration`'s sign."""

    arg_constraints = {
        "loc": constraints.real,
        "scale": constraints.positive,
        "concentration": constraints.real,
    }
    has_rsample = True
    _batched = tuple(arg_constraints)

    def __init__(
        self,
        loc: Tensor | float,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.loc, self.scale, self.concentration = broadcast_all(loc, scale, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.interval(self.loc, self._end())

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale / (1 - self.concentration).where(
            self.concentration < 1, math.nan
        )

    @property
    def mode(self) -> Tensor:
        return self.loc.where(self.concentration >= -1, self._end())

    @property
    def variance(self) -> Tensor:
        c = self.concentration
        return (self.scale / (1 - c)).square() / (1 - 2 * c).where(c < 0.5, math.nan)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(uniform_like(self.loc, self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        power, tail = self.concentration + 1, self.log_survival_function(value)
        return power * tail.masked_fill((power == 0) & tail.isinf(), 0) - self.scale.log()

    def log_survival_function(self, value: Tensor) -> Tensor:
        """The logarithm of `1 - cdf(value)`."""
        self._check_sample(value)
        return -self._deformed(
            (value - self.loc) / self.scale,
            lambda t: t.clamp_min(-1).log1p(),
            lambda t: 1 - t / 2 + t**2 / 3 - t**3 / 4,
        )

    def log_cdf(self, value: Tensor) -> Tensor:
        """The logarithm of `cdf(value)`."""
        return self.cdf(value).log()

    def cdf(self, value: Tensor) -> Tensor:
        return -self.log_survival_function(value).expm1()

    def icdf(self, value: Tensor) -> Tensor:
        excess = self._deformed(
            -(-value).log1p(), Tensor.expm1, lambda t: 1 + t / 2 + t**2 / 6 + t**3 / 24
        )
        return self.loc + self.scale * excess

    def entropy(self) -> Tensor:
        return self.scale.log() + self.concentration + 1

    def _end(self) -> Tensor:
        is_cut = self.concentration < 0
        return (self.loc - self.scale / self.concentration.where(is_cut, 1)).where(is_cut, math.inf)

    def _deformed(
        self, x: Tensor, function: Callable[[Tensor], Tensor], series: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """`function(c * x) / c` for the concentration `c`. `series` is `function(t) / t` near 0."""
        c = self.concentration
        t = c * x.masked_fill((c == 0) & x.isinf(), 0)
        is_small = t.abs() < _SMALL
        return (x * series(t.where(is_small, 0))).where(
            is_small, function(t) / c.masked_fill(is_small, 1)
        )
