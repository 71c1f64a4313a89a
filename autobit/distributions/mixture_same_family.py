"""A weighted choice among a batch of distributions."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from autobit.distributions.categorical import Categorical
from autobit.distributions.distribution import Distribution
from autobit.ops.copies.joining import broadcast_shapes
from autobit.ops.indexing.primitives import with_ndim
from autobit.tensor import Tensor


class MixtureSameFamily(Distribution):
    """`mixture_distribution` picks along the last batch dimension of `component_distribution`."""

    def __init__(
        self,
        mixture_distribution: Categorical,
        component_distribution: Distribution,
        validate_args: bool | None = None,
    ) -> None:
        choice, parts = mixture_distribution, component_distribution
        if not (isinstance(choice, Categorical) and isinstance(parts, Distribution)):
            raise ValueError("MixtureSameFamily: pass a Categorical and then a Distribution")
        if parts.batch_shape[-1:] != choice.param_shape[-1:]:
            raise ValueError(
                f"MixtureSameFamily: the components have batch shape {list(parts.batch_shape)}; "
                f"pass one that ends in the number of weights, {choice.param_shape[-1]}"
            )
        shape = broadcast_shapes(choice.param_shape, parts.batch_shape)
        self.mixture_distribution = choice
        self.component_distribution = parts if parts.batch_shape == shape else parts.expand(shape)
        self._dim = -1 - len(parts.event_shape)  # where a value's components lie
        super().__init__(shape[:-1], parts.event_shape, validate_args)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(
            parts.variance + (parts.mean - self.mean.unsqueeze(self._dim)).square()
        )

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        chosen = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        candidates = self.component_distribution.sample(sample_shape)
        index = with_ndim(chosen, candidates.ndim)
        return candidates.take_along_dim(index, self._dim).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(value.unsqueeze(self._dim))
        return (each + self.mixture_distribution.logits).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(value.unsqueeze(self._dim)))

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        new, parts = self._copy_for(batch_shape, _instance), self.component_distribution
        new.component_distribution = parts.expand(new.batch_shape + parts.batch_shape[-1:])
        return new

    def _average(self, values: Tensor) -> Tensor:
        weights = self.mixture_distribution.probs
        return (values * with_ndim(weights, weights.ndim + len(self.event_shape))).sum(self._dim)
