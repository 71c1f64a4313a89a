"""The Poisson distribution."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.exp_family import ExponentialFamily
from autobit.distributions.utils import broadcast_all
from autobit.ops.random.from_tensors import poisson
from autobit.tensor import Tensor


class Poisson(Parametric, ExponentialFamily):
    """The number of events in a unit of time, when they come at this rate."""

    arg_constraints = {"rate": constraints.nonnegative}
    support = constraints.nonnegative_integer
    _batched = tuple(arg_constraints)

    def __init__(self, rate: Tensor | float, validate_args: bool | None = None) -> None:
        (self.rate,) = broadcast_all(rate)
        super().__init__(self.rate.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.rate

    variance = mean

    @property
    def mode(self) -> Tensor:
        return self.rate.floor()

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return poisson(self.rate.detach().expand(self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        value = value.to(self.rate.dtype)
        return value.xlogy(self.rate) - self.rate - (value + 1).lgamma()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.rate.log(),)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.exp()
