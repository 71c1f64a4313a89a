import copy
import pickle

import numpy as np
import pytest

import autobit
from autobit import optim
from autobit.optim.optimizer import required

SETTINGS = {
    "SGD": {"momentum": 0.5},
    "Adam": {"amsgrad": True},
    "AdamW": {},
    "RMSprop": {"momentum": 0.5, "centered": True},
    "Adagrad": {"lr_decay": 0.1},
    "Adadelta": {},
    "Adamax": {},
    "NAdam": {},
    "RAdam": {},
    "ASGD": {"t0": 2},
    "Adafactor": {},
}


def training(name, **options):
    x = autobit.tensor([1 + 2j, -1j], dtype=autobit.complex128, requires_grad=True)
    optimizer = getattr(optim, name)([x], lr=0.05, **options)

    def closure():
        optimizer.zero_grad()
        loss = (x * x - 1).abs().square().sum()
        loss.backward()
        return loss

    return x, optimizer, lambda: optimizer.step(closure)


@pytest.mark.parametrize("name", SETTINGS)
def test_a_replay_follows_a_schedule_without_recompiling(name):
    def run(prepare):
        x, optimizer, update = training(name, weight_decay=0.1, **SETTINGS[name])
        schedule = optim.lr_scheduler.ExponentialLR(optimizer, 0.9)
        step = prepare(lambda: (update(), schedule.step()))
        # More steps than `compile` will capture anew before `fullgraph` raises.
        for _ in range(20):
            step()
        return x.tolist()

    compiled = run(lambda step: autobit.compile(step, fullgraph=True))
    np.testing.assert_allclose(compiled, run(lambda step: step), rtol=1e-9)


@pytest.mark.parametrize("name", [*SETTINGS, "LBFGS"])
def test_resuming_is_exact(name):
    options = SETTINGS.get(name, {"max_iter": 2})
    (x, first, step), (y, second, resumed) = training(name, **options), training(name, **options)
    step(), step()
    y.data.copy_(x.data)
    second.load_state_dict(first.state_dict())
    step(), resumed()
    assert x.tolist() == y.tolist()


def test_lbfgs_finds_the_minimum_of_rosenbrocks_function():
    x = autobit.tensor([-1.2, 1.0], dtype=autobit.float64, requires_grad=True)
    optimizer = optim.LBFGS([x], max_iter=100, line_search_fn="strong_wolfe")

    def closure():
        optimizer.zero_grad()
        loss = (1 - x[0]) ** 2 + 100 * (x[1] - x[0] ** 2) ** 2
        loss.backward()
        return loss

    assert optimizer.step(closure).item() == pytest.approx(24.2)
    assert x.tolist() == pytest.approx([1, 1], abs=1e-4)


class Counting(optim.Optimizer):
    def __init__(self, params, lr=required):
        super().__init__(params, {"lr": lr})

    def __setstate__(self, state):
        super().__setstate__(state)
        self.restored = True

    def step(self, by=1):
        state = self.state[self.param_groups[0]["params"][0]]
        state["step"] = state.get("step", 0) + by


def test_a_subclass_is_restored_through_setstate():
    optimizer, fresh = Counting([autobit.ones(1)], 0.1), Counting([autobit.ones(1)], 0.2)
    optimizer.step()
    fresh.load_state_dict(optimizer.state_dict())
    for twin in (fresh, copy.deepcopy(optimizer), pickle.loads(pickle.dumps(optimizer))):
        assert twin.restored and twin.state_dict() == optimizer.state_dict()


def test_hooks_surround_a_subclass():
    optimizer, seen = Counting([autobit.ones(1)], 0.1), []
    optimizer.register_step_post_hook(lambda _, args, kwargs: seen.append(kwargs))
    optimizer.register_state_dict_post_hook(lambda _, saved: saved["state"])
    with optimizer.register_step_pre_hook(lambda _, args, kwargs: (args, {"by": 5})):
        optimizer.step()
    optimizer.step()
    assert seen == [{"by": 5}, {}] and optimizer.state_dict() == {0: {"step": 6}}


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda x: Counting([x]), "required"),
        (lambda x: optim.SGD([]), "empty"),
        (lambda x: optim.SGD([{"params": x}, {"params": x}]), "more than one"),
        (lambda x: optim.Adam([x], betas=(0.9, 1)), "betas"),
        (lambda x: optim.RMSprop([x], lr=-1), "lr"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build(autobit.ones(1))


@pytest.mark.parametrize("compiles", [False, True])
def test_a_group_is_the_dict_that_was_passed(compiles):
    x = autobit.zeros((), requires_grad=True)
    group = {"params": [x]}
    optimizer = optim.SGD([group], lr=1)

    def step():
        optimizer.zero_grad()
        (-x).backward()
        optimizer.step()

    step = autobit.compile(step, fullgraph=True) if compiles else step
    for rate in 1, 2, 4, 8:
        group["lr"] = rate
        step()
    assert optimizer.param_groups[0] is group and x.item() == 15
    assert not compiles or step.explain().replays >= 2


def test_adamw_stays_itself_with_the_state_of_an_adam():
    x = autobit.ones(1)
    optimizer = optim.AdamW([x])
    optimizer.load_state_dict(optim.Adam([x], lr=0.5, weight_decay=0.5).state_dict())
    x.grad = autobit.zeros(1)
    optimizer.step()
    assert x.item() == 0.75


def test_sparse_adam_leaves_unused_rows_alone():
    table = autobit.zeros(3, 2, requires_grad=True)
    optimizer = optim.SparseAdam([table], lr=1)
    for grad in [[1, 1], [1, 1], [0, 0]], [[0, 0], [1, 0], [0, 0]]:
        table.grad = autobit.tensor(grad).float()
        optimizer.step()
    means = optimizer.state[table]["exp_avg"]
    np.testing.assert_allclose(means, [[0.1, 0.1], [0.19, 0.09], [0, 0]], rtol=1e-6)
    np.testing.assert_allclose(table.detach()[::2], [[-1, -1], [0, 0]], rtol=1e-5)


def test_asgd_averages_from_t0_on():
    x = autobit.zeros((), requires_grad=True)
    optimizer = optim.ASGD([x], lr=1, lambd=0, t0=2)
    for _ in range(7):
        x.grad = -autobit.ones(())
        optimizer.step()
    assert optimizer.state[x]["ax"].item() == pytest.approx(np.mean([4, 5, 6, 7]))


def test_muon_takes_only_matrices():
    with pytest.raises(ValueError, match="2D"):
        optim.Muon([autobit.ones(2)])
