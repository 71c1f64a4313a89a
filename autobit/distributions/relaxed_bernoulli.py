"""Smooth stand-ins for a Bernoulli sample."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.distribution import forwarded
from autobit.distributions.odds import Odds
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import SigmoidTransform
from autobit.distributions.utils import broadcast_all, probs_to_logits, uniform_like
from autobit.nn import functional as F
from autobit.tensor import Tensor


class LogitRelaxedBernoulli(Odds):
    """The logit of `RelaxedBernoulli`: logistic noise around `logits`, over `temperature`."""

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.real
    has_rsample = True

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._keep_odds(probs, logits)
        self.temperature = temperature
        super().__init__(self._param.shape, validate_args=validate_args)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        uniform = uniform_like(self._param, self._extended_shape(sample_shape))
        return (probs_to_logits(uniform, is_binary=True) + self.logits) / self.temperature

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        noise, temperature = broadcast_all(value * self.temperature - self.logits, self.temperature)
        return temperature.log() - noise - 2 * F.softplus(-noise)


class RelaxedBernoulli(TransformedDistribution):
    """A number in (0, 1) that tends to a Bernoulli sample as `temperature` falls to 0."""

    arg_constraints = LogitRelaxedBernoulli.arg_constraints
    support = constraints.unit_interval
    has_rsample = True
    base_dist: LogitRelaxedBernoulli

    def __init__(
        self,
        temperature: Tensor | float,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        validate_args: bool | None = None,
    ) -> None:
        base = LogitRelaxedBernoulli(temperature, probs, logits, validate_args=False)
        super().__init__(base, SigmoidTransform(), validate_args)

    temperature = forwarded("base_dist", "temperature")
    probs = forwarded("base_dist", "probs")
    logits = forwarded("base_dist", "logits")
