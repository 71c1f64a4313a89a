"""The GPU, beside PyTorch on the same one. It needs a PyTorch that was built for CUDA."""

import functools
import itertools
import types
from statistics import geometric_mean

import numpy as np
from engines import EAGER, Engine, chosen, print_table, race
from kernels import BITS, UNARY
from loops import STEADY
from workloads import WORKLOADS

SIDE, CALLS = 1 << 13, 20  # 2**26 elements; and the calls between two waits for the GPU
FACTORIES = {
    "arange",
    "as_tensor",
    "eye",
    "full",
    "linspace",
    "ones",
    "rand",
    "randint",
    "randn",
    "tensor",
    "zeros",
}
WITH_CUDA = {"AUTOBIT_CUDA": "1"}


def with_gpu_factories(engine):
    """An engine whose new tensors are on the GPU. A default device would slow PyTorch's calls."""
    twin = types.ModuleType(engine.__name__)
    vars(twin).update(vars(engine), __getattr__=functools.partial(getattr, engine))
    for name in FACTORIES:
        setattr(twin, name, functools.partial(getattr(engine, name), device="cuda"))
    twin.from_numpy = lambda array: engine.from_numpy(array).cuda()
    return twin


def built(T, job):
    with T.device("cuda"):
        return WORKLOADS[job](with_gpu_factories(T), np.random.default_rng(0))


def started(T, name):
    losses = STEADY[name][0](with_gpu_factories(T), np.random.default_rng(0))
    with T.device("cuda"):
        return itertools.chain([next(losses)], losses)


def _waiting(T, call):
    def calls():
        for _ in range(CALLS):
            result = call()
        T.cuda.synchronize()
        return result

    return calls


def _unary(T, name):
    x = T.rand(SIDE, SIDE, device="cuda") * 200 - 100
    return _waiting(T, getattr(x.int() if name == "bitwise_not" else x, name))


def _expression(T, text):
    names = {name: T.rand(SIDE, SIDE, device="cuda") for name in "xy"}
    names |= {"z": T.complex(*names.values()), "w": T.complex(names["y"], names["x"])}
    return _waiting(
        T, eval(f"lambda: {text}", names | {"v": names["z"][0], "neg_view": T._neg_view})
    )


def _step(T, job, mode=None):
    step, batch = built(T, job)
    step = T.compile(step, mode=mode) if mode else step
    return _waiting(T, lambda: step(*batch))


def _loop(T, name):
    losses = started(T, name)
    for _ in range(300):
        next(losses)
    return _waiting(T, lambda: next(losses))


def _race(entries):
    times, results = race(entries)
    return [x / CALLS for x in times.values()], results


def single_ops():
    with Engine("autobit", **WITH_CUDA, **EAGER) as ours, Engine("torch") as theirs:
        rows = []
        for name in UNARY[1:]:
            entries = {"copy": (theirs, _unary, "clone"), "ours": (ours, _unary, name)}
            (copy, mine, peer), _ = _race(entries | {"theirs": (theirs, _unary, name)})
            rates = (f"{8 * SIDE**2 / x / 1e9:.0f}" for x in (mine, peer))
            rows.append([f"`{name}`", *rates, f"{copy / mine:.0%}"])
        print_table("Unary ops on the GPU", ["Op", "GB/s", "PyTorch GB/s", "Of a copy's"], rows)
        rows = []
        for text, plain in BITS.items():
            (flagged, bare), _ = _race({x: (ours, _expression, x) for x in (text, plain)})
            rows.append([f"`{text}`", f"{flagged * 1e3:.3f}", f"{flagged / bare:.2f}"])
        print_table("Bits on the GPU", ["Expression", "ms", "Cost of the bit"], rows)


def _print_speed_ups(title, header, times):
    """Each row of `times` has ours, and then the peers'."""
    rows = [
        [name, *(f"{x * 1e3:.3f}" for x in row), *(f"{x / row[0]:.2f}" for x in row[1:])]
        for name, row in times.items()
    ]
    ours, *peers = np.array([*times.values()]).T
    means = (f"{geometric_mean(x / ours):.2f}" for x in peers)
    print_table(title, header, [*rows, ["geometric mean", *[""] * (1 + len(peers)), *means]])


def steps():
    times = {}
    for job in chosen(WORKLOADS):
        with (
            Engine("autobit", **WITH_CUDA) as ours,
            Engine("torch") as eager,
            Engine("torch") as graphed,
        ):
            modes = {
                "ours": (ours, "default"),
                "eager": (eager, None),
                "graphed": (graphed, "reduce-overhead"),
            }
            times[job], losses = _race({k: (x, _step, job, mode) for k, (x, mode) in modes.items()})
        np.testing.assert_allclose(losses["ours"][0], losses["eager"][0], 1e-2)
    header = [
        "Job",
        "Compiled ms",
        "PyTorch ms",
        "`torch.compile` ms",
        "Speed-up",
        "On `torch.compile`",
    ]
    _print_speed_ups("Training steps on the GPU", header, times)


def loops():
    times = {}
    for name in chosen(STEADY):
        with Engine("autobit", **WITH_CUDA) as ours, Engine("torch") as theirs:
            times[name], _ = _race({"ours": (ours, _loop, name), "theirs": (theirs, _loop, name)})
    _print_speed_ups("Loops on the GPU", ["Loop", "autobit ms", "PyTorch ms", "Speed-up"], times)


if __name__ == "__main__":
    single_ops()
    steps()
    loops()
