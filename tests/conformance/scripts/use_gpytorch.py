"""Exact, interpolated and variational Gaussian processes."""

import gpytorch as G
import torch
from harness import report, train

x = torch.linspace(0, 1, 80)
y = torch.sin(6 * x) + 0.2 * torch.randn(80)


class Exact(G.models.ExactGP):
    def __init__(self, kernel):
        super().__init__(x, y, G.likelihoods.GaussianLikelihood())
        self.mean, self.kernel = G.means.ConstantMean(), G.kernels.ScaleKernel(kernel)

    def forward(self, x):
        return G.distributions.MultivariateNormal(self.mean(x), self.kernel(x))


class Variational(G.models.ApproximateGP):
    forward = Exact.forward

    def __init__(self):
        points = G.variational.CholeskyVariationalDistribution(6)
        super().__init__(G.variational.VariationalStrategy(self, x[::14, None], points))
        self.mean, self.kernel = G.means.ZeroMean(), G.kernels.MaternKernel()
        self.likelihood = G.likelihoods.StudentTLikelihood()


def fit(model, objective, series):
    train(torch.optim.Adam(model.parameters(), 0.02), lambda: -objective(model(x), y), series)
    with torch.no_grad():
        posterior = model.eval()(torch.linspace(0, 1, 7))
        report(torch.cat([posterior.mean, posterior.variance]), f"{series}, predicted")


kernels = {
    "loss": G.kernels.RBFKernel(lengthscale_prior=G.priors.GammaPrior(2.0, 4.0)),
    "grid": G.kernels.GridInterpolationKernel(G.kernels.RBFKernel(), 24, 1),
}
for series, kernel in kernels.items():
    model = Exact(kernel)
    fit(model, G.mlls.ExactMarginalLogLikelihood(model.likelihood, model), series)
model = Variational()
fit(model, G.mlls.VariationalELBO(model.likelihood, model, 80), "variational")
