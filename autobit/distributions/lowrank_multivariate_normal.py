"""The normal distribution whose covariance is a diagonal plus a matrix of low rank."""

from __future__ import annotations

from collections.abc import Sequence

from autobit import linalg
from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.factored import identity_for, log_diagonal
from autobit.distributions.multivariate_normal import _batch_mahalanobis, _batch_mv
from autobit.distributions.normal import LOG_SQRT_2PI
from autobit.distributions.utils import _standard_normal, lazy_property
from autobit.ops.copies.joining import broadcast_shapes
from autobit.tensor import Tensor


def _batch_capacitance_tril(W: Tensor, D: Tensor) -> Tensor:
    """The Cholesky factor of `I + W.mT @ diag(1 / D) @ W`, as in Woodbury's identity."""
    return linalg.cholesky(W.mT @ (W / D.unsqueeze(-1)) + identity_for(W))


def _batch_lowrank_logdet(W: Tensor, D: Tensor, capacitance_tril: Tensor) -> Tensor:
    """The log determinant of `W @ W.mT + diag(D)`."""
    return 2 * log_diagonal(capacitance_tril) + D.log().sum(-1)


def _batch_lowrank_mahalanobis(W: Tensor, D: Tensor, x: Tensor, capacitance_tril: Tensor) -> Tensor:
    """The squared lengths of `x`, for the covariance `W @ W.mT + diag(D)`."""
    weighted = x / D
    return (x * weighted).sum(-1) - _batch_mahalanobis(capacitance_tril, _batch_mv(W.mT, weighted))


class LowRankMultivariateNormal(Parametric):
    """The Gaussian with mean `loc` and covariance `cov_factor @ cov_factor.mT + diag(cov_diag)`."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "cov_factor": constraints.independent(constraints.real, 2),
        "cov_diag": constraints.independent(constraints.positive, 1),
    }
    support = constraints.real_vector
    has_rsample = True
    _batched = tuple(arg_constraints)

    def __init__(
        self, loc: Tensor, cov_factor: Tensor, cov_diag: Tensor, validate_args: bool | None = None
    ) -> None:
        event = loc.shape[-1:]
        if not event or cov_factor.shape[-2:-1] != event or cov_diag.shape[-1:] != event:
            raise ValueError(
                f"LowRankMultivariateNormal: got the shapes {list(loc.shape)}, "
                f"{list(cov_factor.shape)} and {list(cov_diag.shape)}; pass ones that end in "
                "[n], [n, rank] and [n]"
            )
        batch = broadcast_shapes(loc.shape[:-1], cov_factor.shape[:-2], cov_diag.shape[:-1])
        self.loc, self.cov_diag = loc.expand(*batch, -1), cov_diag.expand(*batch, -1)
        self.cov_factor = cov_factor.expand(*batch, -1, -1)
        self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag = cov_factor, cov_diag
        super().__init__(batch, event, validate_args)
        self._capacitance_tril = _batch_capacitance_tril(cov_factor, cov_diag)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def variance(self) -> Tensor:
        factor, diagonal = self._parts
        return (factor.square().sum(-1) + diagonal).expand(*self.batch_shape, -1)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower triangular `L` for which `L @ L.mT` is the covariance."""
        return linalg.cholesky(self._covariance()).expand(*self.batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return self._covariance().expand(*self.batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        relief = self._relief()
        inverse = (1 / self._unbroadcasted_cov_diag).diag_embed() - relief.mT @ relief
        return inverse.expand(*self.batch_shape, -1, -1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        (factor, diagonal), shape = self._parts, self._extended_shape(sample_shape)
        common = _standard_normal((*shape[:-1], factor.shape[-1]), self.loc.dtype, self.loc.device)
        own = _standard_normal(shape, self.loc.dtype, self.loc.device)
        return self.loc + _batch_mv(factor, common) + diagonal.sqrt() * own

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        constant = self._event_shape[0] * LOG_SQRT_2PI
        return self._squared_distance(value) * -0.5 - self._log_volume() - constant

    def entropy(self) -> Tensor:
        constant = self._event_shape[0] * (0.5 + LOG_SQRT_2PI)
        return (self._log_volume() + constant).expand(self._batch_shape)

    @property
    def _parts(self) -> tuple[Tensor, Tensor]:
        return self._unbroadcasted_cov_factor, self._unbroadcasted_cov_diag

    def _covariance(self) -> Tensor:
        factor, diagonal = self._parts
        return factor @ factor.mT + diagonal.diag_embed()

    def _relief(self) -> Tensor:
        """The `A` for which the precision is `diag(1 / cov_diag) - A.mT @ A`."""
        factor, diagonal = self._parts
        return linalg.solve_triangular(
            self._capacitance_tril, factor.mT / diagonal.unsqueeze(-2), upper=False
        )

    def _log_volume(self) -> Tensor:
        return _batch_lowrank_logdet(*self._parts, self._capacitance_tril) / 2

    def _squared_distance(self, value: Tensor) -> Tensor:
        return _batch_lowrank_mahalanobis(*self._parts, value - self.loc, self._capacitance_tril)

    def _relative_trace(self, root: Tensor, diagonal: Tensor | None = None) -> Tensor:
        """The trace of the precision times `root @ root.mT + diag(diagonal)`."""
        relief, weights = self._relief(), 1 / self._unbroadcasted_cov_diag
        trace = (root.square().sum(-1) * weights).sum(-1) - (relief @ root).square().sum((-2, -1))
        if diagonal is None:
            return trace
        return trace + ((weights - relief.square().sum(-2)) * diagonal).sum(-1)
