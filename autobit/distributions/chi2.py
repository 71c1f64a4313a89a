"""The chi-squared distribution."""

from __future__ import annotations

from autobit.distributions import constraints
from autobit.distributions.gamma import Gamma
from autobit.tensor import Tensor


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal numbers."""

    arg_constraints = {"df": constraints.positive}

    def __init__(self, df: Tensor | float, validate_args: bool | None = None) -> None:
        super().__init__(df * 0.5, 0.5, validate_args)

    @property
    def df(self) -> Tensor:
        """The degrees of freedom."""
        return self.concentration * 2
