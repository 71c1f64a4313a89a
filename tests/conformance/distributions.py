"""Compare distributions, divergences and transforms with PyTorch's: `python distributions.py`.

It runs its own cases again under `install_as_torch`, so that seeded samples can be compared too.
These are known to differ: gradients through gamma draws, which PyTorch approximates; its mode of
Kumaraswamy, samples of LKJCholesky and divergence of Wisharts, which are wrong; and samples of
Wishart, which it draws again when they are valid.
"""

# Each function that `cases` yields is called before the loop goes on.
# ruff: noqa: B023

import importlib
import itertools
import pickle
import pkgutil
import subprocess
import sys
import warnings

import numpy as np

if sys.argv[1:] == ["--ours"]:
    import autobit

    autobit.install_as_torch()

import torch
from torch import distributions as d
from torch.distributions import constraints as c

# For each class, the range and the shape of each argument.
REAL, POSITIVE, FRACTION = (-1, 1, ()), (0.6, 6, ()), (0.1, 0.9, ())
VECTOR, WEIGHTS = (-1, 1, (3,)), (0.5, 3, (3,))
RECIPES = {
    "Chi2 Exponential HalfCauchy HalfNormal Poisson": [POSITIVE],
    "Beta FisherSnedecor Gamma InverseGamma Kumaraswamy Pareto Weibull": [POSITIVE, POSITIVE],
    "Cauchy Gumbel Laplace LogNormal Normal VonMises": [REAL, POSITIVE],
    "Bernoulli ContinuousBernoulli Geometric": [FRACTION],
    "Categorical Dirichlet OneHotCategorical": [WEIGHTS],
    "Binomial NegativeBinomial": [5, FRACTION],
    "Multinomial": [5, WEIGHTS],
    "GeneralizedPareto": [REAL, POSITIVE, (-0.9, 0.9, ())],
    "LKJCholesky": [4, POSITIVE],
    "LogisticNormal": [VECTOR, WEIGHTS],
    "LowRankMultivariateNormal": [VECTOR, (-1, 1, (3, 2)), WEIGHTS],
    "MultivariateNormal": [VECTOR, "covariance"],
    "OneHotCategoricalStraightThrough": [WEIGHTS],
    "RelaxedBernoulli": [torch.tensor(0.8), FRACTION],
    "RelaxedOneHotCategorical": [torch.tensor(0.8), WEIGHTS],
    "StudentT": [POSITIVE, REAL, POSITIVE],
    "Uniform": [(-0.2, 0.4, ()), (0.5, 1.2, ())],
    "Wishart": [(5, 8, ()), "covariance"],
}
ARGUMENTS = {name: recipe for names, recipe in RECIPES.items() for name in names.split()}
SETS = [
    *(c.real, c.real_vector, c.positive, c.less_than(2.0), c.interval(1.0, 3.0), c.simplex),
    *(c.corr_cholesky, c.lower_cholesky, c.positive_definite, c.independent(c.positive, 2)),
    c.cat([c.real, c.positive], -1, [1, 2]),
    c.stack([c.real, c.positive, c.unit_interval], -1),
]


def argument(recipe, rng, dtype):
    if isinstance(recipe, str):
        root = rng.normal(size=(4, 3, 3))
        return torch.tensor(root @ root.swapaxes(1, 2) + np.eye(3), dtype=dtype)
    if not isinstance(recipe, tuple):
        return recipe
    low, high, shape = recipe
    return torch.tensor(rng.uniform(low, high, (4, *shape)), dtype=dtype, requires_grad=True)


def made(name, seed, dtype):
    rng = np.random.default_rng(seed)
    arguments = [argument(recipe, rng, dtype) for recipe in ARGUMENTS[name]]
    return getattr(d, name)(*arguments), [x for x in arguments if getattr(x, "requires_grad", 0)]


