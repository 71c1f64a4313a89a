"""Per-sample gradients of the MLP job and of a small CNN through `vmap`, beside PyTorch."""

import numpy as np
from engines import EAGER, Engine, print_table, race
from workloads import initialised, normal


def mlp(nn):
    layers = [nn.Linear(64, 128), nn.ReLU(), nn.Linear(128, 128), nn.ReLU(), nn.Linear(128, 10)]
    return layers, (64,)


def cnn(nn):
    layers = [nn.Conv2d(1, 16, 3, padding=1), nn.GroupNorm(4, 16), nn.ReLU(), nn.MaxPool2d(2)]
    layers += [nn.Conv2d(16, 32, 3, padding=1), nn.ReLU(), nn.MaxPool2d(2)]
    return [*layers, nn.Flatten(), nn.Linear(32 * 7 * 7, 10)], (1, 28, 28)


MODELS = {"MLP": mlp, "CNN": cnn}


def gradients(T, name, compiles):
    nn, rng = T.nn, np.random.default_rng(0)
    layers, shape = MODELS[name](nn)
    model = initialised(T, rng, nn.Sequential(*layers))
    params = {name: x.detach() for name, x in model.named_parameters()}
    batch = normal(T, rng, 64, *shape), T.from_numpy(rng.integers(0, 10, 64))

    def loss(params, x, label):
        logits = T.func.functional_call(model, params, (x[None],))
        return nn.functional.cross_entropy(logits, label[None])

    each = T.func.vmap(T.func.grad(loss), in_dims=(None, 0, 0))
    each = T.compile(each, fullgraph=True) if compiles else each
    return lambda: each(params, *batch)["0.weight"][5].abs().sum()


def rows_of(name):
    with (
        Engine("autobit", **EAGER) as eager,
        Engine("autobit") as ours,
        Engine("torch", threads=1) as alone,
        Engine("torch") as both,
    ):
        times, sums = race(
            {
                "Eager": (eager, gradients, name, False),
                "Compiled": (ours, gradients, name, True),
                "alone": (alone, gradients, name, False),
                "both": (both, gradients, name, False),
            }
        )
    torch = min(times["alone"], times["both"])
    rows = []
    for mode in "Eager", "Compiled":
        np.testing.assert_allclose(sums[mode], sums["both"], 1e-4)
        rows.append(
            [
                name,
                mode,
                f"{torch * 1e3:.3f}",
                f"{times[mode] * 1e3:.3f}",
                f"{times[mode] / torch:.2f}",
            ]
        )
    return rows


def per_sample():
    heads = ["Model", "Mode", "PyTorch ms", "autobit ms", "autobit / PyTorch"]
    print_table("Per-sample gradients", heads, [row for name in MODELS for row in rows_of(name)])
