"""Recurrent layers before any step is fused, and what fading gradients cost them."""

import tempfile
import time
from statistics import geometric_mean

import numpy as np
from engines import EAGER, Engine, print_table, race
from workloads import initialised, normal

# Steps, batch, inputs and units.
SIZES = {"small": (30, 16, 10, 32), "large": (100, 32, 64, 128)}


def layer_call(T, kind, size, is_packed):
    """Forward and backward."""
    rng, (steps, batch, inputs, units) = np.random.default_rng(0), SIZES[size]
    layer = initialised(T, rng, getattr(T.nn, kind)(inputs, units))
    x, lengths = normal(T, rng, steps, batch, inputs), rng.integers(steps // 4, steps + 1, batch)

    def call():
        given = T.nn.utils.rnn.pack_padded_sequence(x, lengths, False, False) if is_packed else x
        out = layer(given)[0]
        loss = (out.data if is_packed else out).square().mean()
        layer.zero_grad()
        loss.backward()
        return loss.detach()

    return call


def _first_call(T, *layer):
    call = layer_call(T, *layer)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def first_calls():
    rows, ratios = [], []
    with Engine("torch", 1) as alone, Engine("torch") as threaded:
        for layer in [(k, s, p) for k in ("LSTM", "GRU") for s in SIZES for p in (False, True)]:
            with (
                tempfile.TemporaryDirectory() as cache,
                Engine("autobit", AUTOBIT_CACHE_DIR=cache, **EAGER) as eager,
            ):
                first = eager.run(_first_call, *layer)
                engines = {"eager": eager, "alone": alone, "threaded": threaded}
                times, losses = race({k: (x, layer_call, *layer) for k, x in engines.items()})
            np.testing.assert_allclose(losses["eager"], losses["alone"], 1e-4)
            ours, theirs = times.pop("eager"), min(times.values())
            ratios.append(theirs / ours)
            name = f"{layer[0]}, {layer[1]}" + ", packed" * layer[2]
            rows.append(
                [name, *(f"{x:.2f}" for x in (first, theirs * 1e3, ours * 1e3, ratios[-1]))]
            )
    rows.append(["geometric mean", "", "", "", f"{geometric_mean(ratios):.2f}"])
    header = ["Layer", "First call s", "PyTorch ms", "Eager ms", "Speed-up"]
    print_table("Recurrent layers, eager", header, rows)


def fading_step(T, steps, flushes):
    """The loss is on the last step alone. Also counts the subnormal gradients of the input."""
    T.set_flush_denormal(flushes)
    rng = np.random.default_rng(0)
    layer, x = initialised(T, rng, T.nn.LSTM(8, 64)), normal(T, rng, steps, 16, 8).requires_grad_()

    def step():
        layer.zero_grad()
        x.grad = None
        layer(x)[0][-1].square().mean().backward()
        return x.grad

    return T.compile(step) if T.__name__ == "autobit" else step


def _subnormal_share(T, steps):
    grad = np.abs(fading_step(T, steps, False)().numpy())
    return ((grad > 0) & (grad < np.finfo(grad.dtype).tiny)).mean()


def subnormals():
    rows = []
    with (
        Engine("autobit") as keeping,
        Engine("autobit") as flushing,
        Engine("torch", 1) as torch_keeping,
        Engine("torch", 1) as torch_flushing,
    ):
        engines = keeping, flushing, torch_keeping, torch_flushing
        for steps in 20, 200, 500:
            times, _ = race({n: (x, fading_step, steps, n % 2 == 1) for n, x in enumerate(engines)})
            share = keeping.run(_subnormal_share, steps)
            rows.append([steps, f"{share:.0%}", *(f"{x * 1e3:.2f}" for x in times.values())])
    header = ["Steps", "Subnormal", "Compiled ms", "Flushed", "PyTorch ms", "Flushed"]
    print_table("Fading gradients", header, rows)
