"""What the distributions share that take a covariance matrix in one of three forms."""

from __future__ import annotations

from autobit import linalg
from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.utils import check_one_given, lazy_property
from autobit.ops.creation.filled import eye
from autobit.tensor import Tensor


def _precision_to_scale_tril(precision: Tensor) -> Tensor:
    """The Cholesky factor of the inverse. Reversed, a factor of `precision` is its inverse."""
    inverse = linalg.cholesky(precision.flip(-2, -1)).flip(-2, -1).mT
    return _solved(inverse, identity_for(inverse))


def _solved(factor: Tensor, columns: Tensor) -> Tensor:
    return linalg.solve_triangular(factor, columns, upper=False)


def identity_for(matrix: Tensor) -> Tensor:
    return eye(matrix.shape[-1], dtype=matrix.dtype, device=matrix.device)


def log_diagonal(factor: Tensor) -> Tensor:
    """The log determinant of a triangular matrix."""
    return factor.diagonal(0, -2, -1).log().sum(-1)


class Factored(Parametric):
    """A distribution with a covariance, which is kept as its Cholesky factor."""

    _FORMS = {
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower triangular `L` for which `L @ L.mT` is the covariance."""
        return self._unbroadcasted_scale_tril.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        factor = self._unbroadcasted_scale_tril
        return (factor @ factor.mT).expand(*self.batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        inverse = self._whitened(identity_for(self._unbroadcasted_scale_tril))
        return (inverse.mT @ inverse).expand(*self.batch_shape, -1, -1)

    def _given_form(self, *matrices: Tensor | None) -> tuple[str, Tensor]:
        forms = dict(zip(Factored._FORMS, matrices))
        check_one_given(type(self).__name__, **forms)
        return next((name, x) for name, x in forms.items() if x is not None)

    def _keep_factor(self, form: str, matrix: Tensor) -> None:
        """Without the batch that only other parameters have, it is factored once."""
        if form == "precision_matrix":
            matrix = _precision_to_scale_tril(matrix)
        elif form == "covariance_matrix":
            matrix = linalg.cholesky(matrix)
        self._unbroadcasted_scale_tril = matrix

    def _whitened(self, columns: Tensor) -> Tensor:
        return _solved(self._unbroadcasted_scale_tril, columns)

    def _log_volume(self) -> Tensor:
        return log_diagonal(self._unbroadcasted_scale_tril)
