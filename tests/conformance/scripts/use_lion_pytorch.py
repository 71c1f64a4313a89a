"""A regression by the Lion optimizer."""

import torch
from harness import train
from lion_pytorch import Lion
from torch import nn

model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2))
x, y = torch.randn(16, 4), torch.randn(16, 2)
train(Lion(model.parameters(), 0.01, weight_decay=0.1), lambda: nn.functional.mse_loss(model(x), y))
