"""The log-normal distribution."""

from __future__ import annotations

from autobit.distributions import constraints
from autobit.distributions.distribution import forwarded
from autobit.distributions.normal import Normal
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import ExpTransform
from autobit.tensor import Tensor


class LogNormal(TransformedDistribution):
    """The exponential of `Normal(loc, scale)`."""

    arg_constraints = Normal.arg_constraints
    support = constraints.positive
    has_rsample = True
    loc = forwarded("base_dist", "loc")
    scale = forwarded("base_dist", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        super().__init__(Normal(loc, scale, validate_args=False), ExpTransform(), validate_args)

    @property
    def mean(self) -> Tensor:
        return (self.loc + self.scale.square() / 2).exp()

    @property
    def mode(self) -> Tensor:
        return (self.loc - self.scale.square()).exp()

    @property
    def stddev(self) -> Tensor:
        squares = self.scale.square()
        return (self.loc + squares).exp() * (-(-squares).expm1()).sqrt()

    @property
    def variance(self) -> Tensor:
        return self.stddev.square()

    def entropy(self) -> Tensor:
        return self.base_dist.entropy() + self.loc
