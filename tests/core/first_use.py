"""What test_loading.py runs in a fresh process: `first_use.py NAME`. It prints nothing if well."""

import faulthandler
import os
import sys
import threading
import time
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


def _meeting(first, inside, second):
    """The statement `first` dawdles in the function `inside` while another thread runs `second`."""
    arrived = threading.Event()

    def dawdle(frame, event, argument):
        if (frame.f_globals.get("__name__"), frame.f_code.co_name) == inside:
            sys.setprofile(None)
            arrived.set()
            time.sleep(0.2)

    together(
        lambda: (sys.setprofile(dawdle), exec(first, globals().copy())),
        lambda: (arrived.wait(), exec(second, globals().copy())),
    )


def numba_imports_scipy():
    assert torch.fft and torch.nn
    _meeting("pool()", ("scipy", "<module>"), "transform()")


def the_user_imports_scipy():
    assert torch.fft
    _meeting("import scipy", ("scipy", "<module>"), "transform()")


def the_user_imports_autobit():
    torch.core.loading._PATIENCE = 10 * PATIENCE
    _meeting("import autobit.cuda", ("autobit.compat.finder", "_own"), "torch.cuda.amp")
    _meeting("import autobit.optim", ("autobit.optim", "<module>"), "torch.optim.SGD")
    torch.install_as_torch()
    _meeting("torch.signal.windows", ("autobit.signal", "<module>"), "import torch.signal")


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
