"""The half-normal distribution."""

from __future__ import annotations

import math

from autobit.distributions.folded import Folded
from autobit.distributions.normal import Normal
from autobit.distributions.transforms import AbsTransform
from autobit.tensor import Tensor


class HalfNormal(Folded):
    """The magnitude of `Normal(0, scale)`."""

    def __init__(self, scale: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(Normal(0, scale, validate_args=False), AbsTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return self.scale.square() * (1 - 2 / math.pi)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return (value.clamp_min(0) / self.scale / math.sqrt(2)).erf()
