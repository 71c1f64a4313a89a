"""The distribution over one-hot vectors."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.categorical import Categorical, OverCategories
from autobit.ops.creation.filled import eye
from autobit.ops.creation.ranges import arange
from autobit.tensor import Tensor


class OneHotCategorical(OverCategories):
    """`Categorical`, with each index written as a one-hot vector."""

    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args=False)
        shape = self._categorical.param_shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return self.probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return self._categorical.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._over_batch(
            eye(self.event_shape[0], dtype=self.probs.dtype, device=self.probs.device), expand
        )

    def _one_hot(self, index: Tensor) -> Tensor:
        classes = arange(self.event_shape[0], device=index.device)
        return (index.unsqueeze(-1) == classes).to(self.probs.dtype)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
