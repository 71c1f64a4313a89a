"""The Bernoulli distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.core.shapes import Size
from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import (
    broadcast_all,
    check_one_given,
    lazy_property,
    log_of,
    logits_to_probs,
    probs_to_logits,
)
from autobit.nn import functional as F
from autobit.ops.copies.joining import stack
from autobit.ops.creation.ranges import arange
from autobit.tensor import Tensor


class Bernoulli(Parametric):
    """A one or a zero, given the probability of a one or its log odds."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.boolean
    has_enumerate_support = True
    _has_logits = True  # for a pickle of release 0.1.0, which always went by the logits

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        check_one_given("Bernoulli", probs=probs, logits=logits)
        name, given = ("logits", logits) if probs is None else ("probs", probs)
        (parameter,) = broadcast_all(given)  # type: ignore[arg-type]
        setattr(self, name, parameter)
        self._has_logits = probs is None
        super().__init__(parameter.shape, validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of a one."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """The log odds of a one."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def _log_probs(self) -> Tensor:
        """The log probabilities of a zero and a one, along a new last dimension."""
        if self._has_logits:
            return F.logsigmoid(stack([-self.logits, self.logits], -1))
        return log_of(stack([1 - self.probs, self.probs], -1))

    @property
    def param_shape(self) -> Size:
        """The shape of `probs`."""
        return self.batch_shape

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return (self.probs > 0.5).to(self.probs.dtype).masked_fill(self.probs == 0.5, math.nan)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.probs.detach().expand(self._extended_shape(sample_shape)).bernoulli()

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return -self._cross_entropy(value)

    def entropy(self) -> Tensor:
        return self._cross_entropy(self.probs)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._over_batch(arange(2, dtype=self.probs.dtype, device=self.probs.device), expand)

    def _cross_entropy(self, target: Tensor) -> Tensor:
        logits, target = broadcast_all(self.logits, target)
        return F.binary_cross_entropy_with_logits(logits, target.to(logits.dtype), reduction="none")
