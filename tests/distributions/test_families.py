"""Every class against SciPy, its own samples and finite differences."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate, special, stats

import autobit as ab
from autobit import distributions as d
from autobit.distributions.dirichlet_draw import sample_dirichlet


def tensor(values):
    return ab.tensor(values, dtype=ab.float64)


def close(found, expected, tolerance=1e-7):
    np.testing.assert_allclose(found.detach().numpy(), expected, tolerance, tolerance)


def made(name, arguments):
    return getattr(d, name)(*[x if isinstance(x, int) else tensor(x) for x in arguments])


def named(table):
    return pytest.mark.parametrize("row", table, ids=lambda row: row[0])


@pytest.fixture(autouse=True)
def seeded():
    ab.manual_seed(0)


COVARIANCE = [[2.0, 0.6], [0.6, 1.0]]
# The class, its arguments, and how to make SciPy's.
SCALARS = [
    ("Cauchy", (1.0, 2.0), lambda: stats.cauchy(1, 2)),
    ("Chi2", (3.0,), lambda: stats.chi2(3)),
    ("ContinuousBernoulli", (0.2,), lambda: stats.truncexpon(math.log(4), scale=1 / math.log(4))),
    ("ContinuousBernoulli", (0.5,), stats.uniform),
    ("FisherSnedecor", (5.0, 9.0), lambda: stats.f(5, 9)),
    ("GeneralizedPareto", (1.0, 2.0, 0.2), lambda: stats.genpareto(0.2, 1, 2)),
    ("GeneralizedPareto", (1.0, 2.0, 0.0), lambda: stats.expon(1, 2)),
    ("GeneralizedPareto", (1.0, 2.0, -0.5), lambda: stats.genpareto(-0.5, 1, 2)),
    ("Gumbel", (1.0, 2.0), lambda: stats.gumbel_r(1, 2)),
    ("HalfCauchy", (2.0,), lambda: stats.halfcauchy(0, 2)),
    ("HalfNormal", (2.0,), lambda: stats.halfnorm(0, 2)),
    ("InverseGamma", (4.0, 2.0), lambda: stats.invgamma(4, scale=2)),
    ("Kumaraswamy", (1.0, 3.0), lambda: stats.beta(1, 3)),
    ("Kumaraswamy", (2.5, 1.0), lambda: stats.beta(2.5, 1)),
    ("Pareto", (2.0, 3.0), lambda: stats.pareto(3, scale=2)),
    ("StudentT", (5.0, 1.0, 2.0), lambda: stats.t(5, 1, 2)),
    ("Weibull", (2.0, 1.5), lambda: stats.weibull_min(1.5, scale=2)),
]
COUNTS = [
    ("Binomial", (7, 0.3), lambda: stats.binom(7, 0.3)),
    ("Geometric", (0.3,), lambda: stats.geom(0.3, -1)),
    ("NegativeBinomial", (3.5, 0.3), lambda: stats.nbinom(3.5, 0.7)),
]
OTHERS = [
    *[(name, (0.5, 2.0)) for name in ("Beta", "Gamma", "Laplace", "LogNormal", "Normal")],
    *[(name, (0.5, 2.0)) for name in ("Uniform", "VonMises")],
    *[(name, (0.3,)) for name in ("Bernoulli", "Exponential", "Poisson")],
    *[(name, ([1.0, 3.0],)) for name in ("Categorical", "Dirichlet", "OneHotCategorical")],
    ("LKJCholesky", (3, 2.0)),
    ("LogisticNormal", ([0.0, 1.0], [1.0, 0.5])),
    ("LowRankMultivariateNormal", ([0.0, 1.0], [[1.0], [2.0]], [0.5, 1.0])),
    ("Multinomial", (4, [1.0, 3.0])),
    ("MultivariateNormal", ([0.0, 1.0], COVARIANCE)),
    ("OneHotCategoricalStraightThrough", ([1.0, 3.0],)),
    ("RelaxedBernoulli", (0.7, 0.3)),
    ("RelaxedOneHotCategorical", (0.7, [1.0, 3.0])),
    ("Wishart", (4.0, COVARIANCE)),
]
EVERY = SCALARS + COUNTS + OTHERS


def test_the_tables_hold_every_class():
    classes = {x for x in vars(d).values() if isinstance(x, type) and issubclass(x, d.Distribution)}
    wrappers = {d.Independent, d.MixtureSameFamily, d.TransformedDistribution}
    assert classes - {getattr(d, row[0]) for row in EVERY} == {
        d.Distribution,
        d.ExponentialFamily,
        *wrappers,
    }
    assert {x.__name__ for x in classes} <= set(d.__all__)


@named(SCALARS)
def test_continuous(row):
    name, theirs = row[0], row[2]()
    ours, levels = made(*row[:2]), np.array([0.01, 0.3, 0.5, 0.9])
    points = theirs.ppf(levels)
    close(ours.log_prob(tensor(points)), theirs.logpdf(points))
    close(ours.mean, theirs.mean())
    close(ours.variance, math.inf if name == "Cauchy" else theirs.var())
    assert stats.kstest(ours.sample((1000,)).numpy(), theirs.cdf).pvalue > 1e-3
    if name != "FisherSnedecor":
        close(ours.entropy(), theirs.entropy())
    if name not in ("FisherSnedecor", "StudentT"):
        close(ours.cdf(tensor(points)), levels)
    if name not in ("FisherSnedecor", "StudentT", "Chi2", "InverseGamma"):
        close(ours.icdf(tensor(levels)), points)
    if name != "ContinuousBernoulli":
        assert theirs.pdf(ours.mode.item()) >= theirs.pdf(np.linspace(-1, 5, 601)).max() - 1e-9


@named(COUNTS)
def test_counts(row):
    ours, theirs, counts = made(*row[:2]), row[2](), np.arange(8)
    by_logits = type(ours)(*row[1][:-1], logits=tensor(special.logit(row[1][-1])))
    for form in ours, by_logits:
        close(form.log_prob(ab.tensor(counts)), theirs.logpmf(counts))
        close(ab.stack([form.mean, form.variance]), theirs.stats())
    assert ours.mode == theirs.pmf(counts).argmax()
    close((ours.sample((4000, 1)) == tensor(counts)).double().mean(0), theirs.pmf(counts), 0.03)
    if row[0] != "NegativeBinomial":
        close(ours.entropy(), theirs.entropy())


@named(EVERY)
def test_a_subclass_expands_samples_and_scores(row):
    base = getattr(d, row[0])

    class Tagged(base):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            self.tag = ab.zeros(self.batch_shape)

        def expand(self, batch_shape, _instance=None):
            new = self._get_checked_instance(Tagged, _instance)
            new.tag = self.tag.expand(batch_shape)
            return super().expand(batch_shape, _instance=new)

    plain = pickle.loads(pickle.dumps(made(*row[:2])))
    wide = Tagged(*[x if isinstance(x, int) else tensor(x) for x in row[1]]).expand((2, 3))
    assert (type(wide), wide.batch_shape, wide.tag.shape) == (Tagged, (2, 3), (2, 3))
    samples = wide.sample((4,))
    assert samples.shape == (4, 2, 3, *plain.event_shape)
    assert wide.support.check(samples).tolist() == np.ones((4, 2, 3), bool).tolist()
    assert base.support.event_dim == len(plain.event_shape)
    close(wide.log_prob(samples), plain.log_prob(samples).numpy())
    assert wide.log_prob(samples[0, 0, 0]).shape == (2, 3)
    assert repr(plain).startswith(f"{row[0]}(")
    with pytest.raises(ValueError, match="support"):
        plain.log_prob(samples * math.nan)


@named(EVERY)
def test_a_nan_parameter_is_refused(row):
    with pytest.raises(ValueError, match="constraint"):
        made(row[0], (*row[1][:-1], np.array(row[1][-1]) * math.nan))


# The draws of the others go through a gamma sample, or are discrete.
SMOOTH = """Cauchy ContinuousBernoulli GeneralizedPareto Gumbel HalfCauchy HalfNormal Kumaraswamy
LogisticNormal LowRankMultivariateNormal Pareto RelaxedBernoulli RelaxedOneHotCategorical Weibull"""


@named([row for row in EVERY if row[0] not in ("MultivariateNormal", "Wishart")])
def test_gradients(row):
    name, arguments = row[:2]
    fixed = [x for x in arguments if isinstance(x, int)]
    leaves = [tensor(x).requires_grad_() for x in arguments[len(fixed) :]]
    value = made(name, arguments).sample((2,))

    def outputs(*parameters):
        ab.manual_seed(1)
        ours = getattr(d, name)(*fixed, *parameters, validate_args=False)
        return ours.log_prob(value), *([ours.rsample((2,))] if name in SMOOTH.split() else [])

    assert ab.autograd.gradcheck(outputs, leaves)


NATURAL = ["Bernoulli", "ContinuousBernoulli", "Exponential", "Gamma", "Normal", "Wishart"]


@named([row for row in EVERY if row[0] in NATURAL])
def test_the_entropy_follows_from_the_log_normalizer(row):
    *others, last = [tensor(x) for x in row[1]]
    ours = getattr(d, row[0])(*others, last.requires_grad_())
    found, expected = d.ExponentialFamily.entropy(ours), ours.entropy()
    close(found, expected.item())
    slopes = [ab.autograd.grad(x, last, retain_graph=True)[0] for x in (found, expected)]
    close(slopes[0], slopes[1].numpy())


@pytest.mark.parametrize("concentration", [1e-6, 2.0, 500.0])
def test_von_mises(concentration):
    ours, theirs = d.VonMises(tensor(0), concentration), stats.vonmises(concentration)
    samples = ours.sample((500,))
    assert stats.kstest(samples.numpy(), theirs.cdf).pvalue > 1e-3
    close(ours.log_prob(samples), theirs.logpdf(samples.numpy()))
    close(ours.variance, 1 - special.iv(1, concentration) / special.iv(0, concentration))


def test_von_mises_does_not_wait_for_ever_on_unchecked_parameters():
    odd = d.VonMises(1.0, tensor([math.nan, -1, math.inf, 1e300]), validate_args=False)
    close(odd.sample(), [math.nan, math.nan, 1, 1])


def test_multinomial():
    ours, theirs = d.Multinomial(5, tensor([1, 3, 4])), stats.multinomial(5, [1 / 8, 3 / 8, 0.5])
    samples = ours.sample((2000,))
    close(ours.log_prob(samples[:9]), theirs.logpmf(samples[:9].numpy()))
    close(ours.entropy(), theirs.entropy())
    close(ours.variance, theirs.cov().diagonal())
    close(samples.mean(0), theirs.mean(), 0.05)
    assert d.Multinomial(2, logits=tensor([0, -math.inf])).log_prob(tensor([2, 0])) == 0


@pytest.mark.parametrize("kind", [d.Binomial, d.NegativeBinomial])
def test_no_trial_has_no_success(kind):
    ours = kind(0, tensor(0.4))
    assert (ours.sample().item(), ours.log_prob(tensor(0)).item()) == (0, 0)


def test_wishart():
    ours, theirs = d.Wishart(4, tensor(COVARIANCE)), stats.wishart(4, COVARIANCE)
    samples = ours.sample((3000,))
    close(ours.log_prob(samples[:5]), theirs.logpdf(samples[:5].numpy().T))
    close(ours.entropy(), theirs.entropy())
    close(
        ab.stack([ours.mean, ours.mode, ours.variance]),
        [theirs.mean(), theirs.mode(), theirs.var()],
    )
    close(ab.stack([samples.mean(0), samples.var(0)]), [theirs.mean(), theirs.var()], 0.1)


def test_low_rank_is_the_gaussian_of_its_covariance():
    factor, diagonal = np.array([[1, 0.5], [2, 0], [-1, 1]]), np.array([0.5, 1, 2])
    covariance = factor @ factor.T + np.diag(diagonal)
    ours = d.LowRankMultivariateNormal(tensor([[0, 1, 2]]), tensor(factor), tensor(diagonal))
    theirs, samples = stats.multivariate_normal([0, 1, 2], covariance), ours.sample((4000,))
    close(ours.log_prob(samples)[:, 0], theirs.logpdf(samples[:, 0].numpy()))
    close(ours.entropy(), [theirs.entropy()])
    close(ours.precision_matrix[0], np.linalg.inv(covariance))
    close(ours.scale_tril[0], np.linalg.cholesky(covariance))
    close(samples[:, 0].T.cov(), covariance, 0.1)


def test_each_lkj_correlation_has_a_beta_distribution():
    factors = d.LKJCholesky(4, tensor(1.5)).sample((1500,))
    for correlations in d.utils.tril_matrix_to_vec(factors @ factors.mT, -1).T:
        assert stats.kstest(correlations.numpy(), stats.beta(2.5, 2.5, -1, 2).cdf).pvalue > 1e-3


def test_the_lkj_density_at_concentration_one_is_flat_in_the_correlations():
    factor = d.LKJCholesky(3, tensor(1)).sample()
    # The 3 by 3 correlation matrices have volume pi ** 2 / 2.
    close(d.LKJCholesky(3, tensor(1)).log_prob(factor).exp(), factor[1, 1].item() * 2 / math.pi**2)


@pytest.mark.parametrize("name", ["RelaxedBernoulli", "RelaxedOneHotCategorical"])
def test_a_relaxed_choice_is_the_sigmoid_of_logistic_noise(name):
    is_vector = name != "RelaxedBernoulli"
    ours = getattr(d, name)(0.7, tensor([0.3, 0.7] if is_vector else 0.3))
    theirs, samples = stats.logistic(special.logit(0.3) / 0.7, 1 / 0.7), ours.sample((500,))
    x = (samples[:, 0] if is_vector else samples).numpy()
    assert stats.kstest(special.logit(x), theirs.cdf).pvalue > 1e-3
    close(ours.log_prob(samples), theirs.logpdf(special.logit(x)) - np.log(x * (1 - x)), 1e-6)


@pytest.mark.parametrize("logit", [-200, -0.005, 0.003, 0.005, 3])
def test_continuous_bernoulli_in_single_precision(logit):
    ours, points = d.ContinuousBernoulli(logits=ab.tensor(logit * 1.0)), np.linspace(0, 1, 20001)
    density = logit * np.exp(logit * points) / math.expm1(logit)
    mean, square = (integrate.simpson(density * points**power, x=points) for power in (1, 2))
    assert [ours.mean.item(), ours.variance.item()] == pytest.approx([mean, square - mean**2], 1e-5)
    close(ours.cdf(ours.icdf(ab.tensor([0.0, 0.3, 1]))), [0, 0.3, 1], 1e-5)


def test_a_dirichlet_share_moves_with_its_beta_quantile():
    concentration = tensor([[0.3, 2.0]] * 10).requires_grad_()
    first = sample_dirichlet(concentration)[:, 0]
    first.sum().backward()
    levels = stats.beta.cdf(first.detach().numpy(), 0.3, 2)
    for slopes, step in zip(concentration.grad.T, np.eye(2) * 1e-6):
        before, after = (stats.beta.ppf(levels, *([0.3, 2] + sign * step)) for sign in (-1, 1))
        close(slopes, (after - before) / 2e-6, 1e-5)


@pytest.mark.parametrize("scale", [1e-5, 1.0])
def test_dirichlet_draws_have_their_moments_even_where_gamma_draws_underflow(scale):
    first = sample_dirichlet(tensor([scale, 3 * scale]).expand(4000, 2))[:, 0]
    close(ab.stack([first.mean(), first.var()]), stats.beta(scale, 3 * scale).stats(), 0.015)


def test_expand_forgets_what_was_computed_for_the_former_shape():
    ours = d.NegativeBinomial(tensor(3), 0.5)
    ours.sample()
    assert len(set(ours.expand((30,)).sample().tolist())) > 1


def test_a_distribution_can_be_a_module():
    class Prior(d.Normal, ab.nn.Module):
        def __init__(self):
            super().__init__(0.0, 1.0)
            self.shift = ab.nn.Parameter(ab.ones(()))

    assert list(Prior().state_dict()) == ["shift"]
