"""Each distribution against SciPy's, and each divergence against its integral."""

import math
import pickle

import numpy as np
import pytest
from scipy import integrate, stats

import autobit
from autobit import distributions as d


def tensor(values):
    return autobit.tensor(values, dtype=autobit.float64)


def close(found, expected, tolerance=1e-7):
    np.testing.assert_allclose(found.detach().numpy(), expected, tolerance, tolerance)


COVARIANCE = np.array([[2.0, 0.6], [0.6, 1.0]])
CONTINUOUS = [
    (d.Normal(tensor(1), 2), stats.norm(1, 2)),
    (d.Uniform(tensor(-1), 2), stats.uniform(-1, 3)),
    (d.Laplace(tensor(1), 0.5), stats.laplace(1, 0.5)),
    (d.Exponential(tensor(2)), stats.expon(scale=0.5)),
]
DISCRETE = [
    (d.Bernoulli(tensor(0.3)), [0.7, 0.3]),
    (d.Bernoulli(logits=tensor(math.log(3))), [0.25, 0.75]),
    (d.Categorical(tensor([1, 3, 4])), [0.125, 0.375, 0.5]),
    (d.Categorical(logits=tensor([1, -math.inf, 1])), [0.5, 0, 0.5]),
    (d.OneHotCategorical(tensor([1, 3])), [0.25, 0.75]),
]


@pytest.fixture(autouse=True)
def seeded():
    autobit.manual_seed(0)


@pytest.mark.parametrize(("ours", "theirs"), CONTINUOUS)
def test_continuous(ours, theirs):
    levels = np.array([0.01, 0.3, 0.5, 0.9])
    points = theirs.ppf(levels)
    close(ours.icdf(tensor(levels)), points)
    close(ours.cdf(tensor(points)), levels)
    close(ours.log_prob(tensor(points)), theirs.logpdf(points))
    close(
        autobit.stack([ours.mean, ours.stddev, ours.entropy()]),
        [theirs.mean(), theirs.std(), theirs.entropy()],
    )
    samples = ours.expand((2,)).sample((1000,))
    assert samples.shape == (1000, 2)
    assert stats.kstest(samples.flatten().numpy(), theirs.cdf).pvalue > 1e-3


@pytest.mark.parametrize(("ours", "masses"), DISCRETE)
def test_discrete(ours, masses):
    values = ours.enumerate_support()
    close(ours.log_prob(values).exp(), masses)
    close(ours.entropy(), stats.entropy(masses))
    for samples in ours.sample((4000,)), ours.expand((4000,)).sample():
        hits = [(samples == value).reshape(4000, -1).all(-1) for value in values]
        close(autobit.stack(hits).double().mean(1), masses, 0.03)


@pytest.mark.parametrize(
    "form",
    [
        {"covariance_matrix": COVARIANCE},
        {"precision_matrix": np.linalg.inv(COVARIANCE)},
        {"scale_tril": np.linalg.cholesky(COVARIANCE)[None]},
    ],
)
def test_multivariate_normal(form):
    ours = d.MultivariateNormal(tensor([[1, 2]]), **{k: tensor(x) for k, x in form.items()})
    theirs, samples = stats.multivariate_normal([1, 2], COVARIANCE), ours.sample((4000,))
    close(ours.log_prob(samples)[:, 0], theirs.logpdf(samples[:, 0].numpy()))
    close(ours.entropy(), [theirs.entropy()])
    close(ours.expand((3,)).precision_matrix[2], np.linalg.inv(COVARIANCE))
    np.testing.assert_allclose(np.cov(samples[:, 0].numpy().T), COVARIANCE, atol=0.15)
    standard = d.MultivariateNormal(tensor([0, 0]), tensor(np.eye(2)))
    close(d.kl_divergence(ours, standard), [(3 + 5 - 2 - math.log(1.64)) / 2])


