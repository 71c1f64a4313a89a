"""The threads that share generated loops."""

import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autobit

SIZE = 300_007
START = f"""
import os, threading, warnings
import autobit

def workers():
    return sum(thread.name == "autobit" for thread in threading.enumerate())

def work():
    assert ((autobit.ones({SIZE}) + 2).numpy() == 3).all()
"""


@pytest.fixture(autouse=True)
def restore_the_thread_count():
    before = autobit.get_num_threads()
    yield
    autobit.set_num_threads(before)


def run_script(body):
    command = [sys.executable, "-c", START + body]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=60)
    assert (finished.returncode, finished.stderr) == (0, "")
    return finished.stdout.split()


def test_every_thread_count_gives_the_same_bits():
    x = autobit.from_numpy(np.random.default_rng(0).standard_normal((701, 703), np.float32))
    outcomes = set()
    for count in 1, 2, 5, 1:
        autobit.set_num_threads(count)
        outcomes.add(tuple(y.numpy().tobytes() for y in (x.exp(), x.sum(0), x.sum(1), x.sum())))
    assert len(outcomes) == 1


def test_concurrent_callers_run_each_element_once():
    autobit.set_num_threads(3)

    def count_up(step):
        total = autobit.zeros(SIZE)
        for _ in range(100):
            total.add_(step)
        return np.unique(total.numpy()).tolist()

    with ThreadPoolExecutor(4) as callers:
        assert list(callers.map(count_up, range(4))) == [[0], [100], [200], [300]]


def test_workers_start_on_need_and_do_not_hold_up_the_exit():
    body = """
for count in 1, 3:
    autobit.set_num_threads(count)
    work()
    print(workers())
"""
    assert run_script(body) == ["0", "2"]


@pytest.mark.posix
def test_a_forked_child_gets_workers_of_its_own():
    body = """
autobit.set_num_threads(2)
work()
warnings.simplefilter("ignore", DeprecationWarning)
if not os.fork():
    work()
    os._exit(workers())
print(os.waitstatus_to_exitcode(os.wait()[1]))
work()
"""
    assert run_script(body) == ["1"]
