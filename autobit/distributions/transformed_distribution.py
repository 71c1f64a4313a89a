"""The distribution of a function of another's samples."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Self

from autobit.core.grad_mode import no_grad
from autobit.core.shapes import Size
from autobit.distributions.constraints import Constraint
from autobit.distributions.distribution import Distribution
from autobit.distributions.independent import Independent
from autobit.distributions.transforms import ComposeTransform, Transform, widened
from autobit.distributions.utils import sum_rightmost
from autobit.tensor import Tensor


class TransformedDistribution(Distribution):
    """The samples of `base_distribution`, passed through one transform or a list of them."""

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
        self._whole = whole = ComposeTransform(self.transforms)
        if len(base._extended_shape()) < whole.event_dim:
            raise ValueError(
                f"{name}: the base has shape {list(base._extended_shape())}; pass one with the "
                f"{whole.event_dim} dimensions that the transforms take"
            )
        shape = Size(whole.forward_shape(base._extended_shape()))
        needed = whole.inverse_shape(shape)
        if needed != base._extended_shape():
            base = base.expand(needed[: len(needed) - len(base.event_shape)])
        if whole.event_dim > len(base.event_shape):
            base = Independent(base, whole.event_dim - len(base.event_shape))
        self.base_dist, self.has_rsample = base, base.has_rsample
        cut = len(base.batch_shape)
        super().__init__(shape[:cut], shape[cut:], validate_args)

    @property
    def support(self) -> Constraint | None:
        if not self.transforms:
            return self.base_dist.support
        return widened(self._whole.codomain, len(self.event_shape))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        with no_grad():
            return self._whole(self.base_dist.sample(sample_shape))

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self._whole(self.base_dist.rsample(sample_shape))

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        event_dim, growth = len(self.event_shape), []
        for part in reversed(self.transforms):
            source, spare = part._inv_call(value), event_dim - part.codomain.event_dim
            growth.append(sum_rightmost(part.log_abs_det_jacobian(source, value), spare))
            value, event_dim = source, spare + part.domain.event_dim
        return self.base_dist.log_prob(value) - sum(growth)

    def cdf(self, value: Tensor) -> Tensor:
        return self._oriented(self.base_dist.cdf(self._whole.inv(value)))

    def icdf(self, value: Tensor) -> Tensor:
        return self._whole(self.base_dist.icdf(self._oriented(value)))

    def expand(self, batch_shape: Sequence[int], _instance: Any = None) -> Self:
        new = self._copy_for(batch_shape, _instance)
        new.base_dist = self.base_dist.expand(batch_shape)
        return new

    def _oriented(self, level: Tensor) -> Tensor:
        """The other tail's probability, where the transform falls."""
        sign = self._whole.sign
        return level * sign + (1 - sign) / 2
