"""A texture that is synthesised from its scattering, and a classifier on that of signals."""

import torch
from harness import report, train

# `kymatio.torch` also loads the 3D transform, which needs a function that SciPy has dropped.
from kymatio.scattering1d.frontend.torch_frontend import ScatteringTorch1D
from kymatio.scattering2d.frontend.torch_frontend import ScatteringTorch2D
from torch import nn

scattering = ScatteringTorch2D(J=2, shape=(12, 12), L=2)
target = scattering(torch.randn(1, 12, 12))
image = torch.rand(1, 12, 12, requires_grad=True)
train(torch.optim.Adam([image], 0.01), lambda: (scattering(image) - target).square().sum())

signals, labels = torch.randn(6, 128), torch.arange(6) % 2
front = ScatteringTorch1D(J=3, shape=128, Q=2)
report(front(signals), "coefficients")
model = nn.Sequential(front, nn.Flatten(), nn.LazyLinear(2))
model(signals)
optimizer = torch.optim.SGD(model.parameters(), 0.05)
train(optimizer, lambda: nn.functional.cross_entropy(model(signals), labels), "classifier", 4)
