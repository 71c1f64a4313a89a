"""Loops with no decorator: their speed beside PyTorch, and what deferring costs them."""

import contextlib
import itertools
import tempfile
import time
from pathlib import Path
from statistics import geometric_mean, median

import larger_loops
import loops
import more_loops
import more_varying
import numpy as np
from engines import EAGER, FEW_ROUNDS, ROUNDS, Engine, chosen, middle_mean, print_table

VARYING = loops.VARYING | more_varying.VARYING | more_loops.VARYING
LOOPS = loops.STEADY | more_loops.STEADY | larger_loops.STEADY | VARYING
TURNS_IN_A_RUN, SCRIPT_STEPS = 20, 20
# Rounding differs between engines, and training amplifies it.
MOST_DRIFT = 0.05

_losses = iter(())


def _begin(T, name):
    global _losses
    _losses = LOOPS[name][0](T, np.random.default_rng(0))


def _advance(T, steps):
    start = time.perf_counter()
    losses = list(itertools.islice(_losses, steps))
    return time.perf_counter() - start, losses


def _import_lazily(T):
    """PyTorch imports its compiler at the first optimizer, and imports are left out."""
    T.optim.SGD([T.ones(1, requires_grad=True)]).step()


@contextlib.contextmanager
def _pytorch():
    with Engine("torch", threads=1) as alone, Engine("torch") as threaded:
        for engine in alone, threaded:
            engine.run(_import_lazily)
        yield alone, threaded


@contextlib.contextmanager
def _fresh(**environment):
    with (
        tempfile.TemporaryDirectory() as cache,
        Engine("autobit", AUTOBIT_CACHE_DIR=cache, **environment) as engine,
    ):
        yield engine


def _in_turns(name, turns, peers=()):
    """Run a loop from its start: by default, eagerly, and on the peers.

    `turns` holds the steps of each turn. Returns the seconds of each engine in each turn, and how
    far the default's losses drift from the last engine's.
    """
    with _fresh() as default, _fresh(**EAGER) as eager:
        engines = default, eager, *peers
        for engine in engines:
            engine.run(_begin, name)
        found = [[x.run_alone(engines, _advance, steps) for x in engines] for steps in turns]
    seconds = np.array([[took for took, _ in turn] for turn in found]).T
    losses = [[values for _, values in engine] for engine in zip(*found)]
    first = [np.concatenate(engine)[:6] for engine in losses]
    means = np.array([[np.mean(values) for values in engine] for engine in losses])
    drifts = np.abs(means - means[-1]).max(1) / np.abs(means[-1]).mean()
    np.testing.assert_allclose(first, [first[-1]] * len(first), 1e-4, err_msg=name)
    np.testing.assert_array_less(drifts, MOST_DRIFT, err_msg=name)
    return seconds, drifts[0]


