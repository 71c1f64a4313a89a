"""The backward pass grows with the work of the forward pass, and no faster."""

import weakref

import numpy as np
import pytest

import autobit as ab
from autobit.testing import assert_close
from autobit.testing.recording import Record, recording

WIDTH = 8


class Elements(Record):
    """Counts the elements that ops write."""

    count = 0

    def execute(self, op, operands, params, target):
        result = super().execute(op, operands, params, target)
        written = result if target is None else target
        if op.bits.name != "FALL_THROUGH":
            self.count += written.numel()
        return result


def unbound(x):
    return sum(n * row for n, row in enumerate(x.unbind()))


def indexed(x):
    return sum(n * x[n] for n in range(len(x)))


def written(x):
    buffer = ab.zeros(WIDTH, len(x), dtype=x.dtype).T.clone()
    for n, row in enumerate(x):
        buffer[n] = n * row
    return buffer.sum(0)


def accumulated(x):
    buffer = ab.zeros_like(x)
    for n in range(1, len(x)):
        buffer[n] = buffer[n - 1] + n * x[n]
    return buffer[-1]


def through_early_views(x):
    buffer = ab.zeros_like(x)
    return sum(n * row.add_(x[n]) for n, row in enumerate(list(buffer.neg_view())))


@pytest.mark.parametrize("f", [unbound, indexed, written, accumulated, through_early_views])
@pytest.mark.parametrize("rows", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_row_by_row_is_linear(f, rows):
    x = ab.ones(rows, WIDTH, dtype=ab.float64, requires_grad=True)
    loss = f(x).sum()
    with recording(Elements()) as elements:
        loss.backward()
    assert elements.count < 12 * x.numel()
    assert_close(x.grad.numpy(), np.arange(rows, dtype=float)[:, None].repeat(WIDTH, 1))


@pytest.mark.parametrize("watch", ["retain", "input", "seed"])
def test_a_gradient_that_others_hold_is_not_written(watch):
    x = ab.ones(3, requires_grad=True)
    buffer, seed = ab.zeros(3), ab.tensor([1.0, 2.0, 3.0])
    buffer[0] = x[0]
    buffer[1] = x[1]
    if watch == "seed":
        ab.autograd.backward([buffer, buffer[2]], [seed, seed[0]])
        assert seed.tolist() == [1, 2, 3]
    elif watch == "retain":
        buffer.retain_grad()
        (buffer[1] + buffer[0]).backward()
        assert buffer.grad.tolist() == [1, 1, 0]
    else:
        assert ab.autograd.grad(buffer[1] + buffer[0], [buffer, x])[0].tolist() == [1, 1, 0]


@pytest.mark.slow
def test_a_million_ops_need_no_recursion():
    y = x = ab.tensor(1.0, dtype=ab.float64, requires_grad=True)
    first = weakref.ref((y := y + x).grad_fn)
    for _ in range(999_999):
        y = y + x
    assert ab.autograd.grad(y, x, retain_graph=True)[0].item() == 1_000_001
    del y
    assert first() is None
