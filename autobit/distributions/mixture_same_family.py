"""A weighted choice among a batch of distributions."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.categorical import Categorical
from autobit.distributions.constraints import Constraint
from autobit.distributions.distribution import Distribution, Parametric
from autobit.distributions.utils import derived
from autobit.ops.copies.joining import broadcast_shapes
from autobit.ops.indexing.primitives import with_ndim
from autobit.tensor import Tensor


class MixtureSameFamily(Parametric):
    """`mixture_distribution` picks along the last batch dimension of `component_distribution`."""

    arg_constraints: dict[str, Constraint] = {}
    _batched = ("component_distribution",)
    _mixture_distribution = derived(lambda self: self.mixture_distribution)
    _component_distribution = derived(lambda self: self.component_distribution)
    _num_component = derived(lambda self: self.component_distribution.batch_shape[-1])
    _event_ndims = derived(lambda self: len(self.event_shape))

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

    @constraints.dependent_property()
    def support(self) -> Constraint | None:
        each = self.component_distribution.support
        return each and constraints.MixtureSameFamilyConstraint(each)

    @property
    def mean(self) -> Tensor:
        return self._average(self.component_distribution.mean)

    @property
    def variance(self) -> Tensor:
        parts = self.component_distribution
        return self._average(parts.variance + (parts.mean - self._pad(self.mean)).square())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        chosen = self.mixture_distribution.expand(self.batch_shape).sample(sample_shape)
        candidates = self.component_distribution.sample(sample_shape)
        index = with_ndim(chosen, candidates.ndim)
        return candidates.take_along_dim(index, self._dim).squeeze(self._dim)

    def log_prob(self, value: Tensor) -> Tensor:
        each = self.component_distribution.log_prob(self._pad(value))
        return (each + self.mixture_distribution.logits).logsumexp(-1)

    def cdf(self, value: Tensor) -> Tensor:
        return self._average(self.component_distribution.cdf(self._pad(value)))

    def _pad(self, x: Tensor) -> Tensor:
        return x.unsqueeze(self._dim)

    def _pad_mixture_dimensions(self, x: Tensor) -> Tensor:
        return with_ndim(x, x.ndim + len(self.event_shape))

    def _average(self, values: Tensor) -> Tensor:
        return (values * self._pad_mixture_dimensions(self.mixture_distribution.probs)).sum(
            self._dim
        )
