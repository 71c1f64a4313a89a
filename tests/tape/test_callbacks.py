import pytest

import autobit
from autobit.autograd import Variable
from tests.stream.observing import deferred

queue = Variable._execution_engine.queue_callback


@pytest.mark.parametrize("setting", ["never", "always"])
def test_a_callback_runs_once_the_gradients_are_stored(setting):
    x, seen = autobit.ones((), requires_grad=True), []
    with deferred(setting):
        for _ in range(12):
            y = x * 2
            y.register_hook(lambda _: queue(lambda: seen.append(x.grad.item())))
            y.backward()
    assert seen == [*range(2, 26, 2)]


def test_a_pass_that_fails_drops_its_callbacks():
    x, seen = autobit.ones((), requires_grad=True), []
    handle = x.register_hook(lambda _: queue(lambda: seen.append(1)) or 1 / 0)
    with handle, pytest.raises(ZeroDivisionError):
        x.backward()
    x.backward()
    assert not seen
    with pytest.raises(RuntimeError, match="no backward pass"):
        queue(print)
