"""The LKJ distribution over the Cholesky factors of correlation matrices."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.beta import Beta
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import _standard_normal, broadcast_all, derived
from autobit.nn import functional as F
from autobit.ops.creation.ranges import arange
from autobit.tensor import Tensor


class LKJCholesky(Parametric):
    """The factors of correlation matrices, which are weighted by `det ** (concentration - 1)`."""

    arg_constraints = {"concentration": constraints.positive}
    support = constraints.corr_cholesky
    _batched = tuple(arg_constraints)

    def __init__(
        self, dim: int, concentration: Tensor | float = 1.0, validate_args: bool | None = None
    ) -> None:
        if dim < 2:
            raise ValueError(f"LKJCholesky: dim is {dim}; pass at least 2")
        self.dim = dim
        (self.concentration,) = broadcast_all(concentration)
        super().__init__(self.concentration.shape, (dim, dim), validate_args)

    @derived
    def _beta(self) -> Beta:
        """For each row, its squared length left of the diagonal. That of row 0 is a filler."""
        concentration = self.concentration.unsqueeze(-1) * 1.0
        rows = arange(self.dim, dtype=concentration.dtype, device=concentration.device).clamp_min(1)
        return Beta(rows / 2, concentration + (self.dim - 1 - rows) / 2, validate_args=False)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        # The onion method of Lewandowski, Kurowicka and Joe (2009).
        squares = self._beta.sample(sample_shape)
        squares[..., 0] = 0
        noise = _standard_normal(self._extended_shape(sample_shape), squares.dtype, squares.device)
        directions = F.normalize(noise.tril(-1), dim=-1)
        return directions * squares.sqrt().unsqueeze(-1) + (1 - squares).sqrt().diag_embed()

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        beta = self._beta
        half_rows, rest = beta.concentration1[..., 1:], beta.concentration0[..., 1:]
        weight = 2 * (rest - 1) * value.diagonal(0, -2, -1)[..., 1:].log()
        volume = half_rows * math.log(math.pi) + rest.lgamma() - (rest + half_rows).lgamma()
        return (weight - volume).sum(-1)
