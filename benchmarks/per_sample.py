"""Per-sample gradients of the MLP job through `vmap`, beside PyTorch."""

import numpy as np
from engines import Engine, print_table, race
from workloads import initialised, normal


def gradients(T, compiles):
    nn, rng = T.nn, np.random.default_rng(0)
    layers = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    model = initialised(T, rng, nn.Sequential(*layers))
    params = {name: x.detach() for name, x in model.named_parameters()}
    batch = normal(T, rng, 64, 64), T.from_numpy(rng.integers(0, 10, 64))

    def loss(params, x, label):
        logits = T.func.functional_call(model, params, (x[None],))
        return nn.functional.cross_entropy(logits, label[None])

    each = T.func.vmap(T.func.grad(loss), in_dims=(None, 0, 0))
    each = T.compile(each, fullgraph=True) if compiles else each
    return lambda: each(params, *batch)["0.weight"][5].abs().sum()


def per_sample():
    with Engine("autobit") as ours, Engine("torch", threads=1) as alone, Engine("torch") as both:
        times, sums = race(
            {
                "Eager": (ours, gradients, False),
                "Compiled": (ours, gradients, True),
                "alone": (alone, gradients, False),
                "both": (both, gradients, False),
            }
        )
    torch = min(times["alone"], times["both"])
    rows = []
    for mode in "Eager", "Compiled":
        np.testing.assert_allclose(sums[mode], sums["both"], 1e-4)
        rows.append(
            [mode, f"{torch * 1e3:.3f}", f"{times[mode] * 1e3:.3f}", f"{times[mode] / torch:.2f}"]
        )
    print_table(
        "Per-sample gradients", ["Mode", "PyTorch ms", "autobit ms", "autobit / PyTorch"], rows
    )
