"""The normal distribution over vectors."""

from __future__ import annotations

from collections.abc import Sequence

from autobit import linalg
from autobit.distributions import constraints
from autobit.distributions.distribution import Parametric
from autobit.distributions.normal import LOG_SQRT_2PI
from autobit.distributions.utils import (
    check_one_given,
    lazy_property,
)
from autobit.ops.copies.joining import broadcast_shapes
from autobit.ops.creation.filled import eye
from autobit.ops.random.from_shapes import randn
from autobit.tensor import Tensor


class MultivariateNormal(Parametric):
    """The Gaussian with mean `loc`, given its covariance, the inverse or the Cholesky factor."""

    arg_constraints = {
        "loc": constraints.real_vector,
        "covariance_matrix": constraints.positive_definite,
        "precision_matrix": constraints.positive_definite,
        "scale_tril": constraints.lower_cholesky,
    }
    support = constraints.real_vector
    has_rsample = True

    def __init__(
        self,
        loc: Tensor,
        covariance_matrix: Tensor | None = None,
        precision_matrix: Tensor | None = None,
        scale_tril: Tensor | None = None,
        validate_args: bool | None = None,
    ) -> None:
        forms = {
            "covariance_matrix": covariance_matrix,
            "precision_matrix": precision_matrix,
            "scale_tril": scale_tril,
        }
        check_one_given("MultivariateNormal", **forms)
        name, matrix = next((name, x) for name, x in forms.items() if x is not None)
        if not loc.ndim or matrix.shape[-2:] != (loc.shape[-1], loc.shape[-1]):
            raise ValueError(
                f"MultivariateNormal: loc has shape {list(loc.shape)} and {name} "
                f"{list(matrix.shape)}; pass vectors, and square matrices of their length"
            )
        batch = broadcast_shapes(loc.shape[:-1], matrix.shape[:-2])
        self.loc = loc.expand(*batch, -1)
        setattr(self, name, matrix.expand(*batch, -1, -1))
        super().__init__(batch, loc.shape[-1:], validate_args)
        if precision_matrix is not None:
            matrix = linalg.inv(matrix)
        # Kept without the batch that only `loc` has, so that it is factored once.
        self._factor = matrix if scale_tril is not None else linalg.cholesky(matrix)

    @lazy_property
    def scale_tril(self) -> Tensor:
        """The lower triangular `L` for which `L @ L.mT` is the covariance."""
        return self._factor.expand(*self.batch_shape, -1, -1)

    @lazy_property
    def covariance_matrix(self) -> Tensor:
        """The covariance of each pair of elements."""
        return (self._factor @ self._factor.mT).expand(*self.batch_shape, -1, -1)

    @lazy_property
    def precision_matrix(self) -> Tensor:
        """The inverse of the covariance."""
        identity = eye(self.event_shape[0], dtype=self._factor.dtype, device=self._factor.device)
        inverse = self._whitened(identity)
        return (inverse.mT @ inverse).expand(*self.batch_shape, -1, -1)

    @property
    def mean(self) -> Tensor:
        return self.loc

    mode = mean

    @property
    def stddev(self) -> Tensor:
        return self._factor.norm(dim=-1).expand(self._extended_shape())

    @property
    def variance(self) -> Tensor:
        return self._factor.square().sum(-1).expand(self._extended_shape())

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = randn(
            self._extended_shape(sample_shape), dtype=self.loc.dtype, device=self.loc.device
        )
        return self.loc + (noise.unsqueeze(-2) @ self._factor.mT).squeeze(-2)

    def log_prob(self, value: Tensor) -> Tensor:
        self._validate_sample(value)
        constant = self.event_shape[0] * LOG_SQRT_2PI
        return self._squared_distance(value) * -0.5 - self._log_volume() - constant

    def entropy(self) -> Tensor:
        constant = self.event_shape[0] * (0.5 + LOG_SQRT_2PI)
        return (self._log_volume() + constant).expand(self.batch_shape)

    def _whitened(self, columns: Tensor) -> Tensor:
        return linalg.solve_triangular(self._factor, columns, upper=False)

    def _squared_distance(self, value: Tensor) -> Tensor:
        offset = value - self.loc
        if self._factor.ndim > 2:
            return self._whitened(offset.unsqueeze(-1)).square().sum((-2, -1))
        columns = offset.reshape(-1, *self.event_shape).T
        return self._whitened(columns).square().sum(0).reshape(offset.shape[:-1])

    def _log_volume(self) -> Tensor:
        return self._factor.diagonal(0, -2, -1).log().sum(-1)
