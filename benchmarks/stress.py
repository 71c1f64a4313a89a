"""The jobs off their usual ground: larger, and beside a process that takes a core."""

import contextlib
import functools
import inspect
import subprocess
import sys
import tracemalloc

import numpy as np
from arithmetic import count
from engines import FEW_ROUNDS, Engine, print_table, race
from training import BUILDERS, JOBS, MORE_JOBS, afresh, compiled, plain


def peak_bytes(T, job, **scales):
    """The most that is allocated at once, from building the model to its first replays."""
    tracemalloc.start()
    step = compiled(T, job, **scales)
    for _ in range(4):
        step()
    _, most = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return most


def _tenfold(title, scale):
    rows, larger = [], functools.partial(functools.partial, **{scale: 10})
    with (
        Engine("autobit") as ours,
        Engine("torch", threads=1) as torch_alone,
        Engine("torch") as torch_threaded,
    ):
        for job in JOBS + MORE_JOBS:
            if scale not in inspect.signature(BUILDERS[job]).parameters:
                continue
            entries = {
                "usual": (ours, compiled, job),
                "larger": (ours, larger(compiled), job),
                "torch alone": (torch_alone, larger(plain), job),
                "torch": (torch_threaded, larger(plain), job),
            }
            times, losses = race(entries, FEW_ROUNDS)
            np.testing.assert_allclose(losses["larger"], losses["torch"], 1e-3, err_msg=job)
            torch, mine = min(times["torch alone"], times["torch"]), times["larger"]
            work = ours.run(larger(count), job)[0] / ours.run(count, job)[0]
            memory = ours.run(larger(peak_bytes), job)
            growth = work, mine / times["usual"], memory / ours.run(peak_bytes, job)
            shown = f"{torch * 1e3:.2f}", f"{mine * 1e3:.2f}", f"{torch / mine:.2f}"
            rows.append([job, *shown, f"{memory / 2**20:.1f}", *(f"{x:.1f}" for x in growth)])
    header = ["Job", "PyTorch ms", "Compiled ms", "PyTorch / compiled", "Peak MB"]
    print_table(title, [*header, "Work grows", "Time grows", "Memory grows"], rows)


def larger_batch():
    _tenfold("Ten times the batch", "more")


def larger_width():
    _tenfold("Ten times the width", "wider")


@contextlib.contextmanager
def _one_core_taken():
    spin = "print(flush=True)\nwhile True: pass"
    with subprocess.Popen([sys.executable, "-c", spin], stdout=subprocess.PIPE) as process:
        try:
            process.stdout.readline()
            yield
        finally:
            process.kill()


def busy_core():
    rows = []
    with Engine("autobit") as threaded, Engine("autobit", threads=1) as alone:
        for job in JOBS + MORE_JOBS:
            rows.append([job])
            for build in afresh, compiled:
                usual = {"usual": (threaded, build, job)}
                both = usual | {"alone": (alone, build, job)}
                quiet, single = race(both, FEW_ROUNDS, deferred=both)[0].values()
                with _one_core_taken():
                    (busy,) = race(usual, FEW_ROUNDS, deferred=usual)[0].values()
                rows[-1] += f"{quiet * 1e3:.3f}", f"{busy / quiet:.2f}", f"{single / quiet:.2f}"
    ratios = ["Beside a busy core", "On one thread"]
    print_table("A busy core", ["Job", "Default ms", *ratios, "Compiled ms", *ratios], rows)
