"""Load distilgpt2's published weights into a GPT in plain `nn`, and compare logits with PyTorch's.

    hf download distilbert/distilgpt2 model.safetensors --local-dir build
    python tests/conformance/distilgpt2.py build/model.safetensors

This process runs on PyTorch. It runs the same file under `autobit run`, and reads its checkpoint.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from safetensors.torch import load_file
from torch import nn
from torch.nn import functional as F

WIDTH, HEADS, LAYERS, VOCABULARY, CONTEXT = 768, 12, 6, 50257, 1024
TOKENS = [464, 2068, 7586, 21831, 18045, 625, 262, 16931, 3290, 13]
TOLERANCE = 1e-3


def linear_pair(first, inner, projected):
    return nn.ModuleDict({first: nn.Linear(WIDTH, inner), "c_proj": nn.Linear(projected, WIDTH)})


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.ln_1, self.ln_2 = nn.LayerNorm(WIDTH), nn.LayerNorm(WIDTH)
        self.attn = linear_pair("c_attn", 3 * WIDTH, WIDTH)
        self.mlp = linear_pair("c_fc", 4 * WIDTH, 4 * WIDTH)

    def forward(self, x):
        parts = self.attn.c_attn(self.ln_1(x)).split(WIDTH, -1)
        q, k, v = (part.unflatten(-1, (HEADS, -1)).transpose(1, 2) for part in parts)
        attended = F.scaled_dot_product_attention(q, k, v, is_causal=True)
        x = x + self.attn.c_proj(attended.transpose(1, 2).flatten(2))
        return x + self.mlp.c_proj(F.gelu(self.mlp.c_fc(self.ln_2(x)), approximate="tanh"))


class GPT(nn.Module):
    def __init__(self):
        super().__init__()
        self.wte, self.wpe = nn.Embedding(VOCABULARY, WIDTH), nn.Embedding(CONTEXT, WIDTH)
        self.h = nn.Sequential(*(Block() for _ in range(LAYERS)))
        self.ln_f = nn.LayerNorm(WIDTH)

    def forward(self, tokens):
        x = self.wte(tokens) + self.wpe(torch.arange(tokens.shape[1]))
        return F.linear(self.ln_f(self.h(x)), self.wte.weight)


@torch.no_grad()
def logits(weights):
    # The published linear layers are transposed, and `attn.bias` is the causal mask.
    state = {
        name.removeprefix("transformer."): x.t() if ".c_" in name else x
        for name, x in load_file(weights).items()
        if not name.endswith(".attn.bias")
    }
    model = GPT()
    model.load_state_dict(state)
    return model(torch.tensor([TOKENS]))


def compare(weights):
    with tempfile.TemporaryDirectory() as folder:
        result = Path(folder) / "logits.pt"
        subprocess.check_call([sys.executable, "-m", "autobit", "run", __file__, weights, result])
        ours, theirs = torch.load(result), logits(weights)
    gap = (ours - theirs).abs().max().item()
    print(f"greatest gap {gap:.1e}, in logits of up to {theirs.abs().max().item():.0f}")
    return gap < TOLERANCE and torch.equal(ours.argmax(-1), theirs.argmax(-1))


if __name__ == "__main__":
    if len(sys.argv) == 3:
        torch.save(logits(sys.argv[1]), sys.argv[2])
    else:
        sys.exit(not compare(sys.argv[1]))
