"""Ctrl-C, or an error in the user's code, leaves the modes restored and the next step right."""

import copy
import gc
import sys

import numpy as np
import pytest

import autobit as torch
from autobit.core import deferring
from autobit.core.modes import current

from .training_jobs import MODES, FunctionsAndViews, Job


def modes():
    switches = current.grad_enabled, current.inference, current.recording, gc.isenabled()
    return switches, current.interceptors, current.listeners, sys.getprofile()


def traced(function, on_entry):
    """Call `on_entry(site)` as each Python function starts, which is where signals arrive."""

    def trace(frame, event, argument):
        on_entry((frame.f_code, frame.f_back.f_code, frame.f_back.f_lineno))

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        function()
    finally:
        sys.settrace(before)


def sites_in(function):
    sites = []
    gc.disable()  # its callbacks and finalizers start at no place that another run would repeat
    try:
        traced(function, sites.append)
    finally:
        gc.enable()
    return list(dict.fromkeys(sites))


def switches_modes(site):
    files = "contextlib.py", "grad_mode.py", "modes.py", "profiling.py"
    return any(code.co_filename.endswith(files) for code in site[:2])


def interrupt(function, site):
    """Whether the site was reached. The modes are checked with the traceback alive, and after."""

    def raise_at_site(entered):
        if entered == site:
            raise KeyboardInterrupt

    before, caught = modes(), False
    try:
        traced(function, raise_at_site)
    except KeyboardInterrupt:
        assert modes() == before, site
        caught = True
    assert modes() == before, site
    return caught


def assert_goes_on_like_eager(job, where=""):
    twin = type(job)()
    twin.model.load_state_dict(job.model.state_dict())
    twin.optimizer.load_state_dict(copy.deepcopy(job.optimizer.state_dict()))
    np.testing.assert_allclose(job.run(4), twin.run(4), 1e-5, 1e-6, err_msg=str(where))
    if hasattr(job, "compiled"):
        report = job.compiled.explain()
        assert report.replays if job.compiled is job.step else "is deferred" in report, where


@pytest.mark.slow
# An interrupt inside a finalizer is only reported.
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize(
    ("mode", "earlier_steps"),
    [("eager", 0), *[("whole step", n) for n in range(4)], *[("model alone", n) for n in (0, 2)]],
)
def test_ctrl_c(mode, earlier_steps, every=40):
    """Step 0 sets up; in compiled mode the next are captured, compiled and replayed in turn."""

    def prepared():
        deferring.restart()
        job = FunctionsAndViews(mode)
        job.run(earlier_steps)
        return job

    prepared().run(12)  # so that all plans exist
    sites = sites_in(prepared())
    stride = every if len(sites) > 100 else 2
    chosen = {*sites[::stride], *[x for x in sites if switches_modes(x)][:: every // 20 or 1]}
    reached = 0
    for site in filter(chosen.__contains__, sites):
        job = prepared()
        reached += interrupt(job, site)
        assert_goes_on_like_eager(job, site)
    assert reached > 0.8 * len(chosen)


class Failure(Exception):
    pass


def _failing_function(fail, *, backward):
    class Failing(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            backward or fail()
            return x.clone()

        @staticmethod
        def backward(ctx, grad):
            fail()
            return grad

    return lambda module, args, result: Failing.apply(result)


PLACES = {
    "tensor hook": lambda job, fail: job.model[0].bias.register_hook(fail),
    "after .grad": lambda job, fail: job.model[0].bias.register_post_accumulate_grad_hook(fail),
    "forward hook": lambda job, fail: job.model[1].register_forward_hook(fail),
    "backward hook": lambda job, fail: job.model[2].register_full_backward_hook(fail),
    "step hook": lambda job, fail: job.optimizer.register_step_pre_hook(fail),
    "forward": lambda job, fail: job.model[1].register_forward_hook(
        _failing_function(fail, backward=False)
    ),
    "backward": lambda job, fail: job.model[1].register_forward_hook(
        _failing_function(fail, backward=True)
    ),
}


@pytest.mark.parametrize("error", [Failure, KeyboardInterrupt])
@pytest.mark.parametrize(
    ("place", "mode"),
    # A compiled module refuses hooks on tensors that it makes.
    [(x, mode) for x in PLACES for mode in MODES if (x, mode) != ("backward hook", "model alone")],
)
def test_an_error_in_the_users_code(place, mode, error):
    def fail(*args):
        if failing:
            raise error

    job, before = Job(mode), modes()
    PLACES[place](job, fail)
    for _ in range(2):
        failing, weights = True, job.weights()
        with pytest.raises(error):
            job()
        assert modes() == before
        np.testing.assert_array_equal(job.weights(), weights)
        failing = False
        assert_goes_on_like_eager(job)


def test_a_capture_that_lost_its_profile_hook_is_not_trusted():
    """Python removes a hook in which Ctrl-C arrives, and the function may swallow the interrupt."""

    def scaled(x):
        return x * factor

    function = torch.compile(lambda x: sys.setprofile(None) or scaled(x))
    for factor in 1.0, 2.0, 3.0, 4.0:
        assert function(torch.ones(())).item() == factor
    assert "after an interrupt" in function.explain()
