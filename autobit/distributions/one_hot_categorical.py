"""The distribution over one-hot vectors."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from autobit.core.shapes import Size
from autobit.distributions import constraints
from autobit.distributions.categorical import Categorical
from autobit.distributions.distribution import Distribution
from autobit.ops.creation.filled import eye
from autobit.ops.creation.ranges import arange
from autobit.tensor import Tensor


class OneHotCategorical(Distribution):
    """`Categorical`, with each index written as a one-hot vector."""

    arg_constraints = Categorical.arg_constraints
    support = constraints.one_hot
    has_enumerate_support = True

    def __init__(
        self,
        probs: Tensor | None = None,
        logits: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        self._categorical = Categorical(probs, logits, validate_args)
        shape = self._categorical.param_shape
        super().__init__(shape[:-1], shape[-1:], validate_args=False)
        self._validate_args = self._categorical._validate_args

    @property
    def probs(self) -> Tensor:
        """The probability of each category."""
        return self._categorical.probs

    @property
    def logits(self) -> Tensor:
        """The log probability of each category."""
        return self._categorical.logits

    @property
    def param_shape(self) -> Size:
        """The shape of `probs`."""
        return self._categorical.param_shape

    mean = probs

    @property
    def mode(self) -> Tensor:
        return self._one_hot(self._categorical.mode)

    @property
    def variance(self) -> Tensor:
        return self.probs * (1 - self.probs)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._one_hot(self._categorical.sample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        return self._categorical.log_prob(value.argmax(-1))

    def entropy(self) -> Tensor:
        return self._categorical.entropy()

    def enumerate_support(self, expand: bool = True) -> Tensor:
        return self._over_batch(
            eye(self.event_shape[0], dtype=self.probs.dtype, device=self.probs.device), expand
        )

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        new = self._copy_for(batch_shape, _instance)
        new._categorical = self._categorical.expand(batch_shape)
        return new

    def __repr__(self) -> str:
        return repr(self._categorical).replace("Categorical", type(self).__name__, 1)

    def _one_hot(self, index: Tensor) -> Tensor:
        classes = arange(self.event_shape[0], device=index.device)
        return (index.unsqueeze(-1) == classes).to(self.probs.dtype)


class OneHotCategoricalStraightThrough(OneHotCategorical):
    """`OneHotCategorical`, whose `rsample` has the gradient of `probs`."""

    has_rsample = True

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.sample(sample_shape) + (self.probs - self.probs.detach())
