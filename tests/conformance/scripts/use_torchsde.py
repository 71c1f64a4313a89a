"""A neural SDE: several solvers, the adjoint method, and the divergence from a prior."""

import torch
import torchsde
from harness import report, train
from torch import nn


class Neural(nn.Module):
    noise_type = "diagonal"

    def __init__(self, sde_type):
        super().__init__()
        self.sde_type = sde_type
        self.drift = nn.Sequential(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2))
        self.scale = nn.Parameter(torch.ones(2))

    def f(self, t, y):
        return self.drift(y) + torch.sin(t)

    def g(self, t, y):
        return 0.1 + 0.3 * torch.sigmoid(self.scale * y)

    def h(self, t, y):
        return -y


start, times = torch.randn(8, 2), torch.linspace(0, 1, 3)


def fit(solve, sde_type, method, series, steps=None):
    sde = Neural(sde_type)
    optimizer = torch.optim.Adam(sde.parameters(), 0.01)
    options = {"method": method, "dt": 0.25}
    train(optimizer, lambda: solve(sde, start, times, **options).square().mean(), series, steps)


fit(torchsde.sdeint, "ito", "euler", "loss")
fit(torchsde.sdeint, "ito", "srk", "Runge-Kutta", 3)
fit(torchsde.sdeint_adjoint, "ito", "milstein", "adjoint", 3)
fit(torchsde.sdeint_adjoint, "stratonovich", "reversible_heun", "reversible", 3)
report(torchsde.sdeint(Neural("ito"), start, times, dt=0.25, logqp=True)[1], "divergence")
motion = torchsde.BrownianInterval(0.0, 1.0, (2, 3), entropy=1, levy_area_approximation="foster")
for part in motion(0.2, 0.7, return_U=True, return_A=True):
    report(part, "Brownian")
