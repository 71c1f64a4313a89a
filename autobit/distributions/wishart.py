"""The Wishart distribution."""

from __future__ import annotations

import math
from collections.abc import Sequence

from autobit import linalg
from autobit.core import dtypes
from autobit.distributions import constraints
from autobit.distributions.chi2 import Chi2
from autobit.distributions.constraints import Constraint
from autobit.distributions.exp_family import ExponentialFamily
from autobit.distributions.factored import Factored
from autobit.distributions.utils import _standard_normal, vec_to_tril_matrix
from autobit.ops.copies.joining import broadcast_shapes
from autobit.ops.creation.ranges import arange
from autobit.tensor import Tensor


class Wishart(Factored, ExponentialFamily):
    """The sum of the outer products of `df` normal vectors that have this covariance."""

    support = constraints.positive_definite
    has_rsample = True
    _batched = ("df", *Factored._FORMS)
    _mean_carrier_measure = 0

    def __init__(
        self,
        df: Tensor | float,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        name, matrix = self._given_form(covariance_matrix, precision_matrix, scale_tril)
        if matrix.ndim < 2 or matrix.shape[-1] != matrix.shape[-2]:
            raise ValueError(
                f"Wishart: {name} has shape {list(matrix.shape)}; pass square matrices"
            )
        df = df.to(matrix.dtype) if isinstance(df, Tensor) else matrix.new_full((), df)
        batch = broadcast_shapes(df.shape, matrix.shape[:-2])
        self.df = df.expand(batch)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, matrix.shape[-2:], validate_args)
        self._keep_factor(name, matrix)

    @property
    def arg_constraints(self) -> dict[str, Constraint]:
        return {**Factored._FORMS, "df": constraints.greater_than(self._side - 1)}

    @property
    def mean(self) -> Tensor:
        return self.df[..., None, None] * self.covariance_matrix

    @property
    def mode(self) -> Tensor:
        excess = self.df - self._side - 1
        return excess.where(excess > 0, math.nan)[..., None, None] * self.covariance_matrix

    @property
    def variance(self) -> Tensor:
        covariance = self.covariance_matrix
        diagonal = covariance.diagonal(0, -2, -1)
        products = diagonal.unsqueeze(-1) * diagonal.unsqueeze(-2)
        return self.df[..., None, None] * (covariance.square() + products)

    def rsample(
        self, sample_shape: Sequence[int] = (), max_try_correction: int | None = None
    ) -> Tensor:
        """Samples. One that rounds to a singular matrix is drawn again, by default 10 times."""
        drawn = self._bartlett_sampling(sample_shape)
        for _ in range(10 if max_try_correction is None else max_try_correction):
            if drawn.is_meta or (valid := self.support.check(drawn)).all():
                break
            drawn = drawn.where(valid[..., None, None], self._bartlett_sampling(sample_shape))
        return drawn

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        trace = (self.precision_matrix * value).sum((-2, -1))
        weight = (self.df - self._side - 1) * linalg.slogdet(value)[1]
        return (weight - trace) / 2 - self._log_total()

    def entropy(self) -> Tensor:
        halves = (self._row_dfs() / 2).digamma().sum(-1)
        mean_log_det = halves + self._side * math.log(2) + 2 * self._log_volume()
        weight = (self.df - self._side - 1) * mean_log_det
        return self._log_total() + (self.df * self._side - weight) / 2

    @property
    def _side(self) -> int:
        return self._event_shape[-1]

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return -self.precision_matrix / 2, (self.df - self._side - 1) / 2

    def _log_normalizer(self, x: Tensor, y: Tensor) -> Tensor:
        half_df = y + (self._side + 1) / 2
        return half_df.mvlgamma(self._side) - half_df * linalg.slogdet(-x)[1]

    def _log_total(self) -> Tensor:
        log_root = self._log_volume() + self._side * math.log(2) / 2
        return self.df * log_root + (self.df / 2).mvlgamma(self._side)

    def _row_dfs(self) -> Tensor:
        return self.df.unsqueeze(-1) - arange(
            self._side, dtype=self.df.dtype, device=self.df.device
        )

    def _bartlett_sampling(self, sample_shape: Sequence[int] = ()) -> Tensor:
        lengths = Chi2(self._row_dfs(), validate_args=False).rsample(sample_shape).sqrt()
        count = self._side * (self._side - 1) // 2
        below = _standard_normal((*lengths.shape[:-1], count), lengths.dtype, lengths.device)
        diagonal = lengths.clamp_min(dtypes.finfo(lengths.dtype).eps).diag_embed()
        root = self._unbroadcasted_scale_tril @ (diagonal + vec_to_tril_matrix(below, -1))
        return root @ root.mT
