"""The distribution of a function of another's samples."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from functools import reduce
from typing import Any

from autobit.core.grad_mode import no_grad
from autobit.core.shapes import Size
from autobit.distributions.constraints import Constraint, dependent_property
from autobit.distributions.constraints.base import widened
from autobit.distributions.distribution import Distribution, Parametric
from autobit.distributions.independent import Independent
from autobit.distributions.transforms import ComposeTransform, Transform
from autobit.distributions.transforms.base import growth_of
from autobit.distributions.utils import derived
from autobit.tensor import Tensor


class TransformedDistribution(Parametric):
    """The samples of `base_distribution`, passed through one transform or a list of them."""

    arg_constraints: dict[str, Constraint] = {}
    _batched: tuple[str, ...] = ("base_dist",)

    def __init__(
        self,
        base_distribution: Distribution,
        transforms: Transform | Sequence[Transform],
        validate_args: bool | None = None,
    ) -> None:
        name, base = type(self).__name__, base_distribution
        parts = transforms if isinstance(transforms, (list, tuple)) else [transforms]
        if not all(isinstance(part, Transform) for part in parts):
            raise ValueError(f"{name}: got {transforms!r}; pass a Transform or a list of them")
        self.transforms: list[Any] = list(parts)
        whole, given = ComposeTransform(self.transforms), base.batch_shape + base.event_shape
        event_dim = whole._event_dims()[0]
        if len(given) < event_dim:
            raise ValueError(
                f"{name}: the base has shape {list(given)}; pass one with the {event_dim} "
                "dimensions that the transforms take"
            )
        shape = Size(whole.forward_shape(given))
        needed = whole.inverse_shape(shape)
        if needed != given:
            base = base.expand(needed[: len(needed) - len(base.event_shape)])
        if event_dim > len(base.event_shape):
            base = Independent(base, event_dim - len(base.event_shape))
        self.base_dist, cut = base, len(base.batch_shape)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @derived
    def has_rsample(self) -> bool:
        """Whether the base has an `rsample`."""
        return self.base_dist.has_rsample

    @dependent_property(is_discrete=False)
    def support(self) -> Constraint | None:
        if not self.transforms:
            return self.base_dist.support
        return widened(self.transforms[-1].codomain, len(self.event_shape))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self._transformed(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._transformed(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        event_dim, growth = len(self.event_shape), []
        for part in reversed(self.transforms):
            source, spare = part.inv(value), event_dim - part.codomain.event_dim
            growth.append(growth_of(part, source, value, spare))
            value, event_dim = source, spare + part.domain.event_dim
        return reduce(operator.sub, growth, self.base_dist.log_prob(value))

    def cdf(self, value: Tensor) -> Tensor:
        for part in reversed(self.transforms):
            value = part.inv(value)
        return self._monotonize_cdf(self.base_dist.cdf(value))

    def icdf(self, value: Tensor) -> Tensor:
        return self._transformed(self.base_dist.icdf(self._monotonize_cdf(value)))

    def _transformed(self, value: Tensor) -> Tensor:
        for part in self.transforms:
            value = part(value)
        return value

    def _monotonize_cdf(self, value: Tensor) -> Tensor:
        """The other tail's probability, where the transform falls."""
        sign = math.prod(part.sign for part in self.transforms)
        return value * sign + (1 - sign) / 2
