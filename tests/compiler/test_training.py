"""Whole training steps leave what eager mode leaves."""

import copy

import pytest

import autobit as torch
from autobit import nn
from autobit.compiler.capture.session import Capture
from autobit.optim import lr_scheduler

SCHEDULES = {
    "step": lambda optimizer: lr_scheduler.StepLR(optimizer, 3, 0.5),
    "lambda": lambda optimizer: lr_scheduler.LambdaLR(optimizer, lambda n: 1 / (1 + n)),
    "one_cycle": lambda optimizer: lr_scheduler.OneCycleLR(optimizer, 0.1, total_steps=30),
}


@pytest.mark.parametrize("name", ["SGD", "Adam", "AdamW", "RMSprop", "Adagrad", "Adadelta"])
def test_a_rate_edited_by_hand_needs_no_recompile(like_eager, trainer, name):
    def script(compile):
        job = trainer(optimizer=getattr(torch.optim, name))
        step = compile(job.train)
        for n in range(8):
            job.optimizer.param_groups[0]["lr"] = 0.01 * (n + 1)
            yield from job.run(step, 1)

    assert like_eager(script)[0].explain().replays == 6


@pytest.mark.parametrize("inside", [False, True])
@pytest.mark.parametrize("schedule", SCHEDULES.values(), ids=SCHEDULES)
def test_schedulers(like_eager, trainer, schedule, inside):
    def script(compile):
        job, settings = trainer(), {"lr": 0.05, "scale": 2.0}
        scheduler = schedule(job.optimizer)

        @compile
        def step(x, y):
            loss = job.train(x * settings["scale"], y)
            if inside:
                scheduler.step()
            return loss

        for _ in range(8):
            yield from job.run(step, 1)
            if not inside:
                scheduler.step()
            yield scheduler.last_epoch, scheduler.get_last_lr()

    assert like_eager(script)[0].explain().replays == 6


def test_a_step_that_reads_the_rate_follows_it(like_eager, trainer):
    def script(compile):
        job, key = trainer(), "lr"
        step = compile(lambda x, y: job.train(x, y) * job.optimizer.param_groups[0][key])
        yield from job.run(step)
        job.optimizer.param_groups[0]["lr"] = 0.2
        yield from job.run(step)

    like_eager(script)


def _load_model(job):
    job.model.load_state_dict({k: v + 1 for k, v in job.model.state_dict().items()})


def _load_optimizer(job):
    state = copy.deepcopy(job.optimizer.state_dict())
    state["state"][0]["exp_avg"] += 1
    job.optimizer.load_state_dict(state)


def _add_layer(job):
    job.model.append(nn.Linear(3, 3))
    job.optimizer.add_param_group({"params": job.model[-1].parameters()})


