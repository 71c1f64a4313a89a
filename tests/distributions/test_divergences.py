"""Every registered divergence against its integral, its sum or a closed form."""

import itertools
import math

import numpy as np
import pytest
from scipy import integrate, special, stats

import autobit as ab
from autobit import distributions as d
from autobit.distributions.kl import _KL_REGISTRY


def tensor(values):
    return ab.tensor(values, dtype=ab.float64)


def falling(probs):
    rate = -special.logit(probs)
    return stats.truncexpon(rate, scale=1 / rate)


# How to make SciPy's, and the parameters of `p` and of `q`.
FAMILIES = {
    d.Bernoulli: (stats.bernoulli, [0.3], [0.6]),
    d.Beta: (stats.beta, [2, 3], [1.5, 1.2]),
    d.Binomial: (stats.binom, [6, 0.3], [6, 0.6]),
    d.Cauchy: (stats.cauchy, [1, 2], [0, 0.5]),
    d.ContinuousBernoulli: (falling, [0.2], [0.4]),
    d.Exponential: (lambda rate: stats.expon(scale=1 / rate), [2], [0.7]),
    d.Gamma: (lambda a, rate: stats.gamma(a, scale=1 / rate), [2.5, 2], [1.5, 0.7]),
    d.Geometric: (lambda probs: stats.geom(probs, -1), [0.3], [0.6]),
    d.Gumbel: (stats.gumbel_r, [1, 0.5], [0.3, 2]),
    d.HalfCauchy: (lambda scale: stats.halfcauchy(0, scale), [2], [0.7]),
    d.HalfNormal: (lambda scale: stats.halfnorm(0, scale), [2], [0.7]),
    d.Laplace: (stats.laplace, [1, 0.5], [0.3, 2]),
    d.Normal: (stats.norm, [1, 0.5], [0.3, 2]),
    d.Pareto: (lambda scale, alpha: stats.pareto(alpha, scale=scale), [0.5, 6], [0.1, 2]),
    d.Poisson: (stats.poisson, [2], [3]),
    d.Uniform: (lambda low, high: stats.uniform(low, high - low), [0.2, 0.9], [-1, 2]),
}
PAIRS = [pair for pair in _KL_REGISTRY if set(pair) <= FAMILIES.keys()]


@pytest.mark.slow
@pytest.mark.parametrize("kinds", PAIRS, ids=lambda kinds: "-".join(x.__name__ for x in kinds))
def test_scalar_pairs(kinds):
    given = [FAMILIES[kind][place] for place, kind in enumerate(kinds, 1)]
    p, q = (FAMILIES[kind][0](*x) for kind, x in zip(kinds, given))
    found = d.kl_divergence(*[kind(*map(tensor, x)) for kind, x in zip(kinds, given)]).item()
    if p.support()[0] < q.support()[0] or p.support()[1] > q.support()[1] + 1e-9:
        expected = math.inf
    elif hasattr(p.dist, "pmf"):
        counts = np.arange(min(p.support()[1], 100) + 1)
        expected = p.pmf(counts) @ (p.logpmf(counts) - q.logpmf(counts))
    else:
        odds = np.linspace(-22, 22, 1001)
        points, weights = p.ppf(special.expit(odds)), stats.logistic.pdf(odds)
        expected = integrate.simpson((p.logpdf(points) - q.logpdf(points)) * weights, x=odds)
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (d.Uniform(-1, 0.5), d.Beta(2, 2)),
        (d.Uniform(-1, 0.5), d.Gamma(2, 2)),
        (d.Uniform(0, 2), d.ContinuousBernoulli(0.3)),
        (d.Uniform(0, 2), d.Pareto(1, 2)),
        (d.Beta(2, 2), d.Uniform(0.1, 2)),
        (d.Pareto(1, 2), d.Pareto(2, 2)),
        (d.Pareto(1, 1.5), d.Normal(0, 1)),
        (d.Binomial(5, 0.5), d.Binomial(4, 0.5)),
    ],
)
def test_parameters_that_make_it_infinite(p, q):
    assert d.kl_divergence(p, q) == math.inf


def test_supports_that_only_touch():
    assert d.kl_divergence(d.Uniform(0, 1), d.Beta(1, 1)).item() == pytest.approx(0, abs=1e-6)


@pytest.mark.parametrize("ranks", list(itertools.product([False, True], repeat=2)))
def test_gaussians(ranks):
    rng = np.random.default_rng(0)
    locs, roots, diagonals = rng.normal(size=(2, 3)), rng.normal(size=(2, 3, 2)), rng.random((2, 3))
    a, b = covariances = [w @ w.T + np.diag(x) for w, x in zip(roots, diagonals)]
    p, q = (
        d.LowRankMultivariateNormal(*map(tensor, (locs[i], roots[i], diagonals[i])))
        if is_low
        else d.MultivariateNormal(tensor(locs[i]), tensor(covariances[i]))
        for i, is_low in enumerate(ranks)
    )
    ratio, gap = np.linalg.solve(b, a), locs[0] - locs[1]
    expected = (
        ratio.trace() + gap @ np.linalg.solve(b, gap) - 3 - np.log(np.linalg.det(ratio))
    ) / 2
    assert d.kl_divergence(p.expand((2,)), q).tolist() == pytest.approx([expected] * 2)


def test_a_batch_of_wisharts():
    df, scale = np.array([3.0, 6.0]), np.array([[2.0, 0.6], [0.6, 1.0]])
    found = d.kl_divergence(d.Wishart(tensor(df), tensor(scale)), d.Wishart(4, tensor(np.eye(2))))
    of_scale = df / 2 * (scale.trace() - 2) - 2 * np.log(np.linalg.det(scale))
    digammas = special.digamma(df / 2) + special.digamma(df / 2 - 0.5)
    of_df = special.multigammaln(2, 2) - special.multigammaln(df / 2, 2) + (df - 4) / 2 * digammas
    assert found.tolist() == pytest.approx(of_scale + of_df)


def test_equal_bijections_leave_it_alone():
    found = d.kl_divergence(d.InverseGamma(1.0, 2.0), d.InverseGamma(1.0, 4.0))
    assert found.item() == pytest.approx(1 - math.log(2))


@pytest.mark.parametrize(
    ("p", "q"),
    [
        (d.Weibull(1, 2), d.Weibull(1, 3)),
        (d.Binomial(4, 0.5), d.Binomial(5, 0.5)),
        (d.Normal(0, 1), d.Poisson(1)),
        [d.TransformedDistribution(d.Normal(x, 1), d.AbsTransform()) for x in (-1, 1)],
    ],
)
def test_pairs_without_a_formula(p, q):
    with pytest.raises(NotImplementedError, match="no formula"):
        d.kl_divergence(p, q)
