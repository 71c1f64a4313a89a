"""Training through resampling, filters and an FFT convolution."""

import julius
import torch
from harness import train

model, x = torch.nn.Conv1d(1, 2, 5), torch.randn(2, 1, 400)
bands, kernel = julius.SplitBands(8000, n_bands=3), torch.randn(1, 2, 33)


def loss():
    y = julius.lowpass_filter(julius.resample_frac(model(x), 4, 3), 0.2)
    return bands(y)[1].square().mean() + julius.fft_conv1d(y, kernel).abs().mean()


train(torch.optim.Adam(model.parameters(), 0.003), loss)
