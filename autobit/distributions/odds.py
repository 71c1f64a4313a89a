"""What the distributions share that take the probability of a success, or its log odds."""

from __future__ import annotations

from typing import Any

from autobit.core.shapes import Size
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import (
    broadcast_all,
    check_one_given,
    derived,
    lazy_property,
    log_of,
    logits_to_probs,
    probs_to_logits,
)
from autobit.nn import functional as F
from autobit.ops.copies.joining import stack
from autobit.tensor import Tensor


class Odds(Parametric):
    """A distribution of which one of `probs` and `logits` is given, and the other is derived."""

    _batched: tuple[str, ...] = ("probs", "logits")
    _has_logits = True  # for a pickle of release 0.1.0, which always went by the logits

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of a success."""
        return logits_to_probs(self.logits, is_binary=True)

    @lazy_property
    def logits(self) -> Tensor:
        """The log odds of a success."""
        return probs_to_logits(self.probs, is_binary=True)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs`."""
        return self.batch_shape

    @derived
    def _param(self) -> Any:
        return self.logits if self._has_logits else self.probs

    @property
    def _log_probs(self) -> Tensor:
        """The log probabilities of a failure and a success, along a new last dimension."""
        if self._has_logits:
            return F.logsigmoid(stack([-self.logits, self.logits], -1))
        return log_of(stack([1 - self.probs, self.probs], -1))

    def _keep_odds(self, probs: Any, logits: Any, *others: Tensor | float) -> list[Tensor]:
        """Keep the one that is given. The result is the `others`, in its shape and dtype."""
        check_one_given(type(self).__name__, probs=probs, logits=logits)
        self._has_logits = probs is None
        given, *rest = broadcast_all(logits if probs is None else probs, *others)
        setattr(self, "logits" if probs is None else "probs", given)
        return [x.to(given.dtype) for x in rest]

    def _log_run(self, successes: Tensor | float, failures: Tensor | float) -> Tensor:
        """The log probability of one sequence with so many of each."""
        return F.logsigmoid(self.logits) * successes + F.logsigmoid(-self.logits) * failures

    def _cross_entropy(self, target: Tensor) -> Tensor:
        logits, target = broadcast_all(self.logits, target)
        return F.binary_cross_entropy_with_logits(logits, target.to(logits.dtype), reduction="none")
