"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import (
    broadcast_all,
)
from autobit.ops.random import randn
from autobit.tensor import Tensor

LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class Normal(Parametric):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.real
    has_rsample = True

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.loc + self.scale * randn(
            self._extended_shape(sample_shape), dtype=self.loc.dtype
        )

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((value - self.loc) / self.scale).square() * -0.5 - self.scale.log() - LOG_SQRT_2PI

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return ((self.loc - value) / (self.scale * math.sqrt(2))).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_SQRT_2PI)
