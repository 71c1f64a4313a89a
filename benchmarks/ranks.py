"""The CNN job on a large batch: two ranks that share it against one process, a thread each."""

import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from types import SimpleNamespace

import numpy as np
from engines import ROUNDS, print_table
from workloads import cnn, normal

BATCH = int(os.environ.get("BATCH", 1024))
WARM_UP, STEPS = 4, 10
MODES = "eager", "compiled"


def _job(T, rank, size):
    """The step, on a wrapped model if there are several ranks, and this rank's share."""

    def sequential(*layers):
        model = T.nn.Sequential(*layers)
        return T.nn.parallel.DistributedDataParallel(model) if size > 1 else model

    nn = SimpleNamespace(**{**vars(T.nn), "Sequential": sequential})
    engine = SimpleNamespace(nn=nn, optim=T.optim, no_grad=T.no_grad, from_numpy=T.from_numpy)
    rng = np.random.default_rng(0)
    step, _ = cnn(engine, rng)
    batch = normal(T, rng, BATCH, 1, 28, 28), T.from_numpy(rng.integers(0, 10, BATCH))
    return step, [x.chunk(size)[rank].clone() for x in batch]


def _run_rank():
    import autobit as T

    T.distributed.init_process_group()
    rank, size, found = T.distributed.get_rank(), T.distributed.get_world_size(), {}
    for mode in MODES:
        T.compiler.set_stance("force_eager" if mode == "eager" else "default")
        step, batch = _job(T, rank, size)
        step = T.compile(step, fullgraph=True) if mode == "compiled" else step
        for _ in range(WARM_UP):
            step(*batch)
        T.distributed.barrier()
        start = time.perf_counter()
        for _ in range(STEPS):
            loss = step(*batch)
        T.distributed.barrier()
        seconds = (time.perf_counter() - start) / STEPS
        T.distributed.all_reduce(loss, T.distributed.ReduceOp.AVG)
        found[mode] = seconds, loss.item()
    if rank == 0:
        print(json.dumps(found))


def _launch(size):
    beside = os.path.dirname(sys.executable)
    mpiexec = shutil.which("mpiexec", path=beside) or "mpiexec"
    one_thread = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1", "MPIEXEC_TIMEOUT": "600"}
    command = [mpiexec, "-n", str(size), sys.executable, __file__]
    return json.loads(subprocess.check_output(command, env=os.environ | one_thread))


def ranks():
    rounds = [(_launch(1), _launch(2)) for _ in range(ROUNDS)]
    rows = []
    for mode in MODES:
        one, two = (statistics.median(x[mode][0] for x in runs) for runs in zip(*rounds))
        losses = [x[mode][1] for x in rounds[0]]
        # Batch norm takes its statistics from each rank's own share, so the losses differ a little.
        np.testing.assert_allclose(*losses, 1e-2, err_msg=mode)
        shown = [f"{one * 1e3:.1f}", f"{two * 1e3:.1f}", f"{one / two:.2f}"]
        rows.append([mode, *shown, *(f"{x:.4f}" for x in losses)])
    header = ["Mode", "One rank ms", "Two ranks ms", "Speed-up", "Loss of one", "Loss of two"]
    print_table(f"The CNN job on a batch of {BATCH}", header, rows)


if __name__ == "__main__":
    _run_rank()
