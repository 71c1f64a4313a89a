"""The Kumaraswamy distribution."""

from __future__ import annotations

import math

from autobit import special
from autobit.distributions import constraints
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import AffineTransform, PowerTransform
from autobit.distributions.uniform import Uniform
from autobit.distributions.utils import broadcast_all, euler_constant, log_beta
from autobit.tensor import Tensor


class Kumaraswamy(TransformedDistribution):
    """A kin of `Beta` whose `cdf` is `1 - (1 - x ** concentration1) ** concentration0`."""

    arg_constraints = {
        "concentration1": constraints.positive,
        "concentration0": constraints.positive,
    }
    support = constraints.unit_interval
    has_rsample = True
    _batched = ("base_dist", *arg_constraints)

    def __init__(
        self,
        concentration1: Tensor | float,
        concentration0: Tensor | float,
        validate_args: bool | None = None,
    ) -> None:
        self.concentration1, self.concentration0 = broadcast_all(concentration1, concentration0)
        first, last = 1 / self.concentration0, 1 / self.concentration1
        steps = [PowerTransform(first), AffineTransform(1.0, -1.0), PowerTransform(last)]
        base = Uniform(first.new_zeros(first.shape), 1, validate_args=False)
        super().__init__(base, steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self._moment(1)

    @property
    def mode(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        return ((a - 1) / (a * b - 1)).pow(1 / a).where((a >= 1) & (b >= 1), math.nan)

    @property
    def variance(self) -> Tensor:
        return self._moment(2) - self._moment(1).square()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        a, b = self.concentration1, self.concentration0
        return (a * b).log() + (a - 1).xlogy(value) + special.xlog1py(b - 1, -value.pow(a))

    def entropy(self) -> Tensor:
        a, b = self.concentration1, self.concentration0
        harmonic = (b + 1).digamma() + euler_constant
        return 1 - 1 / b + (1 - 1 / a) * harmonic - (a * b).log()

    def _moment(self, order: int) -> Tensor:
        return (
            self.concentration0
            * log_beta(1 + order / self.concentration1, self.concentration0).exp()
        )
