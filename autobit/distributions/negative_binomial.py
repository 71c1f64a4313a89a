"""The negative binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.gamma import Gamma
from autobit.distributions.odds import Odds
from autobit.distributions.utils import lazy_property
from autobit.ops.random.from_tensors import poisson
from autobit.tensor import Tensor


class NegativeBinomial(Odds):
    """The number of successes before the failure that makes `total_count`."""

    arg_constraints = {
        "total_count": constraints.greater_than_eq(0),
        "probs": constraints.half_open_interval(0.0, 1.0),
        "logits": constraints.real,
    }
    support = constraints.nonnegative_integer
    _batched = tuple(arg_constraints)

    def __init__(
        self,
        total_count: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (self.total_count,) = self._keep_odds(probs, logits, total_count)
        super().__init__(self.total_count.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.logits.exp()

    @property
    def mode(self) -> Tensor:
        return ((self.total_count - 1) * self.logits.exp()).floor().clamp_min(0)

    @property
    def variance(self) -> Tensor:
        return self.mean / (-self.logits).sigmoid()

    @lazy_property
    def _gamma(self) -> Gamma:
        """The distribution of the rate of a Poisson count that has this distribution."""
        return Gamma(self.total_count, (-self.logits).exp(), validate_args=False)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return poisson(self._gamma.sample(sample_shape).masked_fill(self.total_count == 0, 0))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        # With no trial at all there is one order, as there is with a single failure.
        count = self.total_count.masked_fill(self.total_count + value == 0, 1)
        orders = (count + value).lgamma() - (value + 1.0).lgamma() - count.lgamma()
        return orders + self._log_run(value, self.total_count)
