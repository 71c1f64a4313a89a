"""Where the thread count comes from, and that it reaches everything that has threads."""

import json
import os
import subprocess
import sys
import threading

import pytest

import autobit
from autobit.core import libraries, threads


@pytest.mark.parametrize(
    ("omp", "mkl", "quota", "count"),
    [
        *[(x, "", None, 3) for x in ("3", "3,1", " 3 ", "3 , 2", "+3", "003")],
        *[(x, "", None, 8) for x in ("", "0", "-1", "two", "1x", "1.5", ",1", "²", "2000")],
        pytest.param("9" * 5000, "", None, 8, id="endless"),
        ("3", "2", None, 2),
        ("2", "3,1", None, 3),
        ("2", "0", None, 2),
        ("", "", 2, 2),
        ("", "", 20, 8),
        ("5", "", 2, 5),
    ],
)
def test_the_initial_count(monkeypatch, omp, mkl, quota, count):
    monkeypatch.setenv("OMP_NUM_THREADS", omp)
    monkeypatch.setenv("MKL_NUM_THREADS", mkl)
    monkeypatch.setattr(threads, "quota_in_cores", lambda: quota)
    assert threads._initial_count([1] * 8) == count


@pytest.mark.parametrize("count", [1, 3])
def test_a_large_fft_gets_the_count(monkeypatch, count):
    fft, asked = libraries.scipy_fft(), []
    transform = fft.fftn
    monkeypatch.setattr(
        fft, "fftn", lambda x, **kw: asked.append(kw["workers"]) or transform(x, **kw)
    )
    monkeypatch.setattr(threads, "_count", count)
    autobit.fft.fft(autobit.ones(64, 1024, dtype=autobit.complex64))
    assert asked == [count]


def test_a_loop_runs_where_no_thread_may_start(monkeypatch):
    from autobit.targets.llvm import pool

    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(pool, "_wakeups", [])
    monkeypatch.setattr(threads, "_count", 2)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert (autobit.ones(1 << 21) + 1).sum().item() == 1 << 22


PRELUDE = """
import json, os, threading, threadpoolctl
def counts():
    return [x["num_threads"] for x in threadpoolctl.threadpool_info() if x["user_api"] == "blas"]
def work(*_):
    import autobit as T
    T.linalg.lu_factor(T.eye(3)), T.ones(1 << 21).exp(), T.ones(99, 99) @ T.ones(99, 99)
    helpers = sum(x.name == "autobit" for x in threading.enumerate())
    return [T.get_num_threads(), max(counts()), helpers]
"""


def run(code, **environment):
    inherited = {name: x for name, x in os.environ.items() if not name.endswith("_NUM_THREADS")}
    command = [sys.executable, "-c", PRELUDE + code]
    return json.loads(subprocess.check_output(command, env=inherited | environment, timeout=600))


QUOTA_OF_ONE = """
import pathlib
read = pathlib.Path.read_bytes
pathlib.Path.read_bytes = lambda x: b"1 1" if x.name == "cpu.max" else read(x)
"""
FROM_ANOTHER_THREAD = """
import autobit
threadpoolctl.threadpool_limits(2)
(other := threading.Thread(target=autobit.set_num_threads, args=[1])).start()
other.join()
"""


@pytest.mark.slow
@pytest.mark.parametrize(
    ("before", "environment"),
    [
        pytest.param("", {"OMP_NUM_THREADS": "1,1"}, id="a list"),
        pytest.param("", {"OMP_NUM_THREADS": "2", "MKL_NUM_THREADS": "1"}, id="MKL's variable"),
        pytest.param(QUOTA_OF_ONE, {}, id="a quota"),
        pytest.param(FROM_ANOTHER_THREAD, {}, id="set_num_threads"),
    ],
)
def test_a_limit_reaches_the_pool_and_a_blas_that_loads_later(before, environment):
    assert run(f"{before}\nprint(work())", **environment) == [1, 1, 0]


@pytest.mark.slow
@pytest.mark.posix
def test_a_loaders_worker_has_one_thread_and_its_parent_keeps_its_own():
    code = """
import autobit as T
T.set_num_threads(2)
T.ones(1 << 21).exp()
options = dict(num_workers=1, collate_fn=work, multiprocessing_context="fork")
print([*T.utils.data.DataLoader([0], **options), work()])
"""
    assert run(code) == [[1, 1, 0], [2, 2, 1]]
