"""The normal distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.distributions.distribution import LocationScale
from autobit.distributions.exp_family import ExponentialFamily
from autobit.distributions.utils import broadcast_all
from autobit.ops.random.from_shapes import randn
from autobit.tensor import Tensor

LOG_SQRT_2PI = math.log(2 * math.pi) / 2


class Normal(LocationScale, ExponentialFamily):
    """The Gaussian with mean `loc` and standard deviation `scale`."""

    _mean_carrier_measure = 0

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.scale = broadcast_all(loc, scale)
        super().__init__(self.loc.shape, validate_args=validate_args)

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
        self._check_sample(value)
        return self._standardized(value).square() * -0.5 - self.scale.log() - LOG_SQRT_2PI

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return (self._standardized(value) / -math.sqrt(2)).erfc() / 2

    def icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * (2 * value - 1).erfinv()

    def entropy(self) -> Tensor:
        return self.scale.log() + (0.5 + LOG_SQRT_2PI)

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return self.loc / self.scale.square(), -0.5 / self.scale.square()

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        return -x.square() / (4 * y) + (-math.pi / y).log() / 2
