"""A step that returns tensors whose tape it has used up is replayed whole."""

import pytest

import autobit as torch


def test_a_loss_whose_tape_the_step_has_freed(trainer):
    job = trainer()
    step = torch.compile(job.train, fullgraph=True)
    for _ in range(4):
        loss = step(*job.batch())
        assert loss.requires_grad and loss.grad_fn is not None
        with pytest.raises(RuntimeError, match="second time"):
            loss.backward()
        with pytest.raises(RuntimeError, match="second time"):
            torch.autograd.grad(loss, job.model[0].weight, allow_unused=True)
    assert step.explain().replays == 2


def test_a_sum_with_its_terms_and_a_view(like_eager, trainer):
    def script(compile):
        job = trainer()

        @compile
        def step(x, y):
            job.optimizer.zero_grad()
            scores = job.model(x)
            fit, penalty = torch.nn.functional.cross_entropy(scores, y), scores.square().mean()
            (loss := fit + penalty).backward()
            job.optimizer.step()
            return loss, fit, penalty, loss / 2, scores, scores[:, 0]

        for _ in range(4):
            yield (results := step(*job.batch()))
            for result in results:
                with pytest.raises(RuntimeError, match="second time"):
                    result.sum().backward()

    like_eager(script)


def test_a_retained_tape_that_the_update_has_spoilt():
    weight = torch.ones(2, requires_grad=True)
    optimizer = torch.optim.SGD([weight], 0.1)

    @torch.compile(fullgraph=True)
    def step():
        optimizer.zero_grad()
        (loss := weight.square().sum()).backward(retain_graph=True)
        optimizer.step()
        return loss

    for _ in range(3):
        with pytest.raises(RuntimeError, match="inplace"):
            step().backward()
    assert step.explain().replays


def test_a_tape_that_can_be_used_again_is_left_to_the_stream():
    weight = torch.ones(2, requires_grad=True)

    @torch.compile(fullgraph=True)
    def step():
        weight.grad = None
        (loss := weight.square().sum()).backward(retain_graph=True)
        return loss

    for _ in range(3):
        step().backward()
        assert weight.grad.tolist() == [4, 4]
    assert "is deferred" in step.explain()
