"""The logistic normal distribution."""

from __future__ import annotations

from autobit.distributions import constraints
from autobit.distributions.distribution import forwarded
from autobit.distributions.normal import Normal
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import StickBreakingTransform
from autobit.tensor import Tensor


class LogisticNormal(TransformedDistribution):
    """The probabilities that `StickBreakingTransform` makes of `Normal(loc, scale)`."""

    arg_constraints = {"loc": constraints.real, "scale": constraints.positive}
    support = constraints.simplex
    has_rsample = True
    loc = forwarded("base_dist.base_dist", "loc")
    scale = forwarded("base_dist.base_dist", "scale")

    def __init__(
        self, loc: Tensor | float, scale: Tensor | float, validate_args: bool | None = None
    ) -> None:
        base = Normal(loc, scale, validate_args=False)
        vectors = base if base.batch_shape else base.expand((1,))
        super().__init__(vectors, StickBreakingTransform(), validate_args)
