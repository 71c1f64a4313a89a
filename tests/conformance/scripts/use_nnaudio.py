"""A classifier of tones on a trainable mel front end, and the other spectrograms."""

import torch
from harness import report, train
from nnAudio import features
from torch import nn

labels = torch.arange(8) % 4
time = torch.arange(1024) / 8000
sound = torch.sin(2 * torch.pi * 400 * (1 + labels[:, None]) * time) + 0.3 * torch.randn(8, 1024)
sizes = {"sr": 8000, "n_fft": 64, "hop_length": 32, "verbose": False}

mel = features.MelSpectrogram(**sizes, n_mels=8, trainable_mel=True, trainable_STFT=True)
model = nn.Sequential(
    mel, nn.BatchNorm1d(8), nn.AdaptiveAvgPool1d(1), nn.Flatten(), nn.Linear(8, 4)
)
optimizer = torch.optim.Adam(model.parameters(), 1e-4)
train(optimizer, lambda: nn.functional.cross_entropy(model(sound), labels))

clip = sound[:1]
stft = features.STFT(**sizes, iSTFT=True)
report(stft(clip), "stft")
report(stft.inverse(stft(clip), length=1024), "inverse")
report(features.MFCC(**sizes, n_mfcc=4, n_mels=8)(clip), "mfcc")
report(features.Gammatonegram(**sizes, n_bins=8)(clip), "gammatone")
for kind in (features.CQT1992v2, features.CQT2010v2, features.VQT):
    transform = kind(sr=8000, hop_length=128, fmin=440, n_bins=24, verbose=False)
    report(transform(clip), kind.__name__)
