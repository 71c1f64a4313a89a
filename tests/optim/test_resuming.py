"""A schedule goes on as if unbroken, in whatever order the parts of a run are restored."""

import copy

import pytest

import autobit
from autobit.optim import SGD, Adam, lr_scheduler as lr

SIMPLE = {
    "lambda": lambda o, **k: lr.LambdaLR(o, lambda e: 1 / (e + 2), **k),
    "multiplicative": lambda o, **k: lr.MultiplicativeLR(o, lambda e: 0.9, **k),
    "step": lambda o, **k: lr.StepLR(o, 2, 0.5, **k),
    "multi-step": lambda o, **k: lr.MultiStepLR(o, [0, 3], 0.5, **k),
    "exponential": lambda o, **k: lr.ExponentialLR(o, 0.9, **k),
    "constant": lambda o, **k: lr.ConstantLR(o, 0.5, 3, **k),
    "linear": lambda o, **k: lr.LinearLR(o, 0.25, 1, 3, **k),
    "polynomial": lambda o, **k: lr.PolynomialLR(o, 20, 2, **k),
    "cosine": lambda o, **k: lr.CosineAnnealingLR(o, 4, **k),
    "restarts": lambda o, **k: lr.CosineAnnealingWarmRestarts(o, 2, 2, **k),
    "cyclic": lambda o, **k: lr.CyclicLR(o, 0.1, 1, 3, **k),
    "one cycle": lambda o, **k: lr.OneCycleLR(o, 2, 20, **k),
}
warm, decay = SIMPLE["linear"], SIMPLE["exponential"]
# Each gives the schedules that a run steps, saves and loads.
SETTINGS = {
    "alone": lambda o, f: [f(o)],
    "first in a sequence": lambda o, f: [lr.SequentialLR(o, [f(o), decay(o)], [3])],
    "last in a sequence": lambda o, f: [lr.SequentialLR(o, [warm(o), f(o)], [3])],
    "in a chain": lambda o, f: [lr.ChainedScheduler([warm(o), f(o)])],
    "nested": lambda o, f: [
        lr.ChainedScheduler([lr.SequentialLR(o, [warm(o), f(o)], [3]), decay(o)])
    ],
    "side by side": lambda o, f: [f(o), warm(o)],
}


def optimizer_of(kind=SGD):
    groups = [{"params": [autobit.ones(1)], "lr": rate} for rate in (1, 0.5)]
    return Adam(groups) if kind is Adam else SGD(groups, momentum=0.9)


def options_over(steps, optimizer, schedules):
    seen = []
    for _ in range(steps):
        for group in optimizer.param_groups:
            seen += [group["lr"], group["betas"][0] if "betas" in group else group["momentum"]]
        for schedule in schedules:
            schedule.step()
    return seen


def restored(order, make, optimizer, schedules):
    states = copy.deepcopy([x.state_dict() for x in (optimizer, *schedules)])
    optimizer = optimizer_of(type(optimizer))
    for event in order.split():
        if event == "optimizer":
            optimizer.load_state_dict(states[0])
        elif event == "make":
            schedules = make(optimizer)
        else:
            for schedule, state in reversed(list(zip(schedules, states[1:]))):
                schedule.load_state_dict(state)
    return optimizer, schedules


ORDERS = ["optimizer make schedule", "make optimizer schedule", "make schedule optimizer"]


@pytest.mark.parametrize("name", SIMPLE)
@pytest.mark.parametrize("setting", SETTINGS)
def test_every_order_goes_on_exactly(name, setting):
    def make(optimizer):
        return SETTINGS[setting](optimizer, SIMPLE[name])

    for stop, kind in (0, SGD), (2, Adam), (3, SGD), (5, Adam):
        optimizer = optimizer_of(kind)
        run = optimizer, make(optimizer)
        options_over(stop, *run)
        resumed = [options_over(5, *restored(order, make, *run)) for order in ORDERS]
        assert resumed == [options_over(5, *run)] * 3


@pytest.mark.parametrize("order", ORDERS)
def test_a_cut_after_the_last_step_stays(order):
    def make(optimizer):
        return [SIMPLE["constant"](optimizer), lr.ReduceLROnPlateau(optimizer, patience=0)]

    optimizer = optimizer_of()
    schedules = make(optimizer)
    for loss in 1, 2:
        schedules[0].step()
        schedules[1].step(loss)
    assert restored(order, make, optimizer, schedules)[0].param_groups[0]["lr"] == 0.05


def test_a_rate_set_by_the_user_stays():
    optimizer = optimizer_of()
    state = warm(optimizer).state_dict()
    optimizer.load_state_dict(optimizer.state_dict())
    schedule = warm(optimizer)
    optimizer.param_groups[0]["lr"] = 7
    schedule.load_state_dict(state)
    assert [group["lr"] for group in optimizer.param_groups] == [7, 0.125]


def test_a_schedule_added_on_resuming_keeps_its_start():
    optimizer = optimizer_of()
    state = decay(optimizer).state_dict()
    optimizer.load_state_dict(optimizer.state_dict())
    schedule, _ = decay(optimizer), warm(optimizer)
    schedule.load_state_dict(state)
    assert optimizer.param_groups[0]["lr"] == 0.25


@pytest.mark.parametrize("name", [*SIMPLE, "sequence"])
@pytest.mark.parametrize("stop", range(1, 8))
def test_resuming_through_last_epoch(name, stop):
    make = SIMPLE.get(name, lambda o, **k: lr.SequentialLR(o, [warm(o), decay(o)], [3], **k))
    optimizer, fresh = optimizer_of(), optimizer_of()
    schedule = make(optimizer)
    options_over(stop, optimizer, [schedule])
    fresh.load_state_dict(optimizer.state_dict())
    resumed = options_over(5, fresh, [make(fresh, last_epoch=stop - 1)])
    assert resumed == pytest.approx(options_over(5, optimizer, [schedule]))


def test_restarts_begin_at_the_top_of_a_sequence():
    optimizer = optimizer_of()
    schedules = SETTINGS["first in a sequence"](optimizer, SIMPLE["restarts"])
    assert options_over(3, optimizer, schedules)[::4] == pytest.approx([1, 0.5, 1])


def test_states_from_other_releases_of_pytorch():
    optimizer = optimizer_of()
    schedule = lr.MultiStepLR(optimizer, [9])
    schedule.load_state_dict({"milestones": [2, 3], "gamma": 0.5, "last_epoch": 0, "verbose": 0})
    assert options_over(4, optimizer, [schedule])[::4] == [1, 1, 0.5, 0.25]
    schedule = lr.CyclicLR(optimizer_of(), 0, 4, 4)
    schedule.load_state_dict({"last_epoch": 2})
    schedule.step()
    assert schedule.get_last_lr() == [3, 3]


def test_the_state_of_another_sequence_is_refused():
    optimizer = optimizer_of()
    state = lr.ChainedScheduler([warm(optimizer), decay(optimizer)]).state_dict()
    with pytest.raises(ValueError, match="has 2 schedulers and this one has 1"):
        lr.ChainedScheduler([warm(optimizer)]).load_state_dict(state)
