"""Smooth stand-ins for a one-hot sample."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.categorical import Categorical, OverCategories
from autobit.distributions.distribution import forwarded
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import ExpTransform
from autobit.distributions.utils import broadcast_all, clamp_probs, uniform_like
from autobit.tensor import Tensor


class ExpRelaxedCategorical(OverCategories):
    """The logarithm of `RelaxedOneHotCategorical`, which does not underflow."""

    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args=False)
        self.temperature, shape = temperature, self.param_shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = clamp_probs(uniform_like(self.logits, self._extended_shape(sample_shape)))
        return ((self.logits - (-uniform.log()).log()) / self.temperature).log_softmax(-1)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        count = self.event_shape[0]
        scores, temperature = broadcast_all(
            self.logits - value * self.temperature, self.temperature
        )
        spread = temperature[..., 0].log() * (count - 1) + math.lgamma(count)
        return scores.log_softmax(-1).sum(-1) + spread


class RelaxedOneHotCategorical(TransformedDistribution):
    """A vector of probabilities that tends to a one-hot sample as `temperature` falls to 0."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.simplex
    has_rsample = True
    base_dist: ExpRelaxedCategorical

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = ExpRelaxedCategorical(temperature, probs, logits, validate_args=False)
        super().__init__(base, ExpTransform(), validate_args)

    temperature = forwarded("base_dist", "temperature")
    probs = forwarded("base_dist", "probs")
    logits = forwarded("base_dist", "logits")
