"""Each engine in a process of its own, timed in alternating rounds."""

import importlib
import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor

ROUNDS = int(os.environ.get("ROUNDS", 9))
SECONDS_PER_ROUND = 0.15
# Long enough for the last engine's idle threads to stop spinning.
PAUSE = 0.06

_module = None
_prepared = {}


def _start(module, threads, environment):
    global _module
    os.environ.update(environment)
    _module = importlib.import_module(module)
    if threads:
        _module.set_num_threads(threads)


def _apply(function, *args):
    return function(_module, *args)


def _prepare(module, slot, build, *args):
    _prepared[slot] = call = build(module, *args)
    return [_number(call()) for _ in range(6)]


def _number(result):
    return (
        float(result)
        if getattr(result, "shape", None) == () and "complex" not in str(result.dtype)
        else None
    )


def _median_time(module, slot):
    call, times = _prepared[slot], []
    end = time.perf_counter() + SECONDS_PER_ROUND
    while (start := time.perf_counter()) < end or len(times) < 3:
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


class Engine:
    def __init__(self, module, threads=None, **environment):
        context = multiprocessing.get_context("spawn")
        self._process = ProcessPoolExecutor(1, context, _start, (module, threads, environment))

    def run(self, function, *args):
        """`function(engine_module, *args)`, in the engine's process."""
        return self._process.submit(_apply, function, *args).result()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.shutdown()


def race(entries):
    """Entries are `name: (engine, build, *args)`, where `build` returns the call to time.

    Returns each one's median seconds, and the first six results of each that are numbers.
    """
    results = {name: engine.run(_prepare, name, *rest) for name, (engine, *rest) in entries.items()}
    times = {name: [] for name in entries}
    for _ in range(ROUNDS):
        for name, (engine, *_) in entries.items():
            time.sleep(PAUSE)
            times[name].append(engine.run(_median_time, name))
    return {name: statistics.median(rounds) for name, rounds in times.items()}, results


def print_table(title, header, rows):
    print(f"\n### {title}\n")
    for row in (header, ["---"] * len(header), *rows):
        print("| " + " | ".join(map(str, row)) + " |", flush=True)
