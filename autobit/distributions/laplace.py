"""The Laplace distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.core import dtypes
from autobit.distributions.distribution import LocationScale
from autobit.distributions.utils import broadcast_all, uniform_like
from autobit.tensor import Tensor


class Laplace(LocationScale):
    """Two exponential tails around `loc`, at a mean distance of `scale`."""

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def stddev(self) -> Tensor:
        return self.scale * math.sqrt(2)

    @property
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = uniform_like(self.loc, self._extended_shape(sample_shape))
        return self.icdf(uniform.clamp_min(dtypes.finfo(uniform.dtype).eps / 4))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return -self._standardized(value).abs() - self.scale.log() - math.log(2)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        offset = self._standardized(value)
        is_left = offset < 0
        tail = offset.where(is_left, -offset).exp() / 2
        return tail.where(is_left, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        is_left = value < 0.5
        depth = (2 * value.where(is_left, 1 - value)).log()
        return self.loc + self.scale * depth.where(is_left, -depth)

    def entropy(self) -> Tensor:
        return self.scale.log() + (1 + math.log(2))
