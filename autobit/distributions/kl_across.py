"""Divergences between two families: a cross entropy, from moments of `p`, less its entropy."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from typing import Any

from autobit.distributions.bernoulli import Bernoulli
from autobit.distributions.beta import Beta
from autobit.distributions.binomial import Binomial
from autobit.distributions.continuous_bernoulli import ContinuousBernoulli
from autobit.distributions.distribution import Distribution
from autobit.distributions.exponential import Exponential
from autobit.distributions.gamma import Gamma
from autobit.distributions.gumbel import Gumbel
from autobit.distributions.kl import register_kl
from autobit.distributions.laplace import Laplace
from autobit.distributions.normal import LOG_SQRT_2PI, Normal
from autobit.distributions.pareto import Pareto
from autobit.distributions.poisson import Poisson
from autobit.distributions.uniform import Uniform
from autobit.distributions.utils import euler_constant, log_beta
from autobit.ops.copies.joining import broadcast_shapes
from autobit.tensor import Tensor


def _pairs(kinds: Sequence[type], type_q: type) -> Callable[[Any], Any]:
    """`register_kl` for each of several classes of `p`."""

    def register(formula: Any) -> Any:
        for type_p in kinds:
            register_kl(type_p, type_q)(formula)
        return formula

    return register


def _mean_log(p: Any) -> Tensor:
    """The expectation of `log(x)`."""
    if isinstance(p, Beta):
        return p.concentration1.digamma() - (p.concentration1 + p.concentration0).digamma()
    if isinstance(p, Exponential):
        return -p.rate.log() - euler_constant
    if isinstance(p, Pareto):
        return p.scale.log() + 1 / p.alpha
    return _mean_log_between(p.low, p.high)


def _mean_log_between(low: Tensor, high: Tensor) -> Tensor:
    """The mean of `log(x)` over an interval. Below 0 it is some finite number, to be masked."""
    at_low, at_high = (x * x.where(x > 0, 1).log() for x in (low, high))
    return (at_high - at_low) / (high - low) - 1


def _log_mean_decay(p: Any, length: Tensor) -> Tensor:
    """The logarithm of the expectation of `exp(-x / length)`."""
    if isinstance(p, Normal):
        return (p.scale / length).square() / 2 - p.loc / length
    if isinstance(p, Gumbel):
        return (1 + p.scale / length).lgamma() - p.loc / length
    if isinstance(p, Uniform):
        width = (p.high - p.low) / length
        return (-(-width).expm1() / width).log() - p.low / length
    power = p.concentration if isinstance(p, Gamma) else 1
    return -power * (1 / (p.rate * length)).log1p()


def _within(p: Any, low: Any, high: Any, cross_entropy: Tensor) -> Tensor:
    """The divergence, which is infinite if `p` reaches beyond the support of `q`."""
    divergence = cross_entropy - p.entropy()
    if not isinstance(p, Uniform):
        return divergence
    return divergence.where((p.low >= low) & (p.high <= high), math.inf)


def spread(p: Distribution, q: Normal) -> Tensor:
    """The mean square of `p`, measured from the mean of `q` in its standard deviations."""
    return (p.stddev / q.scale).square() + ((p.mean - q.loc) / q.scale).square()


@_pairs([Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Pareto, Uniform], Normal)
def _against_normal(p: Distribution, q: Normal) -> Tensor:
    return spread(p, q) / 2 + q.scale.log() + LOG_SQRT_2PI - p.entropy()


@_pairs([Beta, ContinuousBernoulli, Gamma, Pareto, Uniform], Exponential)
def _against_exponential(p: Distribution, q: Exponential) -> Tensor:
    return _within(p, 0, math.inf, q.rate * p.mean - q.rate.log())


@_pairs([Beta, Exponential, Pareto, Uniform], Gamma)
def _against_gamma(p: Distribution, q: Gamma) -> Tensor:
    a = q.concentration
    cross = q.rate * p.mean - (a - 1) * _mean_log(p) + a.lgamma() - a * q.rate.log()
    return _within(p, 0, math.inf, cross)


@_pairs([Exponential, Gamma, Gumbel, Normal, Uniform], Gumbel)
def _against_gumbel(p: Distribution, q: Gumbel) -> Tensor:
    decay = (_log_mean_decay(p, q.scale) + q.loc / q.scale).exp()
    return (p.mean - q.loc) / q.scale + decay + q.scale.log() - p.entropy()


@_pairs([Beta, ContinuousBernoulli, Uniform], ContinuousBernoulli)
def _against_continuous_bernoulli(p: Distribution, q: ContinuousBernoulli) -> Tensor:
    return _within(p, 0, 1, q._log_normalizer(q.logits) - q.logits * p.mean)


@_pairs([Beta, ContinuousBernoulli], Uniform)
def _fraction_against_uniform(p: Distribution, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).where((q.low <= 0) & (q.high >= 1), math.inf)


@register_kl(Uniform, Uniform)
def _between_uniforms(p: Uniform, q: Uniform) -> Tensor:
    return _within(p, q.low, q.high, q.entropy())


@register_kl(Uniform, Beta)
def _uniform_against_beta(p: Uniform, q: Beta) -> Tensor:
    a, b = q.concentration1, q.concentration0
    weight = (a - 1) * _mean_log(p) + (b - 1) * _mean_log_between(1 - p.high, 1 - p.low)
    return _within(p, 0, 1, log_beta(a, b) - weight)


@_pairs([Pareto, Uniform], Pareto)
def _against_pareto(p: Pareto | Uniform, q: Pareto) -> Tensor:
    cross = (q.alpha + 1) * _mean_log(p) - q.alpha * q.scale.log() - q.alpha.log()
    start = p.scale if isinstance(p, Pareto) else p.low
    return (cross - p.entropy()).where(start >= q.scale, math.inf)


@register_kl(Normal, Laplace)
def _normal_against_laplace(p: Normal, q: Laplace) -> Tensor:
    offset = p.loc - q.loc
    z = offset / p.scale / math.sqrt(2)
    distance = p.scale * math.sqrt(2 / math.pi) * (-z.square()).exp() + offset * z.erf()
    return distance / q.scale + (2 * q.scale).log() - p.entropy()


@register_kl(Bernoulli, Poisson)
def _bernoulli_against_poisson(p: Bernoulli, q: Poisson) -> Tensor:
    return q.rate - p.probs.xlogy(q.rate) - p.entropy()


@_pairs([Exponential, Gamma, Gumbel, Laplace, Normal, Pareto], Beta)
@_pairs([Exponential, Gamma, Gumbel, Laplace, Normal, Pareto], ContinuousBernoulli)
@_pairs([Exponential, Gamma, Gumbel, Laplace, Normal, Pareto], Uniform)
@_pairs([Beta, ContinuousBernoulli, Exponential, Gamma, Gumbel, Laplace, Normal], Pareto)
@_pairs([Gumbel, Laplace, Normal], Exponential)
@_pairs([Gumbel, Laplace, Normal], Gamma)
@register_kl(Poisson, Bernoulli)
@register_kl(Poisson, Binomial)
def _beyond_support(p: Distribution, q: Distribution) -> Tensor:
    return p.mean.new_full(broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)
