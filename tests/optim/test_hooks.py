import pytest

import autobit
from autobit import optim
from autobit.optim import optimizer as base


class Nested(optim.SGD):
    def step(self, closure=None):
        return super().step(closure)


class Lending(optim.Optimizer):
    def __init__(self, inner):
        self.inner = inner

    def __getattr__(self, name):
        return getattr(self.inner, name)

    def step(self):
        self.inner.step()


class Holding(optim.Optimizer):
    def __init__(self, inner):
        self.step_inside = inner.step

    def step(self):
        self.step_inside()


def test_the_order_of_hooks_each_of_which_runs_once():
    optimizer, seen = Nested([autobit.ones(1)]), []
    optimizer.register_step_pre_hook(lambda *_: seen.append(2))
    optimizer.register_step_post_hook(lambda *_: seen.append(3))
    with (
        base.register_optimizer_step_pre_hook(lambda *_: seen.append(1)),
        base.register_optimizer_step_post_hook(lambda *_: seen.append(4)),
    ):
        optimizer.step()
    optimizer.step()
    assert seen == [1, 2, 3, 4, 2, 3]


@pytest.mark.parametrize("wrapper", [Lending, Holding])
def test_a_wrapper_that_skips_init(wrapper):
    optimizer, seen = wrapper(optim.SGD([autobit.ones(1)])), []
    optimizer.register_step_pre_hook(lambda *_: seen.append(1))
    optimizer.step()
    assert seen == [1]


@pytest.mark.parametrize("is_global", [False, True])
def test_a_compiled_step_sees_a_later_hook(is_global):
    x = autobit.zeros((), requires_grad=True)
    optimizer, seen = optim.SGD([x], lr=1), []

    @autobit.compile
    def step():
        optimizer.zero_grad()
        (-x).backward()
        optimizer.step()

    for _ in range(5):
        step()
    assert step.explain().replays
    register = (
        base.register_optimizer_step_post_hook if is_global else optimizer.register_step_post_hook
    )
    with register(lambda *_: seen.append(1)):
        step(), step()
    assert seen == [1, 1] and x.item() == 7


def test_a_pre_hook_must_return_arguments():
    optimizer = optim.SGD([autobit.ones(1)])
    optimizer.register_step_pre_hook(lambda *_: 1)
    with pytest.raises(RuntimeError, match="args, kwargs"):
        optimizer.step()
