"""The gamma distribution."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.exp_family import ExponentialFamily
from autobit.distributions.standard_gamma import standard_gamma
from autobit.distributions.utils import broadcast_all
from autobit.tensor import Tensor

_standard_gamma = standard_gamma


class Gamma(Parametric, ExponentialFamily):
    """The positive numbers, weighted by `x ** (concentration - 1) * exp(-rate * x)`."""

    arg_constraints = {"concentration": constraints.positive, "rate": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    _batched = tuple(arg_constraints)
    _mean_carrier_measure = 0

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.concentration, self.rate = broadcast_all(concentration, rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.concentration / self.rate

    @property
    def mode(self) -> Tensor:
        return (self.concentration - 1).clamp_min(0) / self.rate

    @property
    def stddev(self) -> Tensor:
        return self.concentration.sqrt() / self.rate

    @property
    def variance(self) -> Tensor:
        return self.mean / self.rate

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return (
            standard_gamma(self.concentration.expand(self._extended_shape(sample_shape)))
            / self.rate
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        a, rate = self.concentration, self.rate
        return (a - 1).xlogy(value) - rate * value + a * rate.log() - a.lgamma()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return self.concentration.igamma(self.rate * value)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() + (1 - a) * a.digamma() - self.rate.log()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.concentration - 1, -self.rate

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return (x + 1).lgamma() - (x + 1) * (-y).log()
