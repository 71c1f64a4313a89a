"""The von Mises distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit import special
from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import broadcast_all, uniform_like
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.tensor import Tensor


def _log_modified_bessel_fn(x: Tensor, order: int = 0) -> Tensor:
    """The logarithm of the modified Bessel function of order 0 or 1, for positive `x`."""
    return (special.i0e, special.i1e)[order](x).log() + x


class VonMises(Parametric):
    """The angles, weighted by `exp(concentration * cos(x - loc))`. Samples lie in [-pi, pi)."""

    arg_constraints = {"loc": constraints.real, "concentration": constraints.positive}
    support = constraints.real
    _batched = tuple(arg_constraints)

    def __init__(
        self, loc: Tensor | float, concentration: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.loc, self.concentration = broadcast_all(loc, concentration)
        super().__init__(self.loc.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        """The mean direction."""
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        """The circular variance, `1 - E[cos(x - loc)]`."""
        wide = doubled(self.concentration)
        return rounded_to(1 - special.i1e(wide) / special.i0e(wide), self.concentration.dtype)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # Best and Fisher's rejection from a wrapped Cauchy distribution (1979).
        shape, kappa = self._extended_shape(sample_shape), self.concentration.detach().double()
        radius = 0.5 / kappa + (1 + 0.25 / kappa.square()).sqrt()
        # No proposal is ever taken at these, so they must not be waited for.
        done = ~((kappa > 0) & (radius + kappa).isfinite()).expand(shape)
        offset = kappa.new_full(shape, math.nan).masked_fill(kappa == math.inf, 0)
        while not done.all():
            turn, level, side = uniform_like(kappa, (3, *shape)).unbind()
            z = (math.pi * turn).cos()
            cosine = ((1 + radius * z) / (radius + z)).clamp(-1, 1)
            c = kappa * (radius - cosine)
            taken = (c * (2 - c) > level) | ((c / level).log() + 1 >= c) | (radius == 1)
            offset, done = (cosine.acos() * (side - 0.5).sign()).where(taken, offset), done | taken
        angle = (offset + self.loc.detach() + math.pi) % math.tau - math.pi
        return rounded_to(angle, self.loc.dtype)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        fall = 2 * self.concentration * ((value - self.loc) / 2).sin().square()
        return -fall - (math.tau * special.i0e(self.concentration)).log()
