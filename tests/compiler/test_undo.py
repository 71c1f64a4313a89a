"""A replay that fails leaves what eager mode leaves, and takes the function's own handlers."""

import types

import pytest

import autobit as torch
from autobit import nn
from autobit.optim import lr_scheduler
from autobit.programs.backup import Backup

GOOD, BAD = [0, 2, 1], [0, 9, 1]


def _calls(step, *state):
    for indices in GOOD, GOOD, GOOD, GOOD, BAD, GOOD, BAD, BAD, GOOD, GOOD:
        try:
            yield step(torch.tensor(indices))
        except IndexError as error:
            yield str(error), error.__context__
        yield state, torch.rand(2)


def test_zero_grad_holds_when_a_bad_batch_is_skipped():
    weight = torch.zeros(3, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 1.0)

    @torch.compile(fullgraph=True)
    def gradients(index):
        optimizer.zero_grad()
        weight[index].sum().backward()

    for _ in range(4):
        gradients(torch.tensor([0]))
        optimizer.step()
    with pytest.raises(IndexError):
        gradients(torch.tensor([99]))
    optimizer.step()
    assert weight.tolist() == [-4, 0, 0]


@pytest.mark.parametrize("set_to_none", [False, True])
@pytest.mark.parametrize("failing", ["before", "between", "after"])
@pytest.mark.slow
def test_statistics_draws_gradients_and_flags(like_eager, trainer, failing, set_to_none):
    def script(compile):
        job, table = trainer(nn.BatchNorm1d(6), nn.Dropout(0.5), eps=0.1), torch.randn(3)
        scheduler = lr_scheduler.ExponentialLR(job.optimizer, 0.9)

        @compile
        def step(indices):
            job.model.train()
            job.optimizer.zero_grad(set_to_none)
            found = table[indices] if failing == "before" else None
            job.loss(*job.batch()).backward()
            found = table[indices] if failing == "between" else found
            job.optimizer.step()
            scheduler.step()
            found = table[indices] if failing == "after" else found
            job.model.eval()
            return found

        yield from _calls(step, job.model, job.optimizer, vars(scheduler)["_last_lr"])
        yield scheduler.last_epoch

    like_eager(script)


def test_a_written_argument_and_a_store(like_eager):
    def script(compile):
        state, total = types.SimpleNamespace(last=torch.zeros(3)), torch.zeros(3)

        @compile
        def step(total, indices):
            state.last = total.add_(1) * 2
            return total[indices]

        for output in _calls(lambda indices: step(total, indices), total):
            yield output, state.last

    like_eager(script)


def test_an_except_clause_is_taken_although_the_capture_did_not(like_eager):
    def script(compile):
        @compile
        def factor(matrix):
            try:
                return torch.linalg.cholesky(matrix)
            except RuntimeError:
                return torch.linalg.cholesky(matrix + 2 * torch.eye(2))

        for sign in 1, 1, 1, -1, 1:
            yield factor(torch.eye(2) * sign)

    like_eager(script)


def test_a_schedule_that_runs_out(like_eager, trainer):
    def script(compile):
        job = trainer()
        scheduler = lr_scheduler.OneCycleLR(job.optimizer, 0.1, total_steps=5)
        step = compile(lambda x, y: (job.train(x, y), scheduler.step(), job.model.zero_grad()))
        yield from job.run(step, 5)
        with pytest.raises(ValueError, match="step"):
            step(*job.batch())
        yield job.model, job.optimizer

    like_eager(script)


def test_a_scheduler_that_comes_to_change_what_the_step_reads(like_eager):
    def script(compile):
        weight, config = torch.zeros(1, requires_grad=True), types.SimpleNamespace(scale=1.0)
        optimizer = torch.optim.SGD([weight], 1.0)

        class Annealing(lr_scheduler.LRScheduler):
            def get_lr(self):
                if self.last_epoch == 5:
                    config.scale = 10.0
                return [1 / (1 + self.last_epoch)]

        scheduler = Annealing(optimizer)

        @compile
        def step():
            optimizer.zero_grad()
            (weight * config.scale).sum().backward()
            optimizer.step()
            scheduler.step()
            return weight.detach() * config.scale

        for _ in range(8):
            yield step(), scheduler.last_epoch

    like_eager(script)


@pytest.mark.parametrize(("last", "kept"), [(torch.linalg.det, 0), (torch.linalg.cholesky, 1)])
def test_state_is_backed_up_only_before_an_op_that_can_fail(monkeypatch, last, kept):
    state, backups, of = torch.eye(2), [], Backup.of
    monkeypatch.setattr(Backup, "of", lambda *args: backups.append(of(*args)) or backups[-1])
    step = torch.compile(lambda x: last(state.add_(x)), fullgraph=True)
    for n in range(2, 6):
        torch.testing.assert_close(step(torch.eye(2)), last(n * torch.eye(2)))
    assert {len(backup.refs) for backup in backups} == {kept}
