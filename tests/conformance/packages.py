"""Train briefly with third-party PyTorch packages, on PyTorch and on autobit, and compare losses.

    pip install --no-deps --target build/packages torchdiffeq complexPyTorch julius lion-pytorch \
        torch-optimizer pytorch-ranger einops rotary-embedding-torch pytorch-msssim
    PYTHONPATH=build/packages python tests/conformance/packages.py [CASE ...]

Each side runs this file in a process of its own, with weights and data that NumPy makes.
"""

import json
import subprocess
import sys
import traceback

import numpy as np
import torch
from torch import nn

STEPS = 8
TOLERANCE = 1e-4


def data(*shape, seed=0):
    return torch.from_numpy(np.random.default_rng(seed).standard_normal(shape, np.float32))


def train(model, loss, optimizer=lambda parameters: torch.optim.Adam(parameters, 0.01)):
    trained = [p for p in model.parameters() if p.requires_grad]
    with torch.no_grad():
        for seed, p in enumerate(trained, 100):
            p.copy_(data(*p.shape, seed=seed) * 0.1 + (1 if p.ndim == 1 else 0))
    optimizer, losses = optimizer(trained), []
    for _ in range(STEPS):
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        losses.append(value.item())
    return losses


def regression(optimizer, dtype=torch.float32):
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 2)).to(dtype)
    x, y = data(16, 4).to(dtype), data(16, 2, seed=1).to(dtype)
    return train(model, lambda: nn.functional.mse_loss(model(x), y), optimizer)


def case_torchdiffeq():
    from torchdiffeq import odeint, odeint_adjoint

    class Field(nn.Sequential):
        def forward(self, t, y):
            return super().forward(y)

    field = Field(nn.Linear(2, 8), nn.Tanh(), nn.Linear(8, 2))
    start, times = data(4, 2), torch.linspace(0, 1, 4)

    def losses(solve, method):
        options = {"method": method, "rtol": 1e-5, "atol": 1e-6}
        return train(field, lambda: solve(field, start, times, **options).square().mean())

    return losses(odeint, "rk4") + losses(odeint, "dopri5") + losses(odeint_adjoint, "dopri5")


def case_complexpytorch():
    from complexPyTorch import complexFunctions as functions, complexLayers as layers

    model = nn.ModuleList(
        [layers.ComplexConv2d(1, 3, 3), layers.ComplexBatchNorm2d(3), layers.ComplexLinear(27, 4)]
    )
    x = torch.complex(data(6, 1, 8, 8), data(6, 1, 8, 8, seed=1))

    def loss():
        pooled = functions.complex_max_pool2d(model[1](model[0](x)), 2, 2)
        scores = model[2](functions.complex_relu(pooled).view(6, -1)).abs()
        return nn.functional.cross_entropy(scores, torch.arange(6) % 4)

    # The bias before the batch norm has only rounding for a gradient, which Adam would magnify.
    return train(model, loss, lambda parameters: torch.optim.SGD(parameters, 0.05, momentum=0.9))


def case_julius():
    import julius

    model, x = nn.Conv1d(1, 2, 5), data(2, 1, 400)
    bands, kernel = julius.SplitBands(8000, n_bands=3), data(1, 2, 33, seed=1)

    def loss():
        y = julius.lowpass_filter(julius.resample_frac(model(x), 4, 3), 0.2)
        return bands(y)[1].square().mean() + julius.fft_conv1d(y, kernel).abs().mean()

    return train(model, loss)


def case_lion_pytorch():
    from lion_pytorch import Lion

    return regression(lambda parameters: Lion(parameters, 0.01, weight_decay=0.1))


def case_torch_optimizer():
    import torch_optimizer

    names = """A2GradExp AccSGD AdaBelief AdaBound AdaMod Adafactor AdamP AggMo Apollo DiffGrad Lamb
        MADGRAD NovoGrad PID QHAdam QHM Ranger SGDP SGDW SWATS Yogi"""
    losses = [loss for name in names.split() for loss in regression(getattr(torch_optimizer, name))]
    # It inverts nearly singular matrices: in float32, PyTorch is 3e-3 from its own float64 losses.
    return losses + regression(torch_optimizer.Shampoo, torch.float64)


def case_einops():
    import einops
    from einops.layers.torch import EinMix, Rearrange, Reduce

    model = nn.Sequential(
        Rearrange("b c (h p) (w q) -> b (h w) (p q c)", p=2, q=2),
        EinMix("b n i -> b n o", weight_shape="i o", bias_shape="o", i=12, o=5),
        nn.GELU(),
        Reduce("b n o -> b o", "max"),
    )
    x, y = data(3, 3, 4, 4), einops.repeat(data(5, seed=1), "o -> b o", b=3)
    return train(model, lambda: einops.einsum(model(x) - y, model(x) - y, "b o, b o ->"))


def case_rotary_embedding_torch():
    from rotary_embedding_torch import RotaryEmbedding

    model, x = nn.Linear(8, 24), data(2, 2, 6, 8)
    rotary = RotaryEmbedding(8, use_xpos=True)

    def loss():
        q, k, v = model(x).chunk(3, -1)
        q, k = rotary.rotate_queries_and_keys(q, k)
        attended = nn.functional.scaled_dot_product_attention(q, k, v, is_causal=True)
        return (attended - x).square().mean()

    return train(model, loss)


def case_pytorch_msssim():
    from pytorch_msssim import MS_SSIM, ssim

    model, x = nn.Conv2d(1, 1, 3, padding=1), data(1, 1, 72, 72).sigmoid()
    multiscale = MS_SSIM(data_range=1, win_size=5, channel=1)

    def loss():
        y = x + 0.5 * model(x).tanh()
        return 2 - ssim(y, x, data_range=1) - multiscale(y, x)

    return train(model, loss)


def losses_of(names):
    results = {}
    for name in names:
        try:
            results[name] = globals()[f"case_{name}"]()
        except Exception:
            results[name] = traceback.format_exc(-4)
    return results


def compare(names):
    commands = [sys.executable], [sys.executable, "-m", "autobit", "run"]
    outputs = (subprocess.check_output([*c, __file__, "--losses", *names]) for c in commands)
    theirs, ours = (json.loads(output.splitlines()[-1]) for output in outputs)
    agreed = 0
    for name in names:
        if errors := [side[name] for side in (theirs, ours) if isinstance(side[name], str)]:
            print(f"{name}: FAILS on {'PyTorch' if errors[0] is theirs[name] else 'autobit'}")
            print(errors[0])
            continue
        gap = np.abs(np.divide(ours[name], theirs[name]) - 1).max()
        agreed += gap < TOLERANCE
        verdict = "agrees" if gap < TOLERANCE else "DISAGREES"
        print(f"{name}: {verdict}, {len(ours[name])} losses, greatest relative gap {gap:.1e}")
    return agreed == len(names)


if __name__ == "__main__":
    if sys.argv[1:2] == ["--losses"]:
        print(json.dumps(losses_of(sys.argv[2:])))
    else:
        every = [name.removeprefix("case_") for name in list(globals()) if name.startswith("case_")]
        sys.exit(not compare(sys.argv[1:] or every))
