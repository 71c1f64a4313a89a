"""Causal attention with rotary positions."""

import torch
from harness import train
from rotary_embedding_torch import RotaryEmbedding
from torch import nn

model, x = nn.Linear(8, 24), torch.randn(2, 2, 6, 8)
rotary = RotaryEmbedding(8, use_xpos=True)


def loss():
    q, k, v = model(x).chunk(3, -1)
    q, k = rotary.rotate_queries_and_keys(q, k)
    attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
    return (attended - x).square().mean()


train(torch.optim.Adam(model.parameters(), 0.01), loss)