CHANGES = {
    "eval": lambda job: job.model.eval(),
    "reseed": lambda job: torch.manual_seed(5),
    "rng_state": lambda job: torch.set_rng_state(torch.Generator().get_state()),
    "dropout_rate": lambda job: setattr(job.model[2], "p", 0.1),
    "freeze": lambda job: job.model[0].requires_grad_(False),
    "replace_layer": lambda job: job.model.__setitem__(3, nn.Sigmoid()),
    "replace_weight": lambda job: setattr(job.model[4], "bias", nn.Parameter(torch.ones(3))),
    "rebind_data": lambda job: setattr(job.model[0].weight, "data", torch.randn(6, 4)),
    "write_data": lambda job: job.model[0].weight.data.mul_(2),
    "rebind_buffer": lambda job: setattr(job.model[1], "running_mean", torch.ones(6)),
    "patch_forward": lambda job: setattr(job.model[3], "forward", torch.sin),
    "load_model": _load_model,
    "load_optimizer": _load_optimizer,
    "reset_optimizer": lambda job: job.optimizer.state.clear(),
    "new_optimizer": lambda job: setattr(job, "optimizer", torch.optim.SGD(job.model.parameters())),
    "weight_decay": lambda job: job.optimizer.param_groups[0].update(weight_decay=0.5),
    "maximize": lambda job: job.optimizer.param_groups[0].update(maximize=True),
    "add_layer": _add_layer,
    "forward_hook": lambda job: job.model[3].register_forward_hook(lambda m, x, y: y * 2),
    "pre_hook": lambda job: job.model.register_forward_pre_hook(lambda m, x: x[0] + 1),
    "backward_hook": lambda job: job.model[3].register_full_backward_hook(lambda m, x, y: (-x[0],)),
    "tensor_hook": lambda job: job.model[0].weight.register_hook(lambda grad: -grad),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
@pytest.mark.slow
def test_a_change_between_steps_is_followed(like_eager, trainer, change):
    def script(compile):
        # A large eps, since before a batch norm the gradient of a bias is only rounding noise.
        job = trainer(nn.BatchNorm1d(6), nn.Dropout(0.5), eps=0.1)
        step = compile(job.train)
        yield from job.run(step, 3)
        change(job)
        yield from job.run(step)

    like_eager(script)


def test_a_hook_that_is_removed_or_joined_by_another(like_eager, trainer):
    def script(compile):
        job = trainer()
        step, weight = compile(job.train), job.model[0].weight
        first = weight.register_hook(lambda grad: -grad)
        yield from job.run(step)
        weight.register_hook(lambda grad: grad + 1)
        yield from job.run(step)
        first.remove()
        yield from job.run(step)

    like_eager(script)


def test_epochs_of_slices_with_a_shorter_last_batch(like_eager, trainer):
    def script(compile):
        job = trainer(optimizer=torch.optim.SGD, momentum=0.9)
        step, (xs, ys) = compile(job.train), job.batch(13)
        for _ in range(3):
            for start in range(0, 13, 5):
                yield step(xs[start : start + 5], ys[start : start + 5]), job.model

    like_eager(script)


def test_steps_that_switch_the_mode_themselves(like_eager, trainer):
    def script(compile):
        job = trainer(nn.Dropout(0.5))

        @compile
        def train(x, y):
            job.model.train()
            return job.train(x, y)

        @compile
        @torch.no_grad()
        def evaluate(x, y):
            job.model.eval()
            return job.loss(x, y)

        for _ in range(20):
            yield from job.run(train, 2)
            yield from job.run(evaluate, 1)

    like_eager(script)


@pytest.mark.parametrize("set_to_none", [False, True])
def test_accumulation_and_clipping(like_eager, trainer, set_to_none):
    def script(compile):
        job = trainer()

        @compile
        def step(x, y, update):
            job.loss(x, y).backward()
            if update:
                norm = nn.utils.clip_grad_norm_(job.model.parameters(), 0.1)
                job.optimizer.step()
                job.optimizer.zero_grad(set_to_none=set_to_none)
                return norm

        for n in range(12):
            yield step(*job.batch(), update=n % 3 == 2), job.model
            yield job.model[0].weight.grad

    like_eager(script)


def test_a_gradient_is_never_overwritten_by_a_later_step(like_eager, trainer):
    def script(compile):
        job = trainer()
        step = compile(job.train)
        for _ in range(5):
            yield step(*job.batch()), job.model[0].weight.grad

    like_eager(script)


def test_a_closure_and_a_moving_average(like_eager, trainer):
    def script(compile):
        job = trainer()
        average = copy.deepcopy(job.model).requires_grad_(False)

        @compile
        def step(x, y):
            def closure():
                job.optimizer.zero_grad()
                loss = job.loss(x, y)
                loss.backward()
                return loss

            loss = job.optimizer.step(closure)
            for mean, weight in zip(average.parameters(), job.model.parameters()):
                mean.data.mul_(0.9).add_(weight.data, alpha=0.1)
            return loss

        for output in job.run(step):
            yield output, average

    like_eager(script)


def test_two_optimizers_that_freeze_each_other(like_eager):
    def script(compile):
        maker, critic = nn.Linear(2, 4), nn.Sequential(nn.Linear(4, 3), nn.Tanh())
        optimizers = [torch.optim.Adam(x.parameters(), 0.01) for x in (maker, critic)]

        def descend(optimizer, loss):
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
            return loss

        @compile
        def criticise(real, fake):
            critic.requires_grad_(True)
            between = (real + fake.detach()).requires_grad_()
            (slope,) = torch.autograd.grad(critic(between).sum(), between, create_graph=True)
            return descend(optimizers[1], critic(real).mean() + slope.square().mean())

        @compile
        def make():
            critic.requires_grad_(False)
            return descend(optimizers[0], critic(maker(torch.randn(5, 2))).mean())

        for _ in range(5):
            yield criticise(torch.randn(5, 4), maker(torch.randn(5, 2))), make(), maker, critic
            yield critic[0].weight.requires_grad

    like_eager(script)


def test_a_custom_function_and_what_it_closes_over(like_eager, trainer):
    def script(compile):
        job, strength = trainer(), 1.0

        class Reverse(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x):
                return x * strength

            @staticmethod
            def backward(ctx, grad):
                return -grad

        weight = torch.ones(4, requires_grad=True)
        step = compile(lambda x, y: torch.autograd.grad(Reverse.apply(x * weight).sum(), weight))
        double = compile(lambda x, y: Reverse.apply(x))
        for strength in (1.0, 3.0):  # noqa: B007
            yield from job.run(step)
            yield from job.run(double)

    like_eager(script)


def test_a_hand_written_optimizer(like_eager, trainer):
    class Signs(torch.optim.Optimizer):
        def __init__(self, params, lr):
            super().__init__(params, {"lr": lr})

        @torch.no_grad()
        def step(self):
            for group in self.param_groups:
                for weight in group["params"]:
                    if not hasattr(weight, "trend"):
                        weight.trend = torch.zeros_like(weight)
                    weight.data -= group["lr"] * weight.trend.add_(weight.grad)

    def script(compile):
        job = trainer(optimizer=Signs)
        step = compile(job.train)
        yield from job.run(step)
        job.optimizer.param_groups[0]["lr"] = 0.5
        yield from job.run(step)

    like_eager(script)


@pytest.mark.parametrize("bad", ["index", "label"])
def test_a_bad_index_raises_the_eager_error_and_changes_nothing(like_eager, trainer, bad):
    def script(compile):
        job, table = trainer(), nn.Embedding(7, 4)
        job.optimizer.add_param_group({"params": table.parameters()})
        scheduler = lr_scheduler.ExponentialLR(job.optimizer, 0.9)

        @compile
        def step(tokens, y):
            job.optimizer.zero_grad()
            job.loss(table(tokens), y).backward()
            job.optimizer.step()
            scheduler.step()

        good = torch.tensor([0, 2, 1])
        for _ in range(4):
            step(good, good.clone())
        with pytest.raises(IndexError) as caught:
            step(good + 5 * (bad == "index"), good + 5 * (bad == "label"))
        yield str(caught.value), job.model.state_dict(), table.state_dict(), job.optimizer
        yield step(good, good.clone()), job.model, table

    like_eager(script)


@pytest.mark.parametrize("before_the_update", [False, True])
def test_a_plateau_scheduler_steps_on_the_loss(like_eager, trainer, before_the_update):
    def script(compile):
        job = trainer()
        plateau = torch.optim.lr_scheduler.ReduceLROnPlateau(job.optimizer, factor=0.5, patience=0)

        @compile
        def step(x, y):
            if before_the_update:
                plateau.step(job.loss(x, y))
                return job.train(x, y)
            plateau.step(loss := job.train(x, y))
            return loss

        yield from job.run(step, 12)
        assert plateau.last_epoch == 12
        assert plateau.get_last_lr()[0] < 0.02

    like_eager(script)


class LongStep:
    """The gradient is `turns`, so that Adam moves the weight by its rate in each step."""

    def __init__(self, make_optimizer=torch.optim.Adam, turns=1100, reads=False):
        self.weight = weight = torch.zeros(2, dtype=torch.float64, requires_grad=True)
        optimizer = make_optimizer([weight], lr=0.125)

        def step(x):
            optimizer.zero_grad()
            for _ in range(turns):
                x = x + weight
            x.sum().backward()
            optimizer.step()
            return x.sum().item() if reads else None

        self.step, self.x = step, torch.zeros(2, dtype=torch.float64)


def test_a_long_set_up_is_not_observed_to_its_end(monkeypatch):
    counts, variant = [], Capture.variant

    def counted(capture, result):
        counts.append(len(capture._recorder.calls))
        return variant(capture, result)

    monkeypatch.setattr(Capture, "variant", counted)
    job = LongStep(turns=2500)
    step = torch.compile(job.step)
    for _ in range(4):
        step(job.x)
    assert counts[0] < 2500 < counts[1] and step.explain().replays == 2
    assert job.weight.tolist() == pytest.approx([-0.5] * 2)


def test_a_long_step_with_nothing_to_set_up_is_captured_on_its_first_call():
    job = LongStep(torch.optim.SGD)
    step = torch.compile(job.step)
    step(job.x)
    assert step.explain().ops_recorded > 2200 and job.weight.tolist() == [-137.5] * 2


def test_a_long_set_up_still_raises_on_the_first_call_with_fullgraph():
    job = LongStep(reads=True)
    with pytest.raises(RuntimeError, match="item"):
        torch.compile(job.step, fullgraph=True)(job.x)


def test_a_long_step_that_cannot_be_replayed_says_why():
    job = LongStep(reads=True)
    step = torch.compile(job.step)
    totals = [step(job.x) for _ in range(3)]
    assert totals == pytest.approx([0, -275, -550]) and "item" in step.explain()
