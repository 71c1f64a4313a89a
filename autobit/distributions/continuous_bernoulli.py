"""The continuous Bernoulli distribution."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autobit.distributions import constraints
from autobit.distributions.exp_family import ExponentialFamily
from autobit.distributions.odds import Odds
from autobit.distributions.utils import uniform_like
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.tensor import Tensor


class ContinuousBernoulli(Odds, ExponentialFamily):
    """The numbers in [0, 1], weighted by `probs ** x * (1 - probs) ** (1 - x)`.

    The closed forms are 0 / 0 where `probs` is a half, so within `lims` series take their place.
    """

    arg_constraints = {"probs": constraints.unit_interval, "logits": constraints.real}
    support = constraints.unit_interval
    has_rsample = True
    _mean_carrier_measure = 0

    def __init__(
        self,
        probs: Tensor | float | None = None,
        logits: Tensor | float | None = None,
        lims: tuple[float, float] = (0.499, 0.501),
        validate_args: bool | None = None,
    ) -> None:
        self._keep_odds(probs, logits)
        self._lims = lims
        super().__init__(self._param.shape, validate_args=validate_args)

    @property
    def mean(self) -> Tensor:
        return self._by_slope(
            self.logits,
            lambda t: 0.5 + 0.5 / (t / 2).tanh() - 1 / t,
            lambda t: 0.5 + t / 12 - t**3 / 720,
        )

    @property
    def variance(self) -> Tensor:
        return self._by_slope(
            self.logits,
            lambda t: 1 / t**2 - (-t.abs()).exp() / (-t.abs()).expm1() ** 2,
            lambda t: 1 / 12 - t**2 / 240 + t**4 / 6048,
        )

    def rsample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return self.icdf(uniform_like(self._param, self._extended_shape(sample_shape)))

    def log_prob(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        return self.logits * value - self._log_normalizer(self.logits)

    def cdf(self, value: Tensor) -> Tensor:
        self._check_sample(value)
        x = doubled(value.clamp(0, 1))
        return self._by_slope(
            self.logits,
            lambda t: (t.relu() * (x - 1)).exp() * (-t.abs() * x).expm1() / (-t.abs()).expm1(),
            lambda t: x + t * x * (x - 1) * (0.5 + t * (2 * x - 1) / 12),
        )

    def icdf(self, value: Tensor) -> Tensor:
        u = doubled(value)
        return self._by_slope(
            self.logits,
            lambda t: (-u).log1p().logaddexp(u.log() + t) / t,
            lambda t: u + t * u * (1 - u) * (0.5 + t * (1 - 2 * u) / 6),
        )

    def entropy(self) -> Tensor:
        return self._log_normalizer(self.logits) - self.logits * self.mean

    @property
    def _natural_params(self) -> tuple[Tensor, ...]:
        return (self.logits,)

    def _log_normalizer(self, x: Tensor) -> Tensor:
        return self._by_slope(
            x,
            lambda t: t.relu() + (-(-t.abs()).expm1() / t.abs()).log(),
            lambda t: t / 2 + t**2 / 24 - t**4 / 2880,
        )

    def _by_slope(
        self, slope: Tensor, closed: Callable[[Tensor], Tensor], series: Callable[[Tensor], Tensor]
    ) -> Tensor:
        """A function of the slope of the log density, whose closed form cancels near zero."""
        wide = doubled(slope)
        probs = wide.detach().sigmoid()
        is_flat = (probs > self._lims[0]) & (probs <= self._lims[1])
        either = series(wide.where(is_flat, 0)).where(is_flat, closed(wide.masked_fill(is_flat, 1)))
        return rounded_to(either, slope.dtype)