@pytest.mark.parametrize(
    ("ours", "theirs", "other"),
    [
        (d.Gamma(tensor(2.5), 2), stats.gamma(2.5, scale=0.5), d.Gamma(tensor(3), 1)),
        (d.Beta(tensor(2), 3), stats.beta(2, 3), d.Beta(tensor(4), 1)),
        (d.LogNormal(tensor(1), 0.5), stats.lognorm(0.5, scale=math.e), d.LogNormal(tensor(0), 1)),
    ],
)
def test_skewed(ours, theirs, other):
    points = np.linspace(*theirs.ppf([1e-9, 1 - 1e-9]), 4001)
    close(ours.log_prob(tensor(points)), theirs.logpdf(points))
    close(
        autobit.stack([ours.mean, ours.stddev, ours.entropy()]),
        [theirs.mean(), theirs.std(), theirs.entropy()],
    )
    close(ours.mode, points[theirs.pdf(points).argmax()], 0.01)
    assert stats.kstest(ours.expand((2000,)).sample().numpy(), theirs.cdf).pvalue > 1e-3
    terms = theirs.pdf(points) * (theirs.logpdf(points) - other.log_prob(tensor(points)).numpy())
    close(d.kl_divergence(ours, other), integrate.simpson(terms, x=points), 1e-4)


def test_a_gamma_sample_moves_with_its_quantile():
    values = np.array([0.05, 0.7, 3, 1e4]).repeat(20)
    concentration = tensor(values).requires_grad_()
    samples = d.Gamma(concentration, 1).rsample()
    samples.sum().backward()
    levels = stats.gamma.cdf(samples.detach().numpy(), values)
    before, after = (stats.gamma.ppf(levels, values * (1 + step)) for step in (-1e-6, 1e-6))
    np.testing.assert_allclose(concentration.grad.numpy(), (after - before) / (2e-6 * values), 1e-5)


def test_tiny_concentrations_give_samples_near_the_ends():
    assert not ((d.Beta(1e-4, 1e-4).sample((100,)) - 0.5).abs() < 0.1).any()


def test_pickling():
    ours = pickle.loads(pickle.dumps(d.LogNormal(tensor(0), 1)))
    close(ours.log_prob(tensor(2)), stats.lognorm.logpdf(2, 1))


def test_poisson():
    ours, counts = d.Poisson(tensor(3)), np.arange(40)
    close(ours.log_prob(autobit.tensor(counts)), stats.poisson.logpmf(counts, 3))
    close(ours.sample((4000,)).mean(), 3, 0.03)
    masses = [stats.poisson.pmf(counts, rate) for rate in (3, 2)]
    close(d.kl_divergence(ours, d.Poisson(tensor(2))), stats.entropy(*masses))


def test_a_mixture():
    ours = d.MixtureSameFamily(d.Categorical(tensor([1, 3])), d.Normal(tensor([[0, 4]]), 1))
    close(ours.log_prob(tensor([1])).exp(), [stats.norm.pdf([1, 3]) @ [0.25, 0.75]])
    close(autobit.cat([ours.mean, ours.variance]), [3, 4])
    samples = ours.expand((2,)).sample((1000,)).flatten().numpy()
    assert stats.kstest(samples, lambda x: ours.cdf(tensor(x)).numpy()).pvalue > 1e-3


@pytest.mark.parametrize(
    "transform",
    [
        d.TanhTransform(),
        d.SigmoidTransform(),
        d.SoftplusTransform(),
        d.ComposeTransform([d.ExpTransform(), d.AffineTransform(1, tensor([-2, 3]))]),
        d.AffineTransform(1, -2).inv,
    ],
)
def test_a_transformed_density_is_the_slope_of_its_cdf(transform):
    ours = d.TransformedDistribution(d.Normal(tensor(0), 1), transform)
    samples = ours.sample((3,)).requires_grad_()
    levels = ours.cdf(samples)
    levels.sum().backward()
    close(ours.log_prob(samples).exp(), samples.grad.numpy())
    close(ours.icdf(levels), samples.detach().numpy())


def test_a_cached_transform_scores_saturated_samples_over_whole_events():
    steps = [d.AffineTransform(30, 1, event_dim=1), d.TanhTransform(cache_size=1)]
    ours = d.TransformedDistribution(d.Normal(autobit.zeros(2, 3), 1), steps)
    assert (ours.batch_shape, ours.event_shape) == ((2,), (3,))
    assert ours.log_prob(ours.rsample()).isfinite().tolist() == [True, True]


