"""Bayesian optimization: fitting a model, acquisition functions, and a search for candidates."""

import torch
from botorch import acquisition, fit_gpytorch_mll, models
from botorch.acquisition.multi_objective import qNoisyExpectedHypervolumeImprovement
from botorch.models.transforms import Normalize
from botorch.optim import optimize_acqf
from botorch.sampling import SobolQMCNormalSampler
from botorch.test_functions import Branin
from botorch.utils.sampling import draw_sobol_samples
from gpytorch.mlls import ExactMarginalLogLikelihood
from harness import report, train

problem = Branin(negate=True)
bounds = problem.bounds.double()
x = draw_sobol_samples(bounds, n=12, q=1, seed=1).squeeze(1)
y = problem(x)[:, None] / 50

model = models.SingleTaskGP(x, y, input_transform=Normalize(2))
likelihood = ExactMarginalLogLikelihood(model.likelihood, model)
optimizer = torch.optim.Adam(model.parameters(), 1e-4)
train(optimizer, lambda: -likelihood(model(x), model.train_targets))
fit_gpytorch_mll(likelihood)
tried = draw_sobol_samples(bounds, n=3, q=2)
posterior = model.posterior(tried)
report(torch.cat([posterior.mean, posterior.variance]), "posterior")

sampler = SobolQMCNormalSampler(torch.Size([16]))
functions = {
    "analytic": (acquisition.LogExpectedImprovement(model, y.max()), 1),
    "noisy": (acquisition.qLogNoisyExpectedImprovement(model, x, sampler), 2),
}
for series, (function, q) in functions.items():
    candidates, value = optimize_acqf(function, bounds, q, 2, 16, options={"maxiter": 4})
    report(candidates, f"{series}, candidates")
    report(value, f"{series}, value")

both = models.SingleTaskGP(x, torch.cat([y, x[:, :1].sin()], 1), input_transform=Normalize(2))
sampler = SobolQMCNormalSampler(torch.Size([4]))
# Its logarithmic form would spend a minute building a C++ extension for PyTorch.
report(qNoisyExpectedHypervolumeImprovement(both, [-5, -2], x, sampler)(tried), "hypervolume")
