"""The uniform distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import broadcast_all, uniform_like
from autobit.tensor import Tensor


class Uniform(Parametric):
    """Every number in `[low, high)`, equally likely."""

    has_rsample = True
    _batched = ("low", "high")

    def __init__(
        self, low: Tensor | float, high: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.low, self.high = broadcast_all(low, high)
        super().__init__(self.low.shape, validate_args=validate_args)

    @property
    def arg_constraints(self) -> dict[str, Constraint]:
        return {"low": constraints.less_than(self.high), "high": constraints.greater_than(self.low)}

    @constraints.dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return self.low / 2 + self.high / 2

    @property
    def mode(self) -> Tensor:
        return self.high * math.nan

    @property
    def stddev(self) -> Tensor:
        return self._half_width / math.sqrt(3)

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(uniform_like(self.low, self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return (-self.entropy()).where((self.low <= value) & (self.high > value), -math.inf)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return ((value / 2 - self.low / 2) / self._half_width).clamp(0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        return (self.low / 2 + value * self._half_width) * 2

    def entropy(self) -> Tensor:
        return self._half_width.log() + math.log(2)

    @property
    def _half_width(self) -> Tensor:
        """Unlike the whole, it always fits the dtype."""
        return self.high / 2 - self.low / 2
