"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.distributions.distribution import LocationScale
from autobit.ops.random.from_shapes import randn
from autobit.tensor import Tensor

LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class Normal(LocationScale):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return self.loc + self.scale * randn(shape, dtype=self.loc.dtype, device=self.loc.device)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._standardized(value).square() * -0.5 - self.scale.log() - LOG_SQRT_2PI

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return (self._standardized(value) / -math.sqrt(2)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_SQRT_2PI)
