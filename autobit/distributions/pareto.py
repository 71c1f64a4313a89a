"""The Pareto distribution."""

from __future__ import annotations

from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint, dependent_property
from autobit.distributions.exponential import Exponential
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import AffineTransform, ExpTransform
from autobit.distributions.utils import broadcast_all
from autobit.tensor import Tensor


class Pareto(TransformedDistribution):
    """The numbers from `scale` on, whose tail is `(scale / x) ** alpha`."""

    arg_constraints = {"alpha": constraints.positive, "scale": constraints.positive}
    _batched = ("base_dist", *arg_constraints)

    def __init__(
        self, scale: Tensor | float, alpha: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.scale, self.alpha = broadcast_all(scale, alpha)
        steps = [ExpTransform(), AffineTransform(0, self.scale)]
        super().__init__(Exponential(self.alpha, validate_args=False), steps, validate_args)

    @dependent_property(is_discrete=False, event_dim=0)
    def support(self) -> Constraint:
        return constraints.greater_than_eq(self.scale)

    @property
    def mean(self) -> Tensor:
        return self.scale * self.alpha / (self.alpha - 1).clamp_min(0)

    @property
    def mode(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return self.mean.square() / self.alpha / (self.alpha - 2).clamp_min(0)

    def entropy(self) -> Tensor:
        return (self.scale / self.alpha).log() + 1 / self.alpha + 1
