"""The launcher alone, on a kernel that adds one array to another."""

import subprocess
import sys

import numpy as np
import pytest

from autobit.core.layout import address
from autobit.ir.scalar.tracing import load
from autobit.targets.llvm import machine
from autobit.targets.llvm.launcher import (
    ABSOLUTE,
    OVERLAPPING,
    Disjoint,
    KernelCall,
    Patch,
    launcher,
    make_job,
)
from autobit.targets.llvm.loops import Access, Nest, Store, emit_nest
from autobit.targets.llvm.processor import HOST

BYTE = np.dtype(np.uint8)


def adding(count, chunk=None, pointers=0):
    nest = Nest((None,), [Access(BYTE, (1,))] * 2, [Store(1, load(0, BYTE), np.add, 0)])
    return KernelCall(machine.address_of(emit_nest(nest, HOST)), count, chunk or count, pointers)


@pytest.mark.parametrize("chunk", [1, 7, 100])
def test_each_element_is_visited_once_whatever_the_chunk(chunk):
    x, total = np.arange(100, dtype=BYTE), np.ones(100, BYTE)
    assert launcher()(make_job(2, calls=[adding(100, chunk)], sizes=[100]), (x, total)) == 0
    assert total.tolist() == list(range(1, 101))


@pytest.mark.parametrize("is_absolute", [False, True])
@pytest.mark.parametrize("may_coincide", [False, True])
def test_nothing_runs_on_memory_that_overlaps(may_coincide, is_absolute):
    for start in range(9):
        memory = np.ones(12, BYTE)
        x, total = memory[start : start + 4], memory[4:8]
        other = (ABSOLUTE, address(total)) if is_absolute else (1, 0)
        disjoint = [Disjoint(0, 4, *other, 4, may_coincide)]
        job = make_job(2, disjoint=disjoint, calls=[adding(4)], sizes=[4])
        is_safe = not np.shares_memory(x, total) or (may_coincide and start == 4)
        assert launcher()(job, (x, total)) == (0 if is_safe else OVERLAPPING)
        assert memory.tolist() == [1] * 4 + [1 + is_safe] * 4 + [1] * 4


def test_patches_point_a_table_into_the_arrays():
    x, total, table = np.arange(6, dtype=BYTE), np.zeros(4, BYTE), np.zeros(2, np.int64)
    patches = [Patch(address(table), 1, 4), Patch(address(table) + 8, 0, 1)]
    job = make_job(2, patches=patches, calls=[adding(2, pointers=address(table))], sizes=[2])
    assert launcher()(job, (total, x)) == 0
    assert total.tolist() == [0, 4, 5, 0]


def test_a_failure_ends_the_job_and_is_not_left_for_the_next():
    one, count, failed = np.ones(1, BYTE), np.zeros(1, BYTE), np.zeros(1, BYTE)
    table = np.array([address(one), address(failed)])
    calls = [adding(1), adding(1, pointers=address(table)), adding(1)]
    job = make_job(2, calls=calls, sizes=[1], failed=address(failed))
    assert launcher()(job, (one, count)) == 2
    assert (count[0], failed[0]) == (1, 0)


def test_a_process_ends_cleanly_while_another_thread_launches():
    """Python ends such a thread inside the launcher, as it takes the GIL back."""
    script = """if True:
        import threading, autobit
        x, started = autobit.ones(1 << 17), threading.Event()
        def work():
            while True:
                x.exp(), started.set()
        threading.Thread(target=work, daemon=True).start()
        started.wait()
    """
    subprocess.run([sys.executable, "-c", script], check=True, timeout=120)
