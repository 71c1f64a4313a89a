"""Fourier neural operators, with dense and with factorised complex weights."""

import torch
from harness import train
from neuralop import H1Loss, LpLoss
from neuralop.models import FNO, TFNO
from neuralop.training import AdamW

x = torch.randn(8, 1, 16, 16)
y = torch.fft.irfft2(torch.fft.rfft2(x) / (1 + torch.arange(9)))
sizes = {"n_modes": (8, 8), "in_channels": 1, "out_channels": 1, "hidden_channels": 16}

model = FNO(**sizes, n_layers=3)
train(torch.optim.Adam(model.parameters(), 1e-3), lambda: LpLoss(d=2)(model(x), y))
tucker = TFNO(**sizes, n_layers=2, rank=0.3, implementation="factorized", norm="group_norm")
train(AdamW(tucker.parameters(), 1e-3), lambda: H1Loss(d=2)(tucker(x), y), "tucker")
waves = FNO(**sizes, n_layers=2, complex_data=True, domain_padding=0.25)
z = torch.complex(x, y)
train(torch.optim.SGD(waves.parameters(), 0.01), lambda: (waves(z) - z).abs().mean(), "complex")
