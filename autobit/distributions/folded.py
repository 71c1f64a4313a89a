"""What the magnitudes of distributions that are even around zero share."""

from __future__ import annotations

import math

from autobit.distributions import constraints
from autobit.distributions.distribution import forwarded
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.tensor import Tensor


class Folded(TransformedDistribution):
    """The magnitude of a sample of `base_dist`, which is even around 0 and widens by `scale`."""

    arg_constraints = {"scale": constraints.positive}
    support = constraints.nonnegative
    has_rsample = True
    scale = forwarded("base_dist", "scale")

    @property
    def mode(self) -> Tensor:
        return self.scale.new_zeros(self.batch_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return (self.base_dist.log_prob(value) + math.log(2)).masked_fill(value < 0, -math.inf)

    def icdf(self, value: Tensor) -> Tensor:
        return self.base_dist.icdf((value + 1) / 2)

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() - math.log(2)
