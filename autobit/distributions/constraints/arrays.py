"""Sets of vectors and of matrices."""

from __future__ import annotations

from autobit import linalg
from autobit.core import dtypes
from autobit.distributions.constraints.base import Constraint
from autobit.distributions.constraints.numbers import _Boolean, _BoundedAbove
from autobit.tensor import Tensor


def _is_one(total: Tensor, steps: int) -> Tensor:
    """Whether this is 1, but for so many rounding steps."""
    eps = dtypes.finfo(total.dtype).eps if total.is_floating_point() else 0
    return (total - 1).abs() < max(1e-6, steps * eps)


class _OneHot(Constraint):
    """The vectors of a single 1 among zeros."""

    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return _Boolean().check(value).all(-1) & (value.sum(-1) == 1)


class _Simplex(Constraint):
    """The vectors of probabilities."""

    event_dim = 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & _is_one(value.sum(-1), 8)


class _Multinomial(_BoundedAbove):
    """The vectors of counts whose total is at most a bound."""

    is_discrete, event_dim = True, 1

    def check(self, value: Tensor) -> Tensor:
        return (value >= 0).all(-1) & (value.sum(-1) <= self.upper_bound)


class _LowerTriangular(Constraint):
    """The matrices that are zero above the diagonal."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return (value == value.tril()).flatten(-2).all(-1)


class _LowerCholesky(Constraint):
    """The lower triangular matrices with a positive diagonal."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return _LowerTriangular().check(value) & (value.diagonal(0, -2, -1) > 0).all(-1)


class _CorrCholesky(Constraint):
    """The Cholesky factors of correlation matrices: their rows have length 1."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        lengths = value.detach().norm(dim=-1)
        return _LowerCholesky().check(value) & _is_one(lengths, 10 * value.shape[-1]).all(-1)


class _Square(Constraint):
    """The square matrices."""

    event_dim = 2

    def check(self, value: Tensor) -> Tensor:
        return value.new_full(value.shape[:-2], _is_square(value), dtype=dtypes.bool)


def _is_square(value: Tensor) -> bool:
    return value.shape[-2] == value.shape[-1]


class _Symmetric(_Square):
    """The matrices that equal their transpose."""

    def check(self, value: Tensor) -> Tensor:
        if not _is_square(value):
            return super().check(value)
        return value.isclose(value.mT, atol=1e-6).flatten(-2).all(-1)


class _PositiveSemidefinite(_Symmetric):
    """The symmetric matrices with no negative eigenvalue."""

    def check(self, value: Tensor) -> Tensor:
        valid = super().check(value)
        if not _is_square(value):
            return valid
        solvable = value.detach().where(valid[..., None, None], 0)
        return valid & (linalg.eigvalsh(solvable) >= 0).all(-1)


class _PositiveDefinite(_Symmetric):
    """The symmetric matrices whose eigenvalues are all positive."""

    def check(self, value: Tensor) -> Tensor:
        valid = super().check(value)
        return valid & (linalg.cholesky_ex(value.detach())[1] == 0) if _is_square(value) else valid
