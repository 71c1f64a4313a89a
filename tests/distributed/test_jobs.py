"""Real jobs of two ranks, on this machine."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import autobit as ab

HERE, ROOT = Path(__file__).parent, Path(ab.__file__).parent.parent
MPIEXEC = shutil.which("mpiexec", path=Path(sys.executable).parent)
CHECKS = re.findall(r"^def (check_\w+)", (HERE / "ranks_agree.py").read_text("utf-8"), re.M)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(MPIEXEC is None, reason="needs the mpi4py and mpich packages"),
]


def launch(*arguments, cwd=None):
    command = [MPIEXEC, "-n", "2", sys.executable, "-W", "error", *map(str, arguments)]
    # The launcher ends its own ranks when the time is up, which a kill of it would not.
    more = {"MPIEXEC_TIMEOUT": "240", "OMP_NUM_THREADS": "1", "PYTHONPATH": str(ROOT)}
    return subprocess.run(
        command,
        cwd=cwd,
        env=os.environ | more,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=300,
    )


def test_every_check_passes_on_both_ranks():
    job = launch(HERE / "ranks_agree.py")
    assert job.returncode == 0, job.stdout + job.stderr
    expected = [f"{check} passed on rank {rank}" for check in CHECKS for rank in (0, 1)]
    assert sorted(job.stdout.splitlines()) == sorted(expected)


@pytest.mark.parametrize(
    ("way", "error"),
    [
        ("raises", "KeyError: 'the fault of rank 1'"),
        ("raises first", "KeyError: 'before MPI starts'"),
        ("exits", "all_reduce: rank 1 has exited"),
        ("stalls", "rank 0 timed out after waiting 1 s"),
    ],
)
def test_a_rank_that_fails_ends_the_job(way, error):
    job = launch(HERE / "rank_fails.py", way)
    assert job.returncode != 0 and error in job.stderr
    assert "went on" not in job.stdout and "TIMED OUT" not in job.stdout + job.stderr


def test_the_manual_s_script_trains_as_a_pytorch_script(tmp_path):
    page = (ROOT / "docs" / "distributed.md").read_text("utf-8")
    script = re.search(r"```python\n(# train.py.*?)```", page, re.S)[1]
    script = script.replace("import autobit as torch", "import torch")
    (tmp_path / "train.py").write_text(script.replace("autobit", "torch"))
    job = launch("-m", "autobit", "run", "train.py", cwd=tmp_path)
    assert job.returncode == 0, job.stderr
    losses = [float(line.split()[-1]) for line in job.stdout.splitlines()]
    assert losses[-1] < losses[0] / 10
    assert list(ab.load(tmp_path / "model.pt")) == ["weight", "bias"]
