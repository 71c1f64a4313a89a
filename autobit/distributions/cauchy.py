"""The Cauchy distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.distributions.distribution import LocationScale
from autobit.distributions.utils import broadcast_all
from autobit.tensor import Tensor


class Cauchy(LocationScale):
    """The ratio of two normal numbers. Half of its samples lie within `scale` of `loc`."""

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale.new_full(self.batch_shape, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.scale.new_full(self.batch_shape, math.inf)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.loc.new_empty(self._extended_shape(sample_shape)).cauchy_()
        return self.loc + self.scale * noise

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return -self._standardized(value).square().log1p() - self.scale.log() - math.log(math.pi)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return self.scale.atan2(self.loc - value) / math.pi

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * (math.pi * (value - 0.5)).tan()

    def entropy(self) -> Tensor:
        return self.scale.log() + math.log(4 * math.pi)
