"""A step of each third-party library beside PyTorch, from the scripts of the conformance run."""

import contextlib
import os
import runpy
import signal
import subprocess
import tempfile
from pathlib import Path
from statistics import geometric_mean

from engines import ROUNDS, chosen, middle_mean, print_table

CONFORMANCE = runpy.run_path(str(Path(__file__).parents[1] / "tests/conformance/libraries.py"))
LIBRARIES = """
    lightning transformers timm torchvision torchmetrics torch_geometric gpytorch pyro pennylane
    neuraloperator skorch stable_baselines3 tensorboard
""".split()  # noqa: SIM905
# Whole epochs and rollouts, so that each turn has its share of what comes between steps.
STEPS_IN_A_TURN = {"lightning": 64, "skorch": 16, "stable_baselines3": 16}
SECONDS_IN_A_TURN, WARM_UP = 0.2, 512


class Script:
    """One that is stopped except in its turn, so that it neither compiles nor spins out of it."""

    def __init__(self, stack, name, engine, **environment):
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        variables = {"TURNS": "1", **environment}
        self._process = CONFORMANCE["start"](name, engine, folder, variables, **pipes)
        stack.enter_context(self._process)
        stack.callback(self._process.kill)

    def wait(self):
        line = next(x for x in self._process.stdout if x.startswith("seconds "))
        os.kill(self._process.pid, signal.SIGSTOP)
        return float(line.split()[1])

    def run(self, steps):
        """Its milliseconds for each step."""
        os.kill(self._process.pid, signal.SIGCONT)
        print(steps, file=self._process.stdin, flush=True)
        return self.wait() / steps * 1e3


def _row(name):
    with contextlib.ExitStack() as stack:
        *peers, ours = scripts = [
            Script(stack, name, "torch", THREADS="1"),
            Script(stack, name, "torch"),
            Script(stack, name, "autobit"),
        ]
        for script in scripts:
            script.wait()
        ours.run(WARM_UP)
        unit = STEPS_IN_A_TURN.get(name, 2)
        quickest = min(peer.run(4 * unit) for peer in peers)
        steps = unit * max(round(SECONDS_IN_A_TURN * 1e3 / quickest / unit), 1)
        turns = [[script.run(steps) for script in scripts] for _ in range(ROUNDS)]
    *theirs, own = map(middle_mean, zip(*turns))
    return name, min(theirs), own, min(theirs) / own


def libraries():
    rows = [_row(name) for name in chosen(LIBRARIES)]
    shown = [[name, *(f"{x:.2f}" for x in numbers)] for name, *numbers in rows]
    shown.append(["geometric mean", "", "", f"{geometric_mean(row[-1] for row in rows):.2f}"])
    print_table(
        "Libraries, a warm step", ["Library", "PyTorch ms", "autobit ms", "Speed-up"], shown
    )