def test_only_rsample_has_a_gradient():
    loc = autobit.zeros(3, requires_grad=True)
    both = d.Independent(d.Normal(loc, 1), 1).expand((2,))
    assert (both.batch_shape, both.event_shape) == ((2,), (3,))
    assert not both.sample().requires_grad
    both.rsample((4,)).sum().backward()
    assert loc.grad.tolist() == [8, 8, 8]
    close(both.log_prob(loc), [3 * stats.norm.logpdf(0)] * 2, 1e-6)
    close(d.kl_divergence(both, d.Independent(d.Normal(loc + 1, 1), 1)), [1.5, 1.5])


@pytest.mark.parametrize(("p", "theirs"), CONTINUOUS)
def test_continuous_divergences(p, theirs):
    wider = {d.Uniform: (-2, 4), d.Laplace: (0, 2), d.Exponential: (0.5,), d.Normal: (3, 1)}
    first, *rest = wider[type(p)]
    points = np.linspace(*theirs.ppf([1e-10, 1 - 1e-10]), 4001)
    for q in type(p)(tensor(first), *rest), d.Normal(tensor(0), 3):
        terms = theirs.pdf(points) * (theirs.logpdf(points) - q.log_prob(tensor(points)).numpy())
        close(d.kl_divergence(p, q), integrate.simpson(terms, x=points), 1e-4)


def test_discrete_divergences():
    p, q = np.array([0.2, 0, 1, 0.5, 1]), np.array([0.6, 0.5, 0.5, 0, 1])
    pairs = [np.stack([x, 1 - x], -1) for x in (p, q)]
    expected = stats.entropy(*pairs, axis=-1)
    close(d.kl_divergence(d.Bernoulli(tensor(p)), d.Bernoulli(tensor(q))), expected)
    close(d.kl_divergence(*[d.OneHotCategorical(tensor(x)) for x in pairs]), expected)


def test_a_registered_divergence_goes_before_that_of_the_base_class():
    class Special(d.Normal):
        pass

    d.register_kl(Special, d.Normal)(lambda p, q: "special")
    assert d.kl_divergence(Special(0, 1), Special(0, 1)) == "special"
    with pytest.raises(NotImplementedError, match="register_kl"):
        d.kl_divergence(Special(0, 1), d.Bernoulli(0.5))


@pytest.mark.parametrize(
    "call",
    [
        lambda: d.Normal(math.nan, 1),
        lambda: d.Uniform(1, 1),
        lambda: d.Bernoulli(0.5, 0.5),
        lambda: d.Categorical(tensor([2, -1])),
        lambda: d.Categorical(tensor([1, 1])).log_prob(tensor(0.5)),
        lambda: d.Normal(tensor([0, 0]), 1).log_prob(tensor([0, 0, 0])),
        lambda: d.OneHotCategorical(tensor([1, 1])).log_prob(tensor([1, 1])),
        lambda: d.MultivariateNormal(tensor([0, 0]), tensor([[1, 2], [2, 1]])),
    ],
)
def test_validation(call):
    with pytest.raises(ValueError, match=r"pass|constraint"):
        call()


def test_validation_can_be_switched_off():
    assert d.Uniform(0, 1, validate_args=False).log_prob(tensor(2)) == -math.inf


def test_a_replayed_step_still_validates():
    @autobit.compile(fullgraph=True)
    def step(scale):
        normal, choice = d.Normal(0, scale), d.Categorical(logits=scale)
        return normal.log_prob(normal.rsample()) + choice.log_prob(choice.sample())

    assert len({step(autobit.ones(3))[0].item() for _ in range(4)}) == 4
    with pytest.raises(ValueError, match="scale"):
        step(-autobit.ones(3))


@pytest.mark.parametrize(("kind", "probs"), [(d.Bernoulli, 0.25), (d.Categorical, [0.75, 0.25])])
def test_a_pickle_of_the_first_release_does_not_say_which_parameter_was_given(kind, probs):
    saved = kind(tensor(probs))
    del saved._has_logits
    opened = pickle.loads(pickle.dumps(saved))
    close(opened.entropy(), stats.bernoulli(0.25).entropy())
    close(d.kl_divergence(opened, opened), 0)
