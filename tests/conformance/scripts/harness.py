"""What the scripts share. Each is ordinary PyTorch code that passes its numbers to `report`.

The series "loss" is the one that the benchmark times, so a script makes it first. Under TURNS=1
that loop has no end: it runs as many steps as each line of the input asks for, and prints the time.
"""

import atexit
import json
import os
import sys
import time

import numpy as np
import torch

TAKES_TURNS = bool(os.environ.get("TURNS"))
# Enough for a loop to have been fused.
STEPS = 10**6 if TAKES_TURNS else int(os.environ.get("STEPS", 64))

_series = {}
_turn = {"left": 1, "start": time.perf_counter()}

torch.manual_seed(0)
np.random.seed(0)
if threads := os.environ.get("THREADS"):
    torch.set_num_threads(int(threads))


def _end_step():
    _turn["left"] -= 1
    if not _turn["left"]:
        print(f"\nseconds {time.perf_counter() - _turn['start']}", flush=True)
        _turn["left"] = int(sys.stdin.readline() or 0) or os._exit(0)
        _turn["start"] = time.perf_counter()


def report(values, series="loss"):
    """Note a number, or all those of a tensor, an array or a list."""
    if torch.is_tensor(values):
        values = values.item() if values.numel() == 1 else values.detach().resolve_conj().tolist()
    if type(values) is float:
        _series.setdefault(series, []).append(values)
    else:
        flat = np.ravel(values)
        parts = np.stack([flat.real, flat.imag], -1) if np.iscomplexobj(flat) else flat
        _series.setdefault(series, []).extend(parts.astype(float).ravel().tolist())
    if TAKES_TURNS and series == "loss":
        _end_step()


def train(optimizer, loss, series="loss", steps=None):
    for _ in range(steps or (STEPS if series == "loss" else 8)):
        optimizer.zero_grad()
        value = loss()
        value.backward()
        optimizer.step()
        report(value, series)


@atexit.register
def _write(path=os.path.abspath("results.json"), process=os.getpid()):  # noqa: B008
    if os.getpid() == process:
        with open(path, "w") as file:
            json.dump(_series, file)
