"""A neural ODE: fixed steps, adaptive steps, and the adjoint method."""

import torch
from harness import train
from torch import nn
from torchdiffeq import odeint, odeint_adjoint


class Field(nn.Sequential):
    def forward(self, t, y):
        return super().forward(y)


start, times = torch.randn(4, 2), torch.linspace(0, 1, 4)


def fit(solve, method, series):
    field = Field(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2))
    options = {"method": method, "rtol": 1e-5, "atol": 1e-6}
    optimizer = torch.optim.Adam(field.parameters(), 0.01)
    train(optimizer, lambda: solve(field, start, times, **options).square().mean(), series)


fit(odeint, "rk4", "loss")
fit(odeint, "dopri5", "adaptive")
fit(odeint_adjoint, "dopri5", "adjoint")
