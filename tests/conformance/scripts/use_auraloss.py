"""A filter that is fitted under spectral losses, and each loss with its gradient."""

import auraloss
import torch
from harness import report, train

dry = torch.randn(2, 2, 512)
wet = torch.tanh(dry + 0.5 * dry.roll(1, -1))
model = torch.nn.Conv1d(2, 2, 5, padding=2)
sizes = {"fft_sizes": [32, 64], "hop_sizes": [8, 16], "win_lengths": [24, 64]}
spectral = auraloss.freq.MultiResolutionSTFTLoss(**sizes, w_log_mag=0.0, w_lin_mag=1.0)
train(torch.optim.Adam(model.parameters(), 2e-3), lambda: spectral(model(dry), wet))

losses = [
    auraloss.freq.STFTLoss(64, 16, 64, perceptual_weighting=True, sample_rate=16000),
    auraloss.freq.SumAndDifferenceSTFTLoss(**sizes, window="hamming_window"),
    auraloss.time.ESRLoss(),
    auraloss.time.DCLoss(),
    auraloss.time.LogCoshLoss(),
    auraloss.time.SISDRLoss(),
    auraloss.time.SDSDRLoss(),
]
for loss in losses:
    optimizer = torch.optim.SGD(model.parameters(), 1e-4)
    train(optimizer, lambda loss=loss: loss(model(dry), wet), type(loss).__name__, 2)
report(auraloss.perceptual.FIRFilter("fd")(dry[:, :1], wet[:, :1])[0], "emphasis")
