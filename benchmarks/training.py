"""The eight training jobs: time for a step, eager and compiled, beside PyTorch and JAX."""

import os
from statistics import geometric_mean

import numpy as np
from engines import Engine, print_table, race
from workloads import WORKLOADS

# A comma-separated list, to time only some.
JOBS = os.environ.get("JOBS", ",".join(WORKLOADS)).split(",")


def eager(T, job):
    step, batch = WORKLOADS[job](T, np.random.default_rng(0))
    return lambda: step(*batch)


def compiled(T, job):
    step, batch = WORKLOADS[job](T, np.random.default_rng(0))
    step = T.compile(step, fullgraph=True)
    return lambda: step(*batch)


def jitted(workloads_jax, job):
    step = workloads_jax.WORKLOADS[job](np.random.default_rng(0))
    return lambda: np.asarray(step())


def steps():
    rows, ratios = [], []
    with (
        Engine("autobit") as ours,
        Engine("autobit") as ours_compiled,
        Engine("torch", threads=1) as torch_alone,
        Engine("torch") as torch_threaded,
        Engine("workloads_jax") as jax,
    ):
        for job in JOBS:
            times, losses = race(
                {
                    "eager": (ours, eager, job),
                    "compiled": (ours_compiled, compiled, job),
                    "torch alone": (torch_alone, eager, job),
                    "torch": (torch_threaded, eager, job),
                    "jax": (jax, jitted, job),
                }
            )
            for name, found in losses.items():
                np.testing.assert_allclose(found, losses["torch"], 1e-4, err_msg=f"{job}, {name}")
            torch = min(times["torch alone"], times["torch"])
            ratios.append((times["eager"] / torch, min(torch, times["jax"]) / times["compiled"]))
            shown = [
                f"{x * 1e3:.3f}" for x in (torch, times["jax"], times["eager"], times["compiled"])
            ]
            rows.append([job, *shown, *(f"{x:.2f}" for x in ratios[-1])])
    rows.append(["geometric mean", *[""] * 4, *(f"{geometric_mean(x):.2f}" for x in zip(*ratios))])
    header = ["Job", "PyTorch ms", "`jax.jit` ms", "Eager ms", "Compiled ms"]
    print_table("Training steps", [*header, "Eager / PyTorch", "Best peer / compiled"], rows)