def _whole_run(name):
    steps = LOOPS[name][1]
    return np.diff(np.arange(TURNS_IN_A_RUN + 1) * steps // TURNS_IN_A_RUN).tolist()


def _print_ratios(title, columns, ratio_columns, rows):
    """A row is a name, its cells, and its ratios, whose geometric means end the table."""
    if rows:
        means = [geometric_mean(column) for column in zip(*(ratios for *_, ratios in rows))]
        rows = [*rows, ("geometric mean", [""] * len(columns), means)]
        shown = [[name, *cells, *(f"{x:.2f}" for x in ratios)] for name, cells, ratios in rows]
        print_table(title, ["Loop", *columns, *ratio_columns], shown)


def _steady(title, table):
    """A whole run, and then the warm steps that follow it in the same process."""
    warm_rows, whole_rows = [], []
    with _pytorch() as peers:
        for name in chosen(table):
            run = _whole_run(name)
            # The machine's speed changes within seconds, so the warm turns are short and many.
            turn = max(run[-1] // 3, 2)
            seconds, drift = _in_turns(name, run + [turn] * 3 * ROUNDS, peers)
            default, eager, *torch = (middle_mean(x[len(run) :]) / turn * 1e3 for x in seconds)
            cells = [f"{x:.3f}" for x in (min(torch), eager, default)]
            warm_rows.append((name, cells, [min(torch) / eager, min(torch) / default]))
            default, eager, *torch = seconds[:, : len(run)].sum(1)
            cells = [sum(run), f"{drift:.0e}", *(f"{x:.2f}" for x in (min(torch), eager, default))]
            whole_rows.append((name, cells, [min(torch) / eager, min(torch) / default]))
    ratios = ["Speed-up, eager", "Speed-up"]
    columns = ["PyTorch ms", "Eager ms", "autobit ms"]
    _print_ratios(f"{title}, a warm step", columns, ratios, warm_rows)
    columns = ["Steps", "Drift", "PyTorch s", "Eager s", "autobit s"]
    _print_ratios(f"{title}, a whole run", columns, ratios, whole_rows)


def steady():
    _steady("Loops", loops.STEADY)


def more_steady():
    _steady("More loops", more_loops.STEADY)


def varying():
    _steady("Varying loops", loops.VARYING)


def more_varying_loops():
    _steady("More varying loops", more_varying.VARYING)


def search():
    rows = []
    with _pytorch() as peers:
        for name in chosen(more_loops.VARYING):
            default, eager, *torch = _in_turns(name, _whole_run(name), peers)[0].sum(1)
            cells = [LOOPS[name][1], *(f"{x:.2f}" for x in (min(torch), eager, default))]
            rows.append((name, cells, [default / eager]))
    columns = ["Steps", "PyTorch s", "Eager s", "autobit s"]
    _print_ratios("Code that never repeats", columns, ["autobit / eager"], rows)


def short_scripts():
    rows = []
    for name in chosen(loops.STEADY | loops.VARYING):
        runs = [_in_turns(name, [1] * SCRIPT_STEPS)[0].sum(1) for _ in range(FEW_ROUNDS)]
        default, eager = map(median, zip(*runs))
        rows.append((name, [f"{eager:.3f}", f"{default:.3f}"], [default / eager]))
    _print_ratios("Scripts of 20 steps", ["Eager s", "autobit s"], ["autobit / eager"], rows)


def _peak_megabytes(T, name, counts):
    """The process's peak after each of these numbers of steps."""
    # LLVM's own memory is on both sides: an eager product this large has it compile.
    for _ in range(200):
        (T.ones(200, 200) @ T.ones(200, 200)).tanh().sum().item()
    T.manual_seed(0)  # starts the stream afresh
    _begin(T, name)
    peaks = []
    for step, _ in zip(range(1, counts[-1] + 1), _losses):
        if step in counts:
            peaks.append(_resident_megabytes("VmHWM"))
    return peaks


def _peaks(name, *counts):
    """Eager mode's after the first count of steps, and the default's after each."""
    with _fresh(**EAGER) as eager, _fresh() as default:
        peaks = eager.run(_peak_megabytes, name, counts[:1])
        return peaks + default.run(_peak_megabytes, name, counts)


def memory():
    rows = []
    for name in chosen(loops.STEADY | loops.VARYING | more_loops.VARYING):
        steps = LOOPS[name][1] // 4
        eager, default, later = peaks = _peaks(name, steps, 10 * steps)
        cells = [steps, *(f"{x:.1f}" for x in peaks)]
        rows.append((name, cells, [default / eager, later / default]))
    columns = ["Steps", "Eager MB", "autobit MB", "At ten times the steps"]
    _print_ratios("Peak memory of loops", columns, ["autobit / eager", "Growth"], rows)


def _resident_megabytes(field):
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(x.split()[1]) for x in lines if x.startswith(field)) / 1024


def _added_megabytes(T, name):
    """The peak in a whole run, and how far that is above the size with the model built."""
    _import_lazily(T)
    (T.ones(1024, 1024) * 2).sum().item()  # LLVM's own memory is no step's
    _begin(T, name)
    before = _resident_megabytes("VmRSS")
    _advance(T, LOOPS[name][1])
    return _resident_megabytes("VmHWM"), _resident_megabytes("VmHWM") - before


def larger():
    _steady("Larger loops", larger_loops.STEADY)
    rows = []
    for name in chosen(larger_loops.STEADY):
        with Engine("torch") as torch, _fresh() as default:
            theirs, ours = (x.run(_added_megabytes, name) for x in (torch, default))
        rows.append((name, [f"{x:.0f}" for x in (*theirs, *ours)], [ours[1] / theirs[1]]))
    columns = ["PyTorch, peak MB", "Added MB", "autobit, peak MB", "Added MB"]
    _print_ratios("Peak memory of larger loops", columns, ["autobit / PyTorch, added"], rows)
