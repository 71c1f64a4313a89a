"""Stochastic variational inference, with guides by hand and automatic; enumeration; HMC."""

import pyro
import pyro.distributions as D
import torch
from harness import STEPS, report
from pyro import infer
from pyro.infer import autoguide

pyro.set_rng_seed(0)
x = torch.randn(100, 5)
y = x @ torch.randn(5) + 0.3 * torch.randn(100)


def regression():
    weight = pyro.sample("weight", D.Normal(torch.zeros(5), 1).to_event(1))
    noise = pyro.sample("noise", D.HalfCauchy(1.0))
    with pyro.plate("data", 100):
        pyro.sample("y", D.Normal((x * weight).sum(-1), noise), obs=y)


def by_hand():
    scale = pyro.param("scale", torch.eye(5), D.constraints.lower_cholesky)
    pyro.sample("weight", D.MultivariateNormal(pyro.param("loc", torch.zeros(5)), scale_tril=scale))
    pyro.sample("noise", D.LogNormal(pyro.param("level", torch.tensor(0.0)), 0.1))


@infer.config_enumerate
def mixture():
    shares = pyro.sample("shares", D.Dirichlet(torch.ones(3)))
    centres = pyro.param("centres", torch.tensor([-1.0, 0, 1]))
    with pyro.plate("data", 100):
        pyro.sample("y", D.StudentT(4, centres[pyro.sample("kind", D.Categorical(shares))]), obs=y)


def fit(model, guide, objective, series, steps=8):
    pyro.clear_param_store()
    svi = infer.SVI(model, guide, pyro.optim.Adam({"lr": 0.02}), objective)
    for _ in range(steps):
        report(svi.step(), series)


fit(regression, autoguide.AutoNormal(regression), infer.Trace_ELBO(), "loss", STEPS)
fit(regression, by_hand, infer.TraceMeanField_ELBO(), "by hand")
guide = autoguide.AutoLowRankMultivariateNormal(regression)
fit(regression, guide, infer.Trace_ELBO(4, vectorize_particles=True), "low rank")
report(infer.Predictive(regression, guide=guide, num_samples=3)()["weight"], "predictive")
point = autoguide.AutoDelta(pyro.poutine.block(mixture, hide=["kind"]))
fit(mixture, point, infer.TraceEnum_ELBO(max_plate_nesting=1), "enumerated")

sampler = infer.NUTS(regression, step_size=0.01, adapt_step_size=False, max_tree_depth=3)
chain = infer.MCMC(sampler, num_samples=4, warmup_steps=0, disable_progbar=True)
chain.run()
report(chain.get_samples()["weight"], "nuts")
