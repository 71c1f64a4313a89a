"""Student's t distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.chi2 import Chi2
from autobit.distributions.distribution import LocationScale
from autobit.distributions.utils import _standard_normal, broadcast_all, derived, log_beta
from autobit.tensor import Tensor


class StudentT(LocationScale):
    """A normal number over the root of the mean square of `df` others, scaled and shifted."""

    arg_constraints = {"df": constraints.positive, **LocationScale.arg_constraints}
    _batched = tuple(arg_constraints)

    def __init__(
        self,
        df: Tensor | float,
        loc: Tensor | float = 0.0,
        scale: Tensor | float = 1.0,
        validate_args: bool | None = None,
    ) -> None:
        self.df, self.loc, self.scale = broadcast_all(df, loc, scale)
        super().__init__(self.df.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc.where(self.df > 1, math.nan)

    @property
    def variance(self) -> Tensor:
        finite = self.scale.square() * self.df / (self.df - 2).where(self.df > 2, 1)
        return finite.where(self.df > 2, math.inf).where(self.df > 1, math.nan)

    @derived
    def _chi2(self) -> Chi2:
        return Chi2(self.df, validate_args=False)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        squares = self._chi2
        noise = _standard_normal(
            self._extended_shape(sample_shape), squares.rate.dtype, self.df.device
        )
        return self.loc + self.scale * noise * (squares.rsample(sample_shape) / self.df).rsqrt()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        decay = (self._standardized(value).square() / self.df).log1p()
        return decay * (self.df + 1) * -0.5 - self._log_width()

    def entropy(self) -> Tensor:
        half = self.df / 2
        return self._log_width() + (half + 0.5) * ((half + 0.5).digamma() - half.digamma())

    def _log_width(self) -> Tensor:
        return self.scale.log() + self.df.log() / 2 + log_beta(self.df / 2, 0.5)
