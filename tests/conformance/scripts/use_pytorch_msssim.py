"""Structural similarity as a loss, at one scale and at five."""

import torch
from harness import train
from pytorch_msssim import MS_SSIM, ssim

model, x = torch.nn.Conv2d(1, 1, 3, padding=1), torch.randn(1, 1, 72, 72).sigmoid()
multiscale = MS_SSIM(data_range=1, win_size=5, channel=1)


def loss():
    y = x + 0.5 * model(x).tanh()
    return 2 - ssim(y, x, data_range=1) - multiscale(y, x)


train(torch.optim.Adam(model.parameters(), 0.01), loss)
