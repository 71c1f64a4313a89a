"""The geometric distribution."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.core import dtypes
from autobit.distributions import constraints
from autobit.distributions.odds import Odds
from autobit.distributions.utils import uniform_like
from autobit.tensor import Tensor


class Geometric(Odds):
    """The number of failures before the first success."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.nonnegative_integer

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._keep_odds(probs, logits)
        super().__init__(self._param.shape, validate_args=validate_args)
        if self._validate_args and probs is not None:
            self._require("parameter probs", self.probs, constraints.positive)

    @property
    def mean(self) -> Tensor:
        return (-self.logits).exp() if self._has_logits else 1 / self.probs - 1

    @property
    def mode(self) -> Tensor:
        return self.probs.new_zeros(self.batch_shape)

    @property
    def variance(self) -> Tensor:
        return self.mean / self.probs

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        probs = self.probs.detach()
        uniform = uniform_like(probs, self._extended_shape(sample_shape))
        return (uniform.clamp_min(dtypes.finfo(probs.dtype).tiny).log() / (-probs).log1p()).floor()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        if self._has_logits:
            return self._log_run(1, value)
        return value * (-self.probs).masked_fill(value == 0, 0).log1p() + self.probs.log()

    def entropy(self) -> Tensor:
        return self._cross_entropy(self.probs) / self.probs
