"""The Kullback-Leibler divergence, for the pairs of distributions that have a formula."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from autobit.core.promotion import result_type
from autobit.distributions.bernoulli import Bernoulli
from autobit.distributions.beta import Beta
from autobit.distributions.categorical import Categorical
from autobit.distributions.dirichlet import Dirichlet
from autobit.distributions.distribution import Distribution
from autobit.distributions.exponential import Exponential
from autobit.distributions.gamma import Gamma
from autobit.distributions.independent import Independent
from autobit.distributions.laplace import Laplace
from autobit.distributions.log_normal import LogNormal
from autobit.distributions.multivariate_normal import MultivariateNormal
from autobit.distributions.normal import LOG_SQRT_2PI, Normal
from autobit.distributions.one_hot_categorical import OneHotCategorical
from autobit.distributions.poisson import Poisson
from autobit.distributions.uniform import Uniform
from autobit.distributions.utils import (
    log_of,
    sum_rightmost,
)
from autobit.ops.copies.joining import broadcast_shapes
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.tensor import Tensor

__all__ = ["kl_divergence", "register_kl"]

_Formula = Callable[[Any, Any], Tensor]
_FORMULAS: dict[tuple[type, type], _Formula] = {}


def register_kl(type_p: type, type_q: type) -> Callable[[_Formula], _Formula]:
    """A decorator that makes a function of `(p, q)` the divergence for these two classes."""
    for given in type_p, type_q:
        if not (isinstance(given, type) and issubclass(given, Distribution)):
            raise TypeError(f"register_kl: got {given!r}; pass a subclass of Distribution")

    def register(formula: _Formula) -> _Formula:
        _FORMULAS[type_p, type_q] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """The expectation of `log p - log q` under `p`.

    The formula is that of the nearest class of `p` that has one, and then of the nearest of `q`.
    """
    for type_p in type(p).__mro__:
        for type_q in type(q).__mro__:
            if formula := _FORMULAS.get((type_p, type_q)):
                return formula(p, q)
    raise NotImplementedError(
        f"kl_divergence: there is no formula for {type(p).__name__} and {type(q).__name__}; "
        "add one with register_kl, or average log_prob over samples"
    )


def _relative_entropies(log_p: Tensor, log_q: Tensor) -> Tensor:
    """`p * log(p / q)`, which is 0 where `p` is. A probability that underflows is not zero."""
    never_p, never_q = log_p == -math.inf, log_q == -math.inf
    terms = log_p.exp() * (log_p - log_q).masked_fill(never_p | never_q, 0)
    return terms.masked_fill(never_q & ~never_p, math.inf)


def _log_ratio(a: Tensor, b: Tensor) -> Tensor:
    """`log(a / b)`, even if the quotient does not fit."""
    return rounded_to((doubled(a) / doubled(b)).log(), result_type(a, b))


@register_kl(Bernoulli, Bernoulli)
@register_kl(Categorical, Categorical)
def _between_choices(p: Bernoulli | Categorical, q: Bernoulli | Categorical) -> Tensor:
    return _relative_entropies(p._log_probs, q._log_probs).sum(-1)


@register_kl(Beta, Beta)
def _between_betas(p: Beta, q: Beta) -> Tensor:
    return kl_divergence(p._dirichlet, q._dirichlet)


@register_kl(Dirichlet, Dirichlet)
def _between_dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    excess = ((p.concentration - q.concentration) * p._mean_log()).sum(-1)
    return excess + q._log_normalizer() - p._log_normalizer()


@register_kl(Gamma, Gamma)
def _between_gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    of_rates = a * (q.rate / p.rate - 1) - b * _log_ratio(q.rate, p.rate)
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() + of_rates


@register_kl(LogNormal, LogNormal)
def _between_log_normals(p: LogNormal, q: LogNormal) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(Poisson, Poisson)
def _between_poissons(p: Poisson, q: Poisson) -> Tensor:
    a, b = doubled(p.rate), doubled(q.rate)
    return rounded_to(
        _relative_entropies(log_of(a), log_of(b)) - a + b, result_type(p.rate, q.rate)
    )


@register_kl(OneHotCategorical, OneHotCategorical)
def _between_one_hots(p: OneHotCategorical, q: OneHotCategorical) -> Tensor:
    return _between_choices(p._categorical, q._categorical)


@register_kl(Exponential, Exponential)
def _between_exponentials(p: Exponential, q: Exponential) -> Tensor:
    return q.rate / p.rate - _log_ratio(q.rate, p.rate) - 1


@register_kl(Independent, Independent)
def _between_independents(p: Independent, q: Independent) -> Tensor:
    count = p.reinterpreted_batch_ndims
    if count != q.reinterpreted_batch_ndims:
        raise NotImplementedError(
            f"kl_divergence: p and q reinterpret {count} and {q.reinterpreted_batch_ndims} "
            "dimensions; make them the same"
        )
    return sum_rightmost(kl_divergence(p.base_dist, q.base_dist), count)


@register_kl(Laplace, Laplace)
def _between_laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return (
        distance / q.scale + ratio * (-distance / p.scale).exp() - _log_ratio(p.scale, q.scale) - 1
    )


@register_kl(MultivariateNormal, MultivariateNormal)
def _between_multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: the event shapes are {list(p.event_shape)} and "
            f"{list(q.event_shape)}; make them the same"
        )
    spread = q._whitened(p._factor).square().sum((-2, -1)) + q._squared_distance(p.loc)
    return (spread - p.event_shape[0]) / 2 + q._log_volume() - p._log_volume()


def _spread(p: Distribution, q: Normal) -> Tensor:
    """The mean square of `p`, measured from the mean of `q` in its standard deviations."""
    return (p.stddev / q.scale).square() + ((p.mean - q.loc) / q.scale).square()


@register_kl(Normal, Normal)
def _between_normals(p: Normal, q: Normal) -> Tensor:
    return (_spread(p, q) - 1) / 2 - _log_ratio(p.scale, q.scale)


@register_kl(Exponential, Normal)
@register_kl(Beta, Normal)
@register_kl(Gamma, Normal)
@register_kl(Laplace, Normal)
@register_kl(Uniform, Normal)
def _against_normal(p: Distribution, q: Normal) -> Tensor:
    return _spread(p, q) / 2 + q.scale.log() + LOG_SQRT_2PI - p.entropy()


@register_kl(Uniform, Uniform)
def _between_uniforms(p: Uniform, q: Uniform) -> Tensor:
    return (q.entropy() - p.entropy()).where((q.low <= p.low) & (p.high <= q.high), math.inf)


@register_kl(Exponential, Uniform)
@register_kl(Laplace, Uniform)
@register_kl(Normal, Exponential)
@register_kl(Normal, Uniform)
def _beyond_support(p: Distribution, q: Distribution) -> Tensor:
    return p.mean.new_full(broadcast_shapes(p.batch_shape, q.batch_shape), math.inf)
