"""The GPU, beside PyTorch on the same one. It needs a PyTorch that was built for CUDA."""

import functools
import itertools
import types
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from statistics import geometric_mean

import numpy as np
from engines import EAGER, Engine, chosen, prepare, print_table, race, typical_times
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


def _race_at_once(entries):
    """For entries with an engine each, which are prepared side by side: `torch.compile` is slow.

    One that raises is left out.
    """
    with ThreadPoolExecutor(len(entries)) as threads:
        started = {name: threads.submit(prepare, name, *entry) for name, entry in entries.items()}
    for name, future in started.items():
        if error := future.exception():
            print(f"{name} fails: {str(error)[:200]}")
    results = {name: x.result() for name, x in started.items() if not x.exception()}
    times = typical_times({name: entries[name] for name in results})
    return {name: x / CALLS for name, x in times.items()}, results


def _print_speed_ups(title, header, jobs, peers, times):
    def shown(job, way, form):
        return form(times[job, way]) if (job, way) in times else "fails"

    rows = [
        [job]
        + [shown(job, way, lambda x: f"{x * 1e3:.3f}") for way in ("ours", *peers)]
        + [shown(job, way, lambda x, job=job: f"{x / times[job, 'ours']:.2f}") for way in peers]
        for job in jobs
    ]
    means = [
        geometric_mean(times[job, way] / times[job, "ours"] for job in jobs if (job, way) in times)
        for way in peers
    ]
    last = ["geometric mean", *[""] * (1 + len(peers)), *(f"{x:.2f}" for x in means)]
    print_table(title, header, [*rows, last])


def _engine(stack, way):
    return stack.enter_context(Engine("autobit", **WITH_CUDA) if way == "ours" else Engine("torch"))


def steps():
    jobs, modes = (
        chosen(WORKLOADS),
        {"ours": "default", "eager": None, "graphed": "reduce-overhead"},
    )
    with ExitStack() as stack:
        times, losses = _race_at_once(
            {(x, way): (_engine(stack, way), _step, x, modes[way]) for x in jobs for way in modes}
        )
    for job in jobs:
        np.testing.assert_allclose(losses[job, "ours"][0], losses[job, "eager"][0], 1e-2)
    header = ["Job", "Compiled ms", "PyTorch ms", "`torch.compile` ms"]
    header += "Speed-up", "On `torch.compile`"
    _print_speed_ups("Training steps on the GPU", header, jobs, ["eager", "graphed"], times)


def loops():
    names, ways = chosen(STEADY), ("ours", "eager")
    with ExitStack() as stack:
        times, _ = _race_at_once(
            {(x, way): (_engine(stack, way), _loop, x) for x in names for way in ways}
        )
    header = ["Loop", "autobit ms", "PyTorch ms", "Speed-up"]
    _print_speed_ups("Loops on the GPU", header, names, ["eager"], times)


if __name__ == "__main__":
    single_ops()
    steps()
    loops()
