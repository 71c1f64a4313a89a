"""Each engine in a process of its own, timed in alternating rounds."""

import functools
import importlib
import multiprocessing
import os
import signal
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "performance.md"
ROUNDS = int(os.environ.get("ROUNDS", 9))
FEW_ROUNDS = min(ROUNDS, 3)
SECONDS_PER_ROUND = 0.15
# Long enough for the last engine's idle threads to stop spinning.
PAUSE = 0.06
# The environment in which every op runs at its call.
EAGER = {"AUTOBIT_DEFER": "never"}
# Enough steps for a loop to have been noticed and compiled.
WARM_UP = 150

_module = None
_prepared = {}


def chosen(jobs):
    """Those that JOBS, a comma-separated list, names. Without it, all."""
    return [job for job in jobs if job in os.environ.get("JOBS", job).split(",")]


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


def _warm_up(module, slot):
    for _ in range(WARM_UP):
        _prepared[slot]()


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

    @functools.cached_property
    def _pid(self):
        return self._process.submit(os.getpid).result()

    def run_alone(self, engines, function, *args):
        """The same with the other engines stopped, so that none compiles or spins out of turn."""
        others = [engine._pid for engine in engines if engine is not self]
        try:
            for pid in others:
                os.kill(pid, signal.SIGSTOP)
            return self.run(function, *args)
        finally:
            for pid in others:
                os.kill(pid, signal.SIGCONT)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self._process.shutdown()


def middle_mean(times):
    """The mean of the middle half. On a machine with two speeds, a median jumps between them."""
    quarter = len(times) // 4
    return statistics.mean(sorted(times)[quarter : len(times) - quarter])


def race(entries, rounds=ROUNDS, deferred=()):
    """Entries are `name: (engine, build, *args)`, where `build` returns the call to time.

    Returns each one's typical seconds, and the first six results of each that are numbers.
    The entries named in `deferred` are warmed up first.
    """
    results = {name: prepare(name, *entry) for name, entry in entries.items()}
    for name in deferred:
        entries[name][0].run(_warm_up, name)
    return typical_times(entries, rounds), results


def prepare(name, engine, *build):
    return engine.run(_prepare, name, *build)


def typical_times(entries, rounds=ROUNDS):
    times = {name: [] for name in entries}
    for _ in range(rounds):
        for name, (engine, *_) in entries.items():
            time.sleep(PAUSE)
            times[name].append(engine.run(_median_time, name))
    return {name: middle_mean(seen) for name, seen in times.items()}


def _around_table(title):
    """The page before a table, the table, and the page after it. A new table goes at the end."""
    start, end = f"<!-- table: {title} -->\n", "<!-- end of table -->\n"
    page = PAGE.read_text()
    if start not in page:
        page += f"\n## {title}\n\n{start}{end}"
    before, rest = page.split(start, 1)
    table, after = rest.split(end, 1)
    return before + start, table, end + after


def print_table(title, header, rows):
    """Print a table, and put it in the page unless JOBS or ROUNDS has cut the run short."""
    lines = (header, ["---"] * len(header), *rows)
    table = "".join("| " + " | ".join(map(str, row)) + " |\n" for row in lines)
    print(f"\n### {title}\n\n{table}", end="", flush=True)
    if not {"JOBS", "ROUNDS"} & set(os.environ):
        before, _, after = _around_table(title)
        PAGE.write_text(f"{before}\n{table}\n{after}")


def read_table(title):
    """A table of the page, as a dict for each row."""
    lines = _around_table(title)[1].strip().splitlines()
    if not lines:
        raise SystemExit(f"{PAGE.name} has no table {title!r}; run its suite first")
    header, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in lines)
    return [dict(zip(header, row)) for row in rows]
