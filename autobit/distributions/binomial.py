"""The binomial distribution."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.core.promotion import result_type
from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint, dependent_property
from autobit.distributions.odds import Odds
from autobit.ops.creation.ranges import arange
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.random.from_tensors import binomial
from autobit.tensor import Tensor


class Binomial(Odds):
    """The number of successes in `total_count` trials."""

    arg_constraints = {
        "total_count": constraints.nonnegative_integer,
        "probs": constraints.unit_interval,
        "logits": constraints.real,
    }
    has_enumerate_support = True
    _batched = tuple(arg_constraints)

    def __init__(
        self,
        total_count: Tensor | float = 1,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        (self.total_count,) = self._keep_odds(probs, logits, total_count)
        super().__init__(self.total_count.shape, validate_args=validate_args)

    @dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self.probs

    @property
    def mode(self) -> Tensor:
        return ((self.total_count + 1) * self.probs).floor().minimum(self.total_count)

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        return binomial(self.total_count.detach().expand(shape), self.probs.detach().expand(shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        # The terms are far larger than their sum.
        count, hits = doubled(self.total_count), value.double()
        orders = (count + 1).lgamma() - (hits + 1).lgamma() - (count - hits + 1).lgamma()
        return rounded_to(
            orders + self._log_run(hits, count - hits), result_type(self.total_count, value)
        )

    def entropy(self) -> Tensor:
        logs = self.log_prob(self.enumerate_support(False))
        return -(logs.exp() * logs).sum(0)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        counts = self.total_count
        fewest, most = int(counts.min()), int(counts.max())
        if fewest != most:
            raise NotImplementedError(
                f"Binomial: total_count goes from {fewest} to {most}; to list the support, pass "
                "the same count for the whole batch"
            )
        return self._over_batch(arange(most + 1, dtype=counts.dtype, device=counts.device), expand)
