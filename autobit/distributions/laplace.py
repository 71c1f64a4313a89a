"""The Laplace distribution."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.core import dtypes
from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import (
    broadcast_all,
)
from autobit.ops.random import rand
from autobit.tensor import Tensor


class Laplace(Parametric):
    """Two exponential tails around `loc`, at a mean distance of `scale`."""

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
    def variance(self) -> Tensor:
        return 2 * self.scale.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = rand(self._extended_shape(sample_shape), dtype=self.loc.dtype)
        return self.icdf(uniform.clamp_min(dtypes.finfo(uniform.dtype).eps / 4))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -(value - self.loc).abs() / self.scale - (2 * self.scale).log()

    def cdf(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        offset = (value - self.loc) / self.scale
        is_left = offset < 0
        tail = offset.where(is_left, -offset).exp() / 2
        return tail.where(is_left, 1 - tail)

    def icdf(self, value: Tensor) -> Tensor:
        is_left = value < 0.5
        depth = (2 * value.where(is_left, 1 - value)).log()
        return self.loc + self.scale * depth.where(is_left, -depth)

    def entropy(self) -> Tensor:
        return 1 + (2 * self.scale).log()
