"""The Gumbel distribution."""

from __future__ import annotations

import math

from autobit.core import dtypes
from autobit.core.promotion import result_type
from autobit.distributions import constraints
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import AffineTransform, ExpTransform
from autobit.distributions.uniform import Uniform
from autobit.distributions.utils import broadcast_all, euler_constant
from autobit.tensor import Tensor


class Gumbel(TransformedDistribution):
    """The limit of the largest of many samples, which peaks at `loc`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    _batched = ("base_dist", *arg_constraints)

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        limits = dtypes.finfo(result_type(self.scale, 1.0))
        low = self.scale.new_full(self.scale.shape, limits.tiny, dtype=result_type(self.scale, 1.0))
        log = ExpTransform().inv
        steps = [log, AffineTransform(0, -1), log, AffineTransform(self.loc, -self.scale)]
        super().__init__(Uniform(low, 1 - limits.eps, validate_args=False), steps, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + self.scale * euler_constant

    @property
    def mode(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale * (math.pi / math.sqrt(6))

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        shortfall = (self.loc - value) / self.scale
        return shortfall - shortfall.exp() - self.scale.log()

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return (-((self.loc - value) / self.scale).exp()).exp()

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * (-value.log()).log()

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + euler_constant)
