"""What is paid once: importing, compiling, and the memory that a job peaks at."""

import functools
import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import numpy as np
from engines import EAGER, Engine, print_table
from training import JOBS, compiled, jitted, plain
from workloads import WORKLOADS, normal, training_step

ROUNDS = int(os.environ.get("ROUNDS", 3))
IMPORT = "import time; start = time.perf_counter(); import {}; print(time.perf_counter() - start)"
HUNDRED_STEPS = """
import training, {0}
step = training.{1}({0}, "{2}")
for _ in range(100):
    step()
"""


def imports():
    times = {"numpy": [], "autobit": [], "torch": []}
    for _ in range(9):
        for module, rounds in times.items():
            rounds.append(
                float(subprocess.check_output([sys.executable, "-c", IMPORT.format(module)]))
            )
    numpy = median(times["numpy"])
    rows = [[f"`{x}`", f"{median(t):.3f}", f"{median(t) / numpy:.2f}"] for x, t in times.items()]
    print_table("Import", ["Module", "Seconds", "Against NumPy"], rows)


def _until_native(step, batch):
    """Seconds from the first call to the end of the first replay."""
    start = time.perf_counter()
    while not step._latest or not step._latest.replays:
        step(*batch)
        assert not step._deferral.reason
    return time.perf_counter() - start


def first_native_step(T, job):
    step, batch = WORKLOADS[job](T, np.random.default_rng(0))
    return _until_native(T.compile(step, fullgraph=True), batch)


def first_jax_call(module, job):
    call = jitted(module, job)
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def long_recurrence(T, length, scans):
    """The `rnn` job, at any length: as a loop in Python, or by `func.scan`."""
    rng = np.random.default_rng(0)
    gate, cell = (normal(T, rng, 40, 32, scale=0.15).requires_grad_() for _ in range(2))

    def advance(state, x):
        both = T.cat([x, state], dim=1)
        keep = T.sigmoid(both @ gate)
        return keep * state + (1 - keep) * T.tanh(both @ cell)

    def loss_of(sequence):
        if scans:
            state, _ = T.func.scan(lambda *x: (advance(*x), ()), T.zeros(16, 32), sequence)
        else:
            state = functools.reduce(advance, sequence, T.zeros(16, 32))
        return (state**2).mean()

    step = training_step(loss_of, T.optim.Adam([gate, cell], lr=1e-4))
    return _until_native(T.compile(step), [normal(T, rng, length, 16, 8)])


def _cold_then_warm(function, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        for _ in range(2):
            with Engine("autobit", AUTOBIT_CACHE_DIR=cache) as engine:
                yield engine.run(function, *arguments)


def _one_round(job):
    with Engine("workloads_jax") as jax:
        return jax.run(first_jax_call, job), *_cold_then_warm(first_native_step, job)


def compiling():
    rows, ratios = [], []
    for job in JOBS:
        jax, cold, warm = map(median, zip(*(_one_round(job) for _ in range(ROUNDS))))
        ratios.append((cold / jax, warm / jax))
        rows.append([job, *(f"{x:.2f}" for x in (jax, cold, warm, *ratios[-1]))])
    rows.append(["geometric mean", "", "", "", *(f"{geometric_mean(x):.2f}" for x in zip(*ratios))])
    header = ["Job", "JAX s", "Cold s", "Warm s", "Cold / JAX", "Warm / JAX"]
    print_table("Until the first native step", header, rows)
    rows = [
        [
            n,
            *(
                f"{x:.2f}"
                for way in (False, True)
                for x in _cold_then_warm(long_recurrence, n, way)
            ),
        ]
        for n in (32, 320, 3200)
    ]
    header = ["Steps", "Python loop, cold s", "Warm s", "`func.scan`, cold s", "Warm s"]
    print_table("The same, for a longer recurrence", header, rows)


def _hundred_steps(module, build, job, cache):
    """Seconds from starting Python until it says that it has taken the steps."""
    caches = ["AUTOBIT_CACHE_DIR", "JAX_COMPILATION_CACHE_DIR"]
    environment = os.environ | dict.fromkeys(caches, cache)
    environment["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0"
    script = HUNDRED_STEPS.format(module, build, job) + "import time; print(time.time())"
    start, folder = time.time(), Path(__file__).parent
    end = subprocess.check_output([sys.executable, "-c", script], cwd=folder, env=environment)
    return float(end) - start


def hundredth_step():
    """Each engine's better of two runs, of which the second finds its cache warm."""
    ways = [
        ("torch", "plain"),
        ("workloads_jax", "jitted"),
        ("autobit", "plain"),
        ("autobit", "compiled"),
    ]
    rows = []
    for job in JOBS:
        with tempfile.TemporaryDirectory() as cache:
            runs = [[_hundred_steps(*way, job, cache) for way in ways] for _ in range(2)]
        times = np.min(runs, 0)
        rows.append([job, *(f"{x:.2f}" for x in (*times, min(times[:2]) / times[-1]))])
    header = ["Job", "PyTorch s", "`jax.jit` s", "Default s", "Compiled s", "Best peer / compiled"]
    print_table("From a fresh process to the hundredth step", header, rows)


def peak_megabytes(T, build, job):
    # The code generator's own memory is on both sides: this loads it, and has it compile.
    warm_up = T.compile(lambda x: (x @ x).tanh().sum())
    for _ in range(2):
        warm_up(T.ones(64, 64))
    step = build(T, job)
    for _ in range(20):
        step()
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def memory():
    rows = []
    for job in JOBS:
        peaks = []
        for build, environment in (plain, EAGER), (compiled, {}):
            # On a cold cache, so that both sides really compile.
            with (
                tempfile.TemporaryDirectory() as cache,
                Engine("autobit", AUTOBIT_CACHE_DIR=cache, **environment) as engine,
            ):
                peaks.append(engine.run(peak_megabytes, build, job))
        rows.append([job, *(f"{x:.1f}" for x in peaks), f"{peaks[1] / peaks[0]:.2f}"])
    print_table("Peak memory of the process", ["Job", "Eager MB", "Compiled MB", "Ratio"], rows)
