"""Ctrl-C, or a signal's handler that uses tensors, at any place of a step that is deferred."""

import copy
import functools
import gc
import io
import itertools
import os
import signal
import sys

import numpy as np
import pytest

import autobit as torch
from autobit.core.modes import current, intercepted
from autobit.nn import functional as F
from autobit.testing.checks.deferred import deferring_set_to

from .training_jobs import Job

pytestmark = [
    pytest.mark.slow,
    # An interrupt inside a finalizer is only reported.
    pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning"),
]

PLACES = int(os.environ.get("AUTOBIT_RANDOM_PROGRAMS", "25"))  # tried in each kind of step
OFFSET = int(os.environ.get("AUTOBIT_RANDOM_SEED", "0"))
close = functools.partial(np.allclose, rtol=1e-5, atol=1e-6)


class Keeping(Job):
    """It keeps the tensors of its latest step."""

    def loss(self, x):
        self.kept = [y := self.model(x)]
        self.kept.append(loss := self.criterion(y))
        return loss

    def criterion(self, y):
        return (y - 1).square().mean()


class Eventful(Keeping):
    """Its step is in pieces: it checks labels, reads, has a hook, and needs its tape."""

    def criterion(self, y):
        y.register_hook(lambda grad: grad / 2)
        loss = F.cross_entropy(y, torch.arange(8) % 2)
        assert loss.item() > 0
        return loss


class Looking(Keeping):
    def train(self, x):
        super().train(x)
        assert self.kept[-1].grad_fn


@pytest.fixture(autouse=True)
def leave_no_trace():
    """Ctrl-C can leave `intercepted` too long, which would keep later tests off the fast paths."""
    before = len(intercepted)
    gc.disable()  # its callbacks start at no place that another run would repeat
    yield
    gc.enable()
    del intercepted[before:]


def with_signal(function, place, handler):
    """Send a signal at one of the places where Python looks for one. Returns their number."""
    places = itertools.count()

    def profile(frame, event, argument):
        if event in ("call", "c_return") and next(places) == place:
            signal.raise_signal(signal.SIGINT)

    before = signal.signal(signal.SIGINT, lambda *_: handler())
    try:
        sys.setprofile(profile)
        function()
    finally:
        sys.setprofile(None)
        signal.signal(signal.SIGINT, before)
    return next(places)


def parameters_of(job):
    return [np.array(x.tolist()) for x in job.model.parameters()]


class Scene:
    """A job before one of its steps, and what eager mode has before and after that."""

    def __init__(self, kind, earlier_steps):
        self.kind, self.earlier_steps, self.flags = kind, earlier_steps, len(intercepted)
        with deferring_set_to("never"):
            job = self.prepared()
            self.before = parameters_of(job)
            job()
            self.after, self.kept = parameters_of(job), [x.tolist() for x in job.kept]
            self.later = job.run(3)

    def prepared(self):
        job = self.kind()
        for _ in range(self.earlier_steps):
            job()
        job.kept = []
        return job

    def jobs(self):
        """Each with a place, and in a stream that has seen only its earlier steps."""
        for _ in range(2):  # the first compiles
            with deferring_set_to("always"):
                count = with_signal(job := self.prepared(), None, None)
                job.run(4)
        stride = max(count // PLACES, 1)
        for place in range(OFFSET % stride, count - 2, stride):
            del intercepted[self.flags :]
            with deferring_set_to("always"):
                yield self.prepared(), place

    def assert_whole(self, parameters, kept, place):
        for got, before, after in zip(parameters, self.before, self.after, strict=True):
            assert close(got, before) or close(got, after), place
        for got, wanted in zip(kept, self.kept):
            assert close(got, wanted), place


def press_ctrl_c():
    raise KeyboardInterrupt


# Step 0 is recorded, and its update again in step 1, since only that finds a state.
STEPS = [(Keeping, 0), (Keeping, 1), (Keeping, 4), (Eventful, 2), (Eventful, 5), (Looking, 4)]


@pytest.mark.parametrize(("kind", "earlier_steps"), STEPS)
def test_ctrl_c(kind, earlier_steps):
    scene = Scene(kind, earlier_steps)
    for job, place in scene.jobs():
        try:
            with_signal(job, place, press_ctrl_c)
        except KeyboardInterrupt:
            pulse = current.pulse
            assert current.recording and not (current.interceptors or pulse.is_held), place
        scene.assert_whole(parameters_of(job), [x.tolist() for x in job.kept], place)
        assert all(x.grad_fn for x in job.kept), place

        twin = kind()
        twin.model.load_state_dict(job.model.state_dict())
        twin.optimizer.load_state_dict(copy.deepcopy(job.optimizer.state_dict()))
        fused = current.pulse.ops_fused
        weights = job.run(4)
        assert current.pulse.ops_fused > fused, place
        with deferring_set_to("never"):
            assert close(weights, twin.run(4)), place


def test_ctrl_c_at_each_place_around_a_call_that_is_recorded():
    """The loop goes straight on, with no read that would end the trace."""

    def interrupted(function, place):
        places = itertools.count()

        def profile(frame, event, argument):
            is_near = frame.f_code.co_name in ("_run", "aside", "flag", "add_matcher")
            if is_near and event in ("call", "c_return") and next(places) == place:
                raise KeyboardInterrupt

        try:
            sys.setprofile(profile)
            function()
        except KeyboardInterrupt:
            return True
        finally:
            sys.setprofile(None)
        return False

    with deferring_set_to("never"):
        wanted = Keeping().run(5)
    flags = len(intercepted)
    for place in itertools.count():
        del intercepted[flags:]
        with deferring_set_to("always"):
            job = Keeping()
            if not interrupted(functools.partial(job.model, job.x), place):
                break
            for _ in range(4):
                job()
            eager = current.pulse.ops_eager
            job()
            assert current.pulse.stream is not None and current.pulse.ops_eager == eager, place
            assert close(job.weights(), wanted), place
    assert place > 20


@pytest.mark.parametrize(("kind", "earlier_steps"), STEPS)
def test_a_handler_that_saves_a_checkpoint(kind, earlier_steps):
    def save():
        halves = [x.detach() / 2 for x in job.kept]
        torch.save([job.model.state_dict(), halves, job.optimizer.state_dict()], file)

    scene = Scene(kind, earlier_steps)
    for job, place in scene.jobs():
        file = io.BytesIO()
        with_signal(job, place, save)
        assert close(job.run(3), scene.later), place
        if file.tell():
            weights, halves, _ = torch.load(io.BytesIO(file.getvalue()))
            kept = [(2 * x).tolist() for x in halves]
            scene.assert_whole([x.tolist() for x in weights.values()], kept, place)
