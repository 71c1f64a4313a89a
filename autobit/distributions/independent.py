"""A batch of distributions, read as one distribution over larger values."""

from __future__ import annotations

from collections.abc import Sequence
from types import GenericAlias
from typing import Any

from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.distributions.distribution import Distribution, Parametric
from autobit.distributions.utils import (
    _sum_rightmost,
    derived,
)
from autobit.tensor import Tensor


class Independent(Parametric):
    """`base_distribution`, with its last batch dimensions counted as part of the event."""

    arg_constraints: dict[str, Constraint] = {}
    _batched = ("base_dist",)
    __class_getitem__: Any = classmethod(GenericAlias)

    def __init__(
        self,
        base_distribution: Distribution,
        reinterpreted_batch_ndims: int,
        validate_args: bool | None = None,
    ) -> None:
        batch, count = base_distribution.batch_shape, reinterpreted_batch_ndims
        if not 0 <= count <= len(batch):
            raise ValueError(
                f"Independent: reinterpreted_batch_ndims is {count}; for batch shape "
                f"{list(batch)}, pass one from 0 to {len(batch)}"
            )
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, count
        kept = len(batch) - count
        super().__init__(batch[:kept], batch[kept:] + base_distribution.event_shape, validate_args)

    @derived
    def has_rsample(self) -> bool:
        """Whether the base has an `rsample`."""
        return self.base_dist.has_rsample

    @derived
    def has_enumerate_support(self) -> bool:
        """Whether the base can list its support, and no dimension is reinterpreted."""
        return self.base_dist.has_enumerate_support and not self.reinterpreted_batch_ndims

    @constraints.dependent_property()
    def support(self) -> Constraint | None:
        base, count = self.base_dist.support, self.reinterpreted_batch_ndims
        return constraints.independent(base, count) if base and count else base

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def mode(self) -> Tensor:
        return self.base_dist.mode

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.sample(sample_shape)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.base_dist.rsample(sample_shape)

    def log_prob(self, value: Tensor) -> Tensor:
        return _sum_rightmost(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)

    def entropy(self) -> Tensor:
        return _sum_rightmost(self.base_dist.entropy(), self.reinterpreted_batch_ndims)

    def enumerate_support(self, expand: bool = True) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise self._lacks("enumerate_support over several dimensions")
        return self.base_dist.enumerate_support(expand)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_dist}, {self.reinterpreted_batch_ndims})"
