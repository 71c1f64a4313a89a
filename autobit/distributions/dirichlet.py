"""The Dirichlet distribution."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.distributions import constraints
from autobit.distributions.dirichlet_draw import sample_dirichlet
from autobit.distributions.distribution import Parametric
from autobit.distributions.exp_family import ExponentialFamily
from autobit.distributions.standard_gamma import standard_gamma
from autobit.distributions.utils import shares_of, strictly_inside
from autobit.ops.creation.ranges import arange
from autobit.ops.random.from_shapes import rand
from autobit.ops.random.generator import follows_pytorch
from autobit.tensor import Tensor


class Dirichlet(Parametric, ExponentialFamily):
    """The vectors of probabilities, weighted by `prod(x ** (concentration - 1))`."""

    arg_constraints = {"concentration": constraints.independent(constraints.positive, 1)}
    support = constraints.simplex
    has_rsample = True
    _batched = tuple(arg_constraints)

    def __init__(self, concentration: Tensor, validate_args: bool | None = None) -> None:
        if not isinstance(concentration, Tensor) or not concentration.ndim:
            raise ValueError(f"Dirichlet: got {concentration!r}; pass a vector or a batch of them")
        self.concentration, shape = concentration, concentration.shape
        super().__init__(shape[:-1], shape[-1:], validate_args)

    @property
    def mean(self) -> Tensor:
        return shares_of(self.concentration)

    @property
    def mode(self) -> Tensor:
        a = self.concentration
        corner = arange(a.shape[-1], device=a.device) == a.argmax(-1, keepdim=True)
        return shares_of((a - 1).clamp_min(0).where(~(a < 1).all(-1, keepdim=True), corner))

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self.mean) / (self.concentration.sum(-1, keepdim=True) + 1)

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        a = self.concentration.expand(self._extended_shape(sample_shape))
        if follows_pytorch("Dirichlet", None):
            return sample_dirichlet(a)
        # A gamma sample of `a` is one of `a + 1` times `u ** (1 / a)`. Logarithms cannot underflow.
        logs = standard_gamma(a + 1).log()
        logs = logs + (-rand(a.shape, dtype=logs.dtype, device=a.device)).log1p() / a
        return strictly_inside(logs.softmax(-1))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return (self.concentration - 1).xlogy(value).sum(-1) - self._log_normalizer(
            self.concentration
        )

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.concentration) - (
            (self.concentration - 1) * self._mean_log()
        ).sum(-1)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return x.lgamma().sum(-1) - x.sum(-1).lgamma()

    def _mean_log(self) -> Tensor:
        return self.concentration.digamma() - self.concentration.sum(-1, keepdim=True).digamma()

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.concentration,)