def cases(theirs):
    """Names and functions. Densities are taken at PyTorch's samples."""
    for name, dtype in itertools.product(ARGUMENTS, (torch.float32, torch.float64)):
        (p, leaves), key = made(name, 0, dtype), f"{name} {8 * dtype.itemsize}"
        yield f"{key} sample", lambda: p.sample((5,))
        yield f"{key} next draw", lambda: (p.sample(), torch.rand(2))[1]
        yield f"{key} expand", lambda: p.expand((2, *p.batch_shape)).sample()
        value = torch.tensor(theirs[f"{key} sample"])
        yield f"{key} log_prob", lambda: p.log_prob(value)
        yield f"{key} cdf", lambda: p.cdf(value)
        yield f"{key} icdf", lambda: p.icdf(torch.tensor(0.3, dtype=dtype))
        yield f"{key} entropy", p.entropy
        for moment in "mean", "mode", "variance", "stddev":
            yield f"{key} {moment}", lambda: getattr(p, moment)
        for what, call in ("log_prob", lambda: p.log_prob(value)), ("rsample", p.rsample):
            yield f"{key} {what} gradient", lambda: gradient(call(), leaves)
    for first, second in itertools.product(ARGUMENTS, repeat=2):
        p, q = made(first, 1, torch.float64)[0], made(second, 2, torch.float64)[0]
        yield f"kl {first} {second}", lambda: d.kl_divergence(p, q)
    x = torch.tensor(np.random.default_rng(0).normal(size=(2, 3, 3)))
    for (index, onto), name in itertools.product(enumerate(SETS), ("biject_to", "transform_to")):
        key, lookup = f"{name} {index}", getattr(d, name)
        yield key, lambda: lookup(onto)(x)
        yield f"{key} check", lambda: onto.check(lookup(onto)(x))
        yield f"{key} inverse", lambda: lookup(onto).inv(lookup(onto)(x))
        yield f"{key} growth", lambda: lookup(onto).log_abs_det_jacobian(x, lookup(onto)(x))


def gradient(result, leaves):
    parts = torch.autograd.grad(result.square().sum(), leaves, retain_graph=True)
    return torch.cat([part.flatten() for part in parts])


def results(theirs=None):
    found = {}
    for key, call in cases(theirs or found):
        torch.manual_seed(3)
        try:
            found[key] = np.array(call().detach().numpy())
        except NotImplementedError:
            found[key] = "none"
        except Exception as error:
            found[key] = repr(error)[:200]
    return found


def public_names():
    for file in pkgutil.iter_modules(d.__path__):
        module = importlib.import_module(f"torch.distributions.{file.name}")
        yield from ((module.__name__, name) for name in getattr(module, "__all__", ()))


def agree(ours, theirs):
    if isinstance(ours, str) or isinstance(theirs, str):
        return isinstance(ours, str) and isinstance(theirs, str) and ours == theirs
    tolerance = 1e-3 if theirs.dtype == np.float32 else 1e-6
    is_alike = (ours.shape, ours.dtype) == (theirs.shape, theirs.dtype)
    return is_alike and np.allclose(ours, theirs, tolerance, tolerance / 10, equal_nan=True)


def shown(result):
    return result if isinstance(result, str) else f"{result.dtype}{result.shape} {result.flat[:4]}"


def main():
    warnings.simplefilter("ignore")
    if sys.argv[1:] != ["--ours"]:
        given = pickle.dumps((results(), list(public_names())))
        return subprocess.run([sys.executable, __file__, "--ours"], input=given).returncode
    theirs, names = pickle.load(sys.stdin.buffer)
    for module, name in names:
        getattr(importlib.import_module(module), name)
    ours = results(theirs)
    different = [key for key in theirs if not agree(ours[key], theirs[key])]
    for key in different:
        print(f"{key}: {shown(ours[key])} | PyTorch: {shown(theirs[key])}")
    print(f"{len(different)} of {len(theirs)} differ")
    return 0


if __name__ == "__main__":
    sys.exit(main())
