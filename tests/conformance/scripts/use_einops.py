"""Layers that rearrange, mix and reduce; `repeat` and `einsum`."""

import einops
import torch
from einops.layers.torch import EinMix, Rearrange, Reduce
from harness import train
from torch import nn

model = nn.Sequential(
    Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=2, q=2),
    EinMix("b n i -> b n o", weight_shape="i o", bias_shape="o", i=12, o=5),
    nn.GELU(),
    Reduce("b n o -> b o", "max"),
)
x, y = torch.randn(3, 3, 4, 4), einops.repeat(torch.randn(5), "o -> b o", b=3)


def loss():
    error = model(x) - y
    return einops.einsum(error, error, "b o, b o ->")


train(torch.optim.Adam(model.parameters(), 0.01), loss)
