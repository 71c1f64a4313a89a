"""The multinomial distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.core.promotion import result_type
from autobit.distributions import constraints
from autobit.distributions.binomial import Binomial
from autobit.distributions.categorical import Categorical, OverCategories
from autobit.distributions.constraints import Constraint, dependent_property
from autobit.tensor import Tensor


class Multinomial(OverCategories):
    """How often each category comes up in `total_count` draws.

    `log_prob` takes the number of draws from its value, so that may be smaller.
    """

    def __init__(
        self,
        total_count: int = 1,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, int):
            raise NotImplementedError(
                f"Multinomial: total_count is {total_count!r}; pass one int for the whole batch"
            )
        if total_count < 0:
            raise ValueError(f"Multinomial: total_count is {total_count}; pass at least 0")
        self._categorical = Categorical(probs, logits, validate_args=False)
        self.total_count, shape = total_count, self.param_shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @dependent_property(is_discrete=True, event_dim=1)
    def support(self) -> Constraint:
        return constraints.multinomial(self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.probs * self.total_count

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        drawn = self._categorical.sample((self.total_count, *sample_shape)).movedim(0, -1)
        counts = drawn.new_zeros(self._extended_shape(sample_shape))
        return counts.scatter_add(-1, drawn, drawn.new_ones(drawn.shape)).to(self.probs.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        value = value.to(result_type(self.logits, value))
        orders = (value.sum(-1) + 1).lgamma() - (value + 1).lgamma().sum(-1)
        unseen = (value == 0) & (self.logits == -math.inf)
        return orders + (self.logits.masked_fill(unseen, 0) * value).sum(-1)

    def entropy(self) -> Tensor:
        count, each = self.total_count, Binomial(self.total_count, self.probs, validate_args=False)
        hits = each.enumerate_support(False)
        repeats = (each.log_prob(hits).exp() * (hits + 1).lgamma()).sum((0, -1))
        return count * self._categorical.entropy() + repeats - math.lgamma(count + 1)
