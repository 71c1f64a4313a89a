"""Divergences between two members of one family."""

from __future__ import annotations

import math

from autobit.core.promotion import result_type
from autobit.distributions.bernoulli import Bernoulli
from autobit.distributions.beta import Beta
from autobit.distributions.binomial import Binomial
from autobit.distributions.categorical import Categorical
from autobit.distributions.cauchy import Cauchy
from autobit.distributions.dirichlet import Dirichlet
from autobit.distributions.exp_family import ExponentialFamily
from autobit.distributions.exponential import Exponential
from autobit.distributions.gamma import Gamma
from autobit.distributions.geometric import Geometric
from autobit.distributions.half_cauchy import HalfCauchy
from autobit.distributions.half_normal import HalfNormal
from autobit.distributions.independent import Independent
from autobit.distributions.kl import kl_divergence, no_formula, register_kl
from autobit.distributions.kl_across import spread
from autobit.distributions.laplace import Laplace
from autobit.distributions.lowrank_multivariate_normal import LowRankMultivariateNormal
from autobit.distributions.multivariate_normal import MultivariateNormal
from autobit.distributions.normal import Normal
from autobit.distributions.odds import Odds
from autobit.distributions.one_hot_categorical import OneHotCategorical
from autobit.distributions.poisson import Poisson
from autobit.distributions.transformed_distribution import TransformedDistribution
from autobit.distributions.transforms import AbsTransform, SoftmaxTransform
from autobit.distributions.utils import _sum_rightmost, log_of
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.tensor import Tensor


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
def _between_choices(p: Odds | Categorical, q: Odds | Categorical) -> Tensor:
    return _relative_entropies(p._log_probs, q._log_probs).sum(-1)


@register_kl(Binomial, Binomial)
def _between_binomials(p: Binomial, q: Binomial) -> Tensor:
    if (p.total_count < q.total_count).any():
        raise no_formula(p, q, " where the second has more trials")
    each = _between_choices(p, q).masked_fill(p.total_count == 0, 0)
    return (p.total_count * each).where(p.total_count == q.total_count, math.inf)


@register_kl(Geometric, Geometric)
def _between_geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _between_choices(p, q) / p.probs


@register_kl(Beta, Beta)
def _between_betas(p: Beta, q: Beta) -> Tensor:
    return kl_divergence(p._dirichlet, q._dirichlet)


@register_kl(Dirichlet, Dirichlet)
def _between_dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    a, b = p.concentration, q.concentration
    return ((a - b) * p._mean_log()).sum(-1) + q._log_normalizer(b) - p._log_normalizer(a)


@register_kl(Gamma, Gamma)
def _between_gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b = p.concentration, q.concentration
    of_rates = a * (q.rate / p.rate - 1) - b * _log_ratio(q.rate, p.rate)
    return (a - b) * a.digamma() - a.lgamma() + b.lgamma() + of_rates


@register_kl(HalfCauchy, HalfCauchy)
@register_kl(HalfNormal, HalfNormal)
def _between_bases(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    return kl_divergence(p.base_dist, q.base_dist)


@register_kl(TransformedDistribution, TransformedDistribution)
def _between_transformed(p: TransformedDistribution, q: TransformedDistribution) -> Tensor:
    if p.transforms != q.transforms or p.event_shape != q.event_shape:
        raise no_formula(p, q, " whose transforms or event shapes differ")
    if any(isinstance(part, (AbsTransform, SoftmaxTransform)) for part in p.transforms):
        raise no_formula(p, q, " under a transform that merges values")
    return _between_bases(p, q)


@register_kl(ExponentialFamily, ExponentialFamily)
def _between_natural_params(p: ExponentialFamily, q: ExponentialFamily) -> Tensor:
    if type(p) is not type(q):
        raise no_formula(p, q)
    natural = q._natural_params
    return q._log_normalizer(*natural) - p._tangent_at(natural)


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
    return _sum_rightmost(kl_divergence(p.base_dist, q.base_dist), count)


@register_kl(Cauchy, Cauchy)
def _between_cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    of_scales, of_locs = ((x / p.scale) * (x / q.scale) for x in (p.scale - q.scale, p.loc - q.loc))
    return ((of_scales + of_locs) / 4).log1p()


@register_kl(Laplace, Laplace)
def _between_laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, distance = p.scale / q.scale, (p.loc - q.loc).abs()
    return (
        distance / q.scale + ratio * (-distance / p.scale).exp() - _log_ratio(p.scale, q.scale) - 1
    )


@register_kl(Normal, Normal)
def _between_normals(p: Normal, q: Normal) -> Tensor:
    return (spread(p, q) - 1) / 2 - _log_ratio(p.scale, q.scale)


_Gaussian = MultivariateNormal | LowRankMultivariateNormal


@register_kl(LowRankMultivariateNormal, LowRankMultivariateNormal)
@register_kl(LowRankMultivariateNormal, MultivariateNormal)
@register_kl(MultivariateNormal, LowRankMultivariateNormal)
@register_kl(MultivariateNormal, MultivariateNormal)
def _between_multivariate_normals(p: _Gaussian, q: _Gaussian) -> Tensor:
    if p.event_shape != q.event_shape:
        raise ValueError(
            f"kl_divergence: the event shapes are {list(p.event_shape)} and "
            f"{list(q.event_shape)}; make them the same"
        )
    if isinstance(p, MultivariateNormal):
        trace = q._relative_trace(p._unbroadcasted_scale_tril)
    else:
        trace = q._relative_trace(*p._parts)
    squares = trace + q._squared_distance(p.loc)
    return (squares - p.event_shape[0]) / 2 + q._log_volume() - p._log_volume()
