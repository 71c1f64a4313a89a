"""What a single process is told."""

import os
import subprocess
import sys
from datetime import timedelta

import pytest

import autobit as ab
from autobit import distributed as dist


def run(code, **environment):
    command = [sys.executable, "-c", f"from autobit import distributed as dist\n{code}"]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=120
    )


def test_without_mpi4py_the_answers_are_truthful():
    job = run(
        "import sys; sys.modules['mpi4py'] = None\n"
        "print(dist.is_available(), dist.is_initialized()); dist.init_process_group()"
    )
    assert job.stdout == "False False\n" and "autobit[mpi]" in job.stderr


@pytest.mark.slow
def test_a_process_alone_is_a_group_of_one_unless_another_launcher_started_it():
    pytest.importorskip("mpi4py")
    job = run(
        "import sys, autobit; print(dist.is_available(), 'mpi4py.MPI' in sys.modules)\n"
        "dist.init_process_group(world_size=1, rank=0); x = autobit.ones(1); dist.all_reduce(x)\n"
        "print(dist.get_rank(), dist.get_world_size(), x.item())\n"
        "dist.destroy_process_group(); dist.init_process_group()",
        WORLD_SIZE="2",
    )
    assert job.stdout == "True False\n0 1 1.0\n"
    assert "WORLD_SIZE is 2, but this process is rank 0 of 1" in job.stderr


@pytest.mark.parametrize(
    "call",
    [
        dist.get_rank,
        dist.barrier,
        dist.destroy_process_group,
        lambda: dist.all_reduce(ab.ones(1)),
        lambda: ab.nn.parallel.DistributedDataParallel(ab.nn.Linear(1, 1)),
        lambda: ab.utils.data.DistributedSampler(range(3)),
    ],
)
def test_nothing_pretends_that_there_is_a_group(call):
    with pytest.raises(ValueError, match="call init_process_group"):
        call()


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"backend": "nccl"}, RuntimeError),
        ({"timeout": 60}, TypeError),
        ({"timeout": timedelta(0)}, ValueError),
        ({"device_id": 0}, ValueError),
    ],
)
def test_bad_arguments_are_refused_before_mpi_starts(arguments, error):
    with pytest.raises(error, match=next(iter(arguments))):
        dist.init_process_group(**arguments)
    assert not dist.is_initialized()
