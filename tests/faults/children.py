"""What test_processes.py runs as a program: `children.py NAME`."""

import gc
import json
import multiprocessing
import os
import sys
import threading
import time
import warnings

import numpy as np
from training_jobs import Convolutions, Job, Wide, digest

import autobit as torch
from autobit.dispatch import OPS

PATIENCE = 120  # seconds; only a deadlock takes so long
CASES = [(kind, mode) for kind in (Wide, Convolutions) for mode in ("eager", "whole step")]


def digests():
    return [digest(*case) for case in CASES]


def in_child(function, *args, method="fork"):
    with multiprocessing.get_context(method).Pool(1) as pool:
        return pool.apply_async(function, args).get(PATIENCE)


def start_methods():
    torch.fft.fft(torch.ones(64, 1024))  # SciPy's threads
    methods = {"fork", "spawn"} & {*multiprocessing.get_all_start_methods()}
    return [digests(), *(in_child(digests, method=x) for x in methods)]


def _go_on():
    before = shared.compiled.explain().replays
    return shared.run(3).tolist(), shared.compiled.explain().replays - before


def fork_while_capturing():
    global shared
    shared, capturing, forked = Job("whole step"), threading.Event(), threading.Event()
    execute = OPS["tanh"].execute

    def pause(*args):
        if threading.current_thread() is other:
            capturing.set()
            forked.wait(PATIENCE)
        return execute(*args)

    OPS["tanh"].execute = pause
    (other := threading.Thread(target=shared)).start()
    capturing.wait(PATIENCE)
    try:
        return [*in_child(_go_on), in_child(gc.isenabled), Job().run(3).tolist()]
    finally:
        forked.set()


def _hold(lock, held):
    with lock:
        held.set()
        time.sleep(0.1)


def fork_while_locked():
    """Each lock is one that a thread holds while it compiles or draws, with the GIL released."""
    from numba.core.compiler_lock import global_compiler_lock

    from autobit.targets.llvm import machine

    found = []
    for find_lock in (
        lambda: global_compiler_lock,
        lambda: machine.lock,
        lambda: torch.default_generator._stream.bit_generator.lock,
    ):
        threading.Thread(target=_hold, args=(find_lock(), held := threading.Event())).start()
        held.wait(PATIENCE)
        found.append(in_child(_draw_and_train))
    return found


def _draw_and_train():
    torch.rand(3)
    return digest(Convolutions, "eager", 1), torch.ones(5000).exp().sum().item()


def fork_while_working():
    """The other thread's first steps import LLVM, Numba and SciPy, and compile."""
    done = threading.Event()

    def work():
        while not done.is_set():
            torch.fft.fft(torch.randn(64, 1024))
            for kind, mode in CASES:
                kind(mode).run(3)

    (other := threading.Thread(target=work)).start()
    try:
        found = [in_child(digest, Convolutions, "whole step") for _ in range(2)]
    finally:
        done.set()
        other.join()
    return [*found, digest(Convolutions, "whole step")]


def fork_while_in_blas():
    """The results of the other thread, which nearly always has BLAS's threads at work."""
    done, found = threading.Event(), set()
    eye, ones = torch.eye(400, dtype=torch.float64), torch.ones(900, 900)

    def work():
        while not done.is_set():
            found.add(((ones @ ones).mean().item(), torch.linalg.inv(2 * eye).sum().item()))

    (other := threading.Thread(target=work)).start()
    try:
        while not found:
            time.sleep(0.01)
        for _ in range(20):
            time.sleep(0.003)
            if not (child := os.fork()):
                os._exit(0)
            os.waitpid(child, 0)
    finally:
        done.set()
        other.join()
    return [*found]


def trial(lr, mode):
    job = Job(mode)
    job.optimizer.param_groups[0]["lr"] = lr
    return torch.from_numpy(job.run(4))


def sweep():
    from joblib import Parallel, delayed

    trials = [delayed(trial)(lr, mode) for lr in (0.01, 0.1) for mode in ("eager", "whole step")]
    backends = "sequential", "threading", "loky"
    return [np.stack(Parallel(2, x)(trials)).tolist() for x in backends]


if __name__ == "__main__":
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    print(json.dumps(globals()[sys.argv[1]]()))
