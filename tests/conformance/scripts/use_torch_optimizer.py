"""One regression by each of 22 optimizers."""

import torch
import torch_optimizer
from harness import train
from torch import nn

NAMES = """A2GradExp AccSGD AdaBelief AdaBound AdaMod Adafactor AdamP AggMo Apollo DiffGrad Lamb
    MADGRAD NovoGrad PID QHAdam QHM SGDP SGDW SWATS Yogi"""


def fit(name, series, dtype=torch.float32):
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)).to(dtype)
    x, y = torch.randn(16, 4, dtype=dtype), torch.randn(16, 2, dtype=dtype)
    optimizer = getattr(torch_optimizer, name)(model.parameters())
    train(optimizer, lambda: nn.functional.mse_loss(model(x), y), series)


fit("Ranger", "loss")
for name in NAMES.split():
    fit(name, name)
# It inverts nearly singular matrices: in float32, PyTorch is 3e-3 from its own float64 losses.
fit("Shampoo", "Shampoo", torch.float64)
