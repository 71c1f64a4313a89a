"""What test_loading.py runs in a fresh process: `first_use.py NAME`. It prints nothing if well."""

import faulthandler
import os
import sys
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import autobit as torch

PATIENCE = 120  # seconds; only a deadlock takes so long


def together(*functions):
    start = threading.Barrier(len(functions))

    def run(function):
        start.wait()
        return function()

    with ThreadPoolExecutor(len(functions)) as threads:
        return list(threads.map(run, functions))


def transform():
    assert torch.fft.fft(torch.ones(4)).tolist() == [4, 0, 0, 0]


def pool():
    assert torch.nn.functional.max_pool2d(torch.ones(4, 3, 32, 32), 2).sum().item() == 3072


def solve():
    assert torch.linalg.solve(torch.eye(2) * 2, torch.ones(2)).tolist() == [0.5, 0.5]


def gamma():
    assert torch.special.gammaln(torch.ones(2)).tolist() == [0, 0]


def multiply():
    torch.set_num_threads(2)
    assert (torch.ones(3, 900) @ torch.ones(900, 200)).unique().tolist() == [900]


def train():
    model = torch.nn.Linear(4, 4, dtype=torch.complex64)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    @torch.compile
    def step(x):
        optimizer.zero_grad()
        loss = model(torch.fft.fft(x)).abs().square().mean()
        loss.backward()
        optimizer.step()
        return loss.detach()

    losses = [step(torch.eye(4)).item() for _ in range(4)]
    assert losses == sorted(set(losses), reverse=True)


def names():
    assert torch.distributions.Normal and torch.utils.data.DataLoader and torch.vmap and torch.save
    assert not torch.cuda.is_available() and torch.autograd.profiler.profile and torch.einsum


def everything_at_once():
    sys.setswitchinterval(1e-5)
    together(transform, pool, solve, gamma, multiply, train, train, names)


def _as_scipy_finishes(import_scipy):
    """An FFT finds `scipy` begun and loads a part of it, which Python then files under its parent,
    just as the other thread takes `scipy` out of `sys.modules` to put it back last."""
    begun, has_a_part, is_out, has_looked = (threading.Event() for _ in range(4))

    def loading(frame):
        return frame.f_code.co_name == "_load_unlocked" and frame.f_locals["spec"].name

    def pace_the_import(frame, event, argument):
        if frame.f_globals.get("__name__") == "scipy" and not begun.is_set():
            begun.set()
            has_a_part.wait(0.5)  # in vain, if the FFT waits as it should
        elif event == "c_return" and loading(frame) == "scipy" and "scipy" not in sys.modules:
            if begun.is_set() and has_a_part.is_set():
                is_out.set()
                has_looked.wait(0.5)

    def pace_the_transform(frame, event, argument):
        if event == "return" and loading(frame) == "scipy._lib":
            has_a_part.set()
            is_out.wait(PATIENCE)

    def first():
        sys.setprofile(pace_the_import)
        import_scipy()

    def second():
        begun.wait()
        sys.setprofile(pace_the_transform)
        try:
            transform()
        finally:
            has_looked.set()

    assert torch.fft and torch.nn and "scipy" not in sys.modules
    together(first, second)


def numba_imports_scipy():
    _as_scipy_finishes(pool)


def the_user_imports_scipy():
    _as_scipy_finishes(lambda: __import__("scipy"))


def _meeting(statement, inside, attribute):
    """The user's `statement` has reached the function `inside` when another thread asks for
    `attribute`, which needs what the statement holds."""
    arrived, asked = threading.Event(), threading.Event()

    def pause(frame, event, argument):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == inside:
            sys.setprofile(None)
            arrived.set()
            asked.wait(0.3)

    def user():
        sys.setprofile(pause)
        exec(statement, {})

    def ask():
        arrived.wait()
        return getattr(torch, attribute)

    assert together(user, ask)[1].__name__.endswith(attribute)


def the_user_imports_autobit():
    torch.core.loading._PATIENCE = 10 * PATIENCE
    _meeting("import autobit.fft", ("autobit.fft", "<module>"), "fft")
    _meeting("import autobit.distributions", ("autobit.distributions", "<module>"), "distributions")
    _meeting("import autobit.cuda", ("autobit.compat.aliases", "resolve"), "cuda")
    torch.install_as_torch()
    _meeting("import torch.signal", ("autobit.compat.torch_name", "resolve"), "signal")


def fork_while_loading():
    warnings.filterwarnings("ignore", ".*fork", DeprecationWarning)
    loading = threading.Event()

    def work():
        def note(frame, event, argument):
            if frame.f_globals.get("__name__") == "scipy":
                loading.set()

        sys.setprofile(note)
        transform()

    def fork():
        loading.wait()
        if not (child := os.fork()):
            threading.Timer(PATIENCE, os._exit, [2]).start()
            try:
                together(transform, solve)
                os._exit(0)
            finally:
                os._exit(1)
        assert os.waitpid(child, 0)[1] == 0

    together(work, fork)


if __name__ == "__main__":
    faulthandler.dump_traceback_later(2 * PATIENCE, exit=True)
    globals()[sys.argv[1]]()
