"""The Weibull distribution."""

from __future__ import annotations

from autobit.distributions import constraints
from autobit.distributions.exponential import Exponential
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import AffineTransform, PowerTransform
from autobit.distributions.utils import broadcast_all, euler_constant
from autobit.tensor import Tensor


class Weibull(TransformedDistribution):
    """The positive numbers whose tail is `exp(-(x / scale) ** concentration)`."""

    arg_constraints = {"scale": constraints.positive, "concentration": constraints.positive}
    support = constraints.positive
    _batched = ("base_dist", "concentration_reciprocal", *arg_constraints)

    def __init__(
        self,
        scale: Tensor | float,
        concentration: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.scale, self.concentration = broadcast_all(scale, concentration)
        self.concentration_reciprocal = power = 1 / self.concentration
        base = Exponential(power.new_ones(power.shape), validate_args=False)
        super().__init__(
            base, [PowerTransform(power), AffineTransform(0, self.scale)], validate_args
        )

    @property
    def mean(self) -> Tensor:
        return self.scale * (1 + self.concentration_reciprocal).lgamma().exp()

    @property
    def mode(self) -> Tensor:
        power = self.concentration_reciprocal
        return self.scale * (1 - power).clamp_min(0).pow(power)

    @property
    def variance(self) -> Tensor:
        power = self.concentration_reciprocal
        return self.mean.square() * ((1 + 2 * power).lgamma() - 2 * (1 + power).lgamma()).expm1()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        k, ratio = self.concentration, value / self.scale
        return (k / self.scale).log() + (k - 1).xlogy(ratio) - ratio.pow(k)

    def entropy(self) -> Tensor:
        power = self.concentration_reciprocal
        return euler_constant * (1 - power) + (self.scale * power).log() + 1
