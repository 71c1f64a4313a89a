"""The inverse gamma distribution."""

from __future__ import annotations

from autobit.distributions import constraints
from autobit.distributions.distribution import forwarded
from autobit.distributions.gamma import Gamma
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import PowerTransform
from autobit.tensor import Tensor


class InverseGamma(TransformedDistribution):
    """The reciprocal of `Gamma(concentration, rate)`."""

    arg_constraints = Gamma.arg_constraints
    support = constraints.positive
    has_rsample = True
    concentration = forwarded("base_dist", "concentration")
    rate = forwarded("base_dist", "rate")

    def __init__(
        self, concentration: Tensor | float, rate: Tensor | float, validate_args: bool | None = None
    ) -> None:
        base = Gamma(concentration, rate, validate_args=False)
        super().__init__(base, PowerTransform(base.rate.new_full((), -1)), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate / (self.concentration - 1).clamp_min(0)

    @property
    def mode(self) -> Tensor:
        return self.rate / (self.concentration + 1)

    @property
    def variance(self) -> Tensor:
        return self.mean.square() / (self.concentration - 2).clamp_min(0)

    def entropy(self) -> Tensor:
        a = self.concentration
        return a + a.lgamma() - (1 + a) * a.digamma() + self.rate.log()
