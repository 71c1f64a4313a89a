"""The training jobs: time for a step, eager and compiled, beside PyTorch and JAX."""

import functools
from statistics import geometric_mean

import numpy as np
from engines import EAGER, ROUNDS, Engine, chosen, print_table, race
from more_workloads import MORE_WORKLOADS
from workloads import WORKLOADS, initialised, training_step

BUILDERS = WORKLOADS | MORE_WORKLOADS
JOBS, MORE_JOBS = chosen(WORKLOADS), chosen(MORE_WORKLOADS)


def built(T, job, **scales):
    return BUILDERS[job](T, np.random.default_rng(0), **scales)


def plain(T, job, **scales):
    step, batch = built(T, job, **scales)
    return lambda: step(*batch)


def afresh(T, job):
    """With nothing learnt from the jobs before it."""
    T.manual_seed(0)
    return plain(T, job)


def compiled(T, job, **scales):
    step, batch = built(T, job, **scales)
    step = T.compile(step, fullgraph=True)
    return lambda: step(*batch)


def jitted(workloads_jax, job):
    step = workloads_jax.WORKLOADS[job](np.random.default_rng(0))
    return lambda: np.asarray(step())


def _steps(title, jobs, *, beside_jax):
    rows, ratios = [], []
    with (
        Engine("autobit", **EAGER) as ours_eager,
        Engine("autobit") as ours,
        Engine("autobit") as ours_compiled,
        Engine("torch", threads=1) as torch_alone,
        Engine("torch") as torch_threaded,
        Engine("workloads_jax") as jax,
    ):
        for job in jobs:
            entries = {
                "torch alone": (torch_alone, plain, job),
                "torch": (torch_threaded, plain, job),
            }
            entries |= {"jax": (jax, jitted, job)} if beside_jax else {}
            entries |= {"eager": (ours_eager, plain, job), "default": (ours, afresh, job)}
            entries |= {"compiled": (ours_compiled, compiled, job)}
            times, losses = race(entries, 3 * ROUNDS if beside_jax else ROUNDS, ["default"])
            for name, found in losses.items():
                np.testing.assert_allclose(found, losses["torch"], 1e-4, err_msg=f"{job}, {name}")
            torch = min(times.pop("torch alone"), times.pop("torch"))
            best = min(torch, times.get("jax", torch))
            ratios.append((torch / times["default"], best / times["compiled"]))
            shown = [f"{x * 1e3:.3f}" for x in (torch, *times.values())]
            rows.append([job, *shown, *(f"{x:.2f}" for x in ratios[-1])])
    columns = [
        "PyTorch ms",
        *["`jax.jit` ms"] * beside_jax,
        "Eager ms",
        "Default ms",
        "Compiled ms",
    ]
    means = [f"{geometric_mean(x):.2f}" for x in zip(*ratios)]
    rows.append(["geometric mean", *[""] * len(columns), *means])
    peer = "Best peer" if beside_jax else "PyTorch"
    print_table(title, ["Job", *columns, "PyTorch / default", f"{peer} / compiled"], rows)


def steps():
    _steps("Training steps", JOBS, beside_jax=True)


def more_steps():
    _steps("More training steps", MORE_JOBS, beside_jax=False)


def almost_nothing(T, is_step):
    """A compiled call whose arithmetic takes no time."""
    rng = np.random.default_rng(0)
    function, batch = lambda x, y: (x * y).sum(), (T.ones(2, 2), T.ones(2, 2))
    if is_step:
        model = initialised(T, rng, T.nn.Sequential(*(T.nn.Linear(2, 2) for _ in range(3))))
        optimizer = T.optim.Adam(model.parameters(), 1e-4)
        function = training_step(lambda x, y: (model(x) * y).sum(), optimizer)
    return functools.partial(T.compile(function, fullgraph=True), *batch)


def replay_cost():
    names = {"A function of two tensors": False, "A step of three layers, with Adam": True}
    with Engine("autobit") as engine:
        times, _ = race({name: (engine, almost_nothing, x) for name, x in names.items()})
    print_table("A replay", ["Call", "µs"], [[k, f"{x * 1e6:.1f}"] for k, x in times.items()])
