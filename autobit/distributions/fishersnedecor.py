"""The F distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.core import dtypes
from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.standard_gamma import standard_gamma
from autobit.distributions.utils import broadcast_all, log_beta
from autobit.tensor import Tensor


class FisherSnedecor(Parametric):
    """The ratio of the mean squares of `df1` and of `df2` standard normal numbers."""

    arg_constraints = {"df1": constraints.positive, "df2": constraints.positive}
    support = constraints.positive
    has_rsample = True
    _batched = tuple(arg_constraints)

    def __init__(
        self, df1: Tensor | float, df2: Tensor | float, validate_args: bool | None = None
    ) -> None:
        self.df1, self.df2 = broadcast_all(df1, df2)
        super().__init__(self.df1.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self.df2 / (self.df2 - 2).where(self.df2 > 2, math.nan)

    @property
    def mode(self) -> Tensor:
        return (1 - 2 / self.df1).where(self.df1 > 2, math.nan) * self.df2 / (self.df2 + 2)

    @property
    def variance(self) -> Tensor:
        excess = (self.df2 - 4).where(self.df2 > 4, math.nan)
        return 2 * self.mean.square() * (self.df1 + self.df2 - 2) / self.df1 / excess

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        shape = self._extended_shape(sample_shape)
        above, below = (standard_gamma((df / 2).expand(shape)) / df for df in (self.df1, self.df2))
        tiny = dtypes.finfo(above.dtype).tiny
        return (above / below.clamp_min(tiny)).clamp_min(tiny)

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        a, b, ratio = self.df1 / 2, self.df2 / 2, self.df1 / self.df2
        shape = (a - 1).xlogy(value) - (a + b) * (ratio * value).log1p()
        return shape + a * ratio.log() - log_beta(a, b)
