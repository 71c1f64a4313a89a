"""The half-Cauchy distribution."""

from __future__ import annotations

import math

from autobit.distributions.cauchy import Cauchy
from autobit.distributions.folded import Folded
from autobit.distributions.transforms import AbsTransform
from autobit.tensor import Tensor


class HalfCauchy(Folded):
    """The magnitude of `Cauchy(0, scale)`."""

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Cauchy(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale.new_full(self.batch_shape, math.inf)

    variance = mean

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return (value.clamp_min(0) / self.scale).atan() * (2 / math.pi)
