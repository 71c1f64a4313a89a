"""Other processes, forked or spawned, train as the first one does."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

pytestmark = pytest.mark.slow


def run(name, **environment):
    command = [sys.executable, str(Path(__file__).with_name("children.py")), name]
    environment = {**os.environ, "OMP_NUM_THREADS": "2", **environment}
    finished = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=600)
    assert (finished.returncode, finished.stderr) == (0, "")
    return json.loads(finished.stdout)


def test_the_same_bits_from_a_cold_cache_a_fork_and_a_warm_cache(tmp_path):
    """The parent has used every pool. The spawned child also hashes strings differently."""
    parent, *children = run(
        "start_methods", AUTOBIT_CACHE_DIR=str(tmp_path), PYTHONHASHSEED="random"
    )
    assert children and all(x == parent for x in children)
    assert any(tmp_path.iterdir())


@pytest.mark.posix
def test_a_fork_while_another_thread_captures():
    weights, replays, collects, expected = run("fork_while_capturing")
    np.testing.assert_allclose(weights, expected, 1e-5, 1e-6)
    assert (replays, collects) == (1, True)


@pytest.mark.posix
def test_a_fork_while_another_thread_holds_a_lock():
    digests, sums = zip(*run("fork_while_locked"))
    assert len(set(digests)) == 1
    assert sums == pytest.approx([5000 * np.e] * 3)


@pytest.mark.posix
def test_a_fork_while_another_thread_trains():
    assert len(set(run("fork_while_working"))) == 1


@pytest.mark.posix
def test_a_fork_while_another_thread_is_in_blas():
    assert run("fork_while_in_blas") == [[900, 200]]


def test_a_joblib_sweep():
    alone, threads, processes = np.array(run("sweep"))
    np.testing.assert_allclose([threads, processes], [alone, alone], 1e-5, 1e-6)
    assert not np.allclose(alone[0], alone[2], 1e-5, 1e-6)
