"""Print where a compiled job spends its time, kernel by kernel, on one thread.

python benchmarks/by_kernel.py resnet --top 20
"""

import argparse
import math
import time
from collections import defaultdict
from unittest import mock

import numpy as np
from training import BUILDERS, built

import autobit
from autobit.compiler.explanation import _outline
from autobit.ir.statements import Contract
from autobit.programs.instance import Instance
from autobit.programs.program import Program


def replay_of(step, batch):
    """The program that a step is compiled to, and the arrays of one call of it."""
    step = autobit.compile(step, fullgraph=True)
    for _ in range(3):
        step(*batch)
    with mock.patch.object(Program, "__call__", autospec=True) as call:
        step(*batch)
    return call.call_args.args


def seconds_of_steps(program, arrays, rounds):
    """The steps run in their order, so that each finds the caches as it does in a replay."""
    instance = Instance(program)
    instance.start(arrays)()
    kernels = instance._executable.kernels
    parts = [
        kernels(n, n + 1, instance._on_failure) if step.code else instance._callback(step)
        for n, step in enumerate(program.steps)
    ]
    clock = np.empty((rounds, len(parts) + 1))
    for row in clock:
        for n, part in enumerate(parts):
            row[n] = time.perf_counter()
            part(arrays, [], 0)
        row[-1] = time.perf_counter()
    seconds = np.diff(clock).min(0)
    # The quickest step, if it is all but empty, shows what timing one costs.
    return seconds - min(seconds.min(), 1.5e-6)


def describe(step, work):
    """The loops, the innermost stride of each operand in elements, and the statements."""
    names = " ".join(work)
    if not step.code:
        return f"PYTHON {names}"
    shape = step.refs[0].shape
    lanes = -1
    if step.group.kind is Contract:
        axes = step.statement.action.axes
        lanes, names = axes.columns, f"{names}; tiled along {tuple(axes)}"
    strides = ",".join(str(x.strides[lanes] // x.dtype.itemsize) for x in step.refs)
    return f"{step.refs[0].dtype}{list(shape)} by {strides}: {names}"


def report(step, batch, top, rounds=100):
    program, arrays = replay_of(step, batch)
    kinds = defaultdict(list)
    times = seconds_of_steps(program, arrays, rounds)
    for one, outline, seconds in zip(program.steps, _outline(program), times):
        kinds[describe(one, outline.work)].append(
            (seconds, math.prod(one.refs[0].shape) if one.refs else 0)
        )
    totals = {text: np.sum(runs, 0) for text, runs in kinds.items()}
    whole = sum(seconds for seconds, _ in totals.values())
    print(f"{len(program.steps)} steps, {whole * 1e6:.0f} us\nshare     us  count  items/ns")
    for text in sorted(totals, key=lambda text: -totals[text][0])[:top]:
        seconds, items = totals[text]
        rate = items / max(seconds * 1e9, 1)
        print(
            f"{seconds / whole:5.1%} {seconds * 1e6:6.1f} {len(kinds[text]):6} {rate:9.1f} ", text
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="+", choices=BUILDERS)
    parser.add_argument("--top", type=int, default=25, help="how many kinds of kernel to list")
    parser.add_argument("--more", type=int, default=1, help="multiplies the batch")
    parser.add_argument("--wider", type=int, default=1, help="multiplies the width")
    given = parser.parse_args()
    autobit.set_num_threads(1)
    scales = {name: n for name in ("more", "wider") if (n := getattr(given, name)) > 1}
    for job in given.jobs:
        print(f"\n{job}: ", end="")
        report(*built(autobit, job, **scales), given.top)
