"""Moments and divergences that fit their dtype, of parameters whose squares or ratios do not."""

import math

import pytest

import autobit as ab
from autobit import distributions as d

SIZES = pytest.mark.parametrize("size", [1e-25, 1e25])


def close(expected):
    return pytest.approx(expected, rel=1e-5, abs=0)


@SIZES
def test_stddev_where_the_variance_does_not_fit(size):
    factor = ab.tensor([[1.0, 0], [3, 4]]) * size
    assert d.MultivariateNormal(ab.zeros(2), scale_tril=factor).stddev[1].item() == close(5 * size)
    assert d.Exponential(1 / size).stddev.item() == close(size)
    assert d.Gamma(4, 1 / size).stddev.item() == close(2 * size)
    assert d.Laplace(0, size).stddev.item() == close(math.sqrt(2) * size)
    assert d.Uniform(0, size).stddev.item() == close(size / math.sqrt(12))


def test_log_normal_variance_whose_factors_do_not_fit():
    assert d.LogNormal(-100, 10).variance.item() == close(math.expm1(100) * math.exp(-100))


def test_uniform_whose_width_does_not_fit():
    wide = d.Uniform(-2e38, 3e38)
    assert wide.mean.item() == close(5e37)
    assert wide.entropy().item() == close(math.log(5e38))
    assert wide.cdf(ab.tensor(2e38)).item() == close(0.8)
    assert wide.icdf(ab.tensor(0.8)).item() == close(2e38)


@SIZES
def test_divergence_does_not_depend_on_the_unit(size):
    found = d.kl_divergence(d.Laplace(0, size), d.Normal(0, size))
    assert found.item() == close(math.log(2 * math.pi) / 2 - math.log(2))


def test_divergence_of_scales_whose_ratio_does_not_fit():
    found = d.kl_divergence(d.Normal(0, 1e-30), d.Normal(0, 1e30))
    assert found.item() == close(math.log(1e60) - 0.5)


def test_a_probability_that_rounds_to_zero_is_not_zero():
    even = d.Categorical(logits=ab.zeros(2))
    found = d.kl_divergence(even, d.Categorical(logits=ab.tensor([0.0, -200])))
    assert found.item() == close(100 - math.log(2))
    found = d.kl_divergence(d.Bernoulli(0.5), d.Bernoulli(logits=ab.tensor(30.0)))
    assert found.item() == close(15 - math.log(2))
    assert d.kl_divergence(even, d.Categorical(ab.tensor([1.0, 0]))).item() == math.inf


def test_a_rate_of_zero_leaves_the_other_its_gradient():
    rates = ab.tensor([0.0, 2], requires_grad=True)
    found = d.kl_divergence(d.Poisson(rates), d.Poisson(1.0))[1]
    assert ab.autograd.grad(found, rates)[0].tolist() == close([0, math.log(2)])
