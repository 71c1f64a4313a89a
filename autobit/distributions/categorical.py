"""The distribution over a number of categories."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

from autobit.core import dtypes
from autobit.core.deferring import deferrable
from autobit.core.shapes import Size
from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.distributions.distribution import Parametric, forwarded
from autobit.distributions.utils import (
    check_one_given,
    derived,
    lazy_property,
    log_of,
    logits_to_probs,
    probs_to_logits,
    shares_of,
)
from autobit.ops.copies.joining import broadcast_shapes
from autobit.ops.creation.ranges import arange
from autobit.tensor import Tensor


@deferrable
def _picked(logits: Tensor, value: Tensor) -> Tensor:
    shape = broadcast_shapes(value.shape, logits.shape[:-1])
    index = value.long().expand(shape).unsqueeze(-1)
    return logits.expand(*shape, -1).gather(-1, index).squeeze(-1)


class Categorical(Parametric):
    """An index into the last dimension of `probs` or `logits`, which need not be normalized."""

    arg_constraints = {"probs": constraints.simplex, "logits": constraints.real_vector}
    has_enumerate_support = True
    _batched = tuple(arg_constraints)
    _has_logits = True  # for a pickle of release 0.1.0, which always went by the logits

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        check_one_given("Categorical", probs=probs, logits=logits)
        given = logits if probs is None else probs
        if not isinstance(given, Tensor) or not given.ndim:
            raise ValueError(
                f"Categorical: got {given!r}; pass a tensor whose last dimension is the categories"
            )
        if probs is None:
            self.logits = (given if given.is_floating_point() else given * 1.0).log_softmax(-1)
        else:
            self.probs = shares_of(given)
        self._num_events, self._has_logits = given.shape[-1], probs is None
        super().__init__(given.shape[:-1], validate_args=validate_args)

    @lazy_property
    def probs(self) -> Tensor:
        """The probability of each category."""
        return logits_to_probs(self.logits)

    @lazy_property
    def logits(self) -> Tensor:
        """The log probability of each category."""
        return probs_to_logits(self.probs)

    @derived
    def _param(self) -> Any:
        return self.logits if self._has_logits else self.probs

    @property
    def _log_probs(self) -> Tensor:
        """`logits`, but not kept finite."""
        return self.logits if self._has_logits else log_of(self.probs)

    @property
    def param_shape(self) -> Size:
        """The shape of `probs`."""
        return self.batch_shape + (self._num_events,)

    @constraints.dependent_property(is_discrete=True, event_dim=0)
    def support(self) -> Constraint:
        return constraints.integer_interval(0, self._num_events - 1)

    @property
    def mean(self) -> Tensor:
        return self.probs.new_full(self.batch_shape, math.nan)

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.probs.argmax(-1)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        if not shape.numel():
            return self.probs.new_zeros(shape, dtype=dtypes.int64)
        rows = self.probs.detach().reshape(-1, self._num_events)
        return rows.multinomial(math.prod(sample_shape), replacement=True).T.reshape(shape)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return _picked(self.logits, value)

    def entropy(self) -> Tensor:
        return -(self.probs * self.logits.where(self.probs != 0, 0)).sum(-1)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._over_batch(arange(self._num_events, device=self.probs.device), expand)


class OverCategories(Parametric):
    """A distribution over vectors with an element for each category of its `_categorical`."""

    arg_constraints = Categorical.arg_constraints
    _batched = ("_categorical",)
    _categorical: Categorical
    probs = forwarded("_categorical", "probs")
    logits = forwarded("_categorical", "logits")
    param_shape = forwarded("_categorical", "param_shape")
    _param = forwarded("_categorical", "_param")
