"""A result takes the place of an operand that is done with, and only where that is safe."""

import numpy as np
import pytest

import autobit
from autobit.programs.program import Program

pytestmark = pytest.mark.usefixtures("vector_bytes")


def chain(x, w):
    """Each turn needs the sum of the last, so none is fused with another."""
    for _ in range(6):
        x = x * 0.5 + x.sum() * 1e-5
    return x.sum(0)


def residual(x, w):
    for _ in range(4):
        x = (x * 0.5 + x.sum() * 1e-5) @ w + x * (x.sum() * 1e-5)
    return x.sum(0)


def own_operand(x, w):
    y = x + x.sum() * 1e-5
    return (y @ w + y).sum(0)


def transposed(x, w):
    y = x + x.sum() * 1e-5
    z = y + y.T * (y.sum() * 1e-5)
    return (z * z.sum()).sum(0)


def shifted(x, w):
    y = (x + x.sum() * 1e-5).reshape(-1)
    z = y[1:] + y[:-1] * (y.sum() * 1e-5)
    return z * z.sum()


def needed_later(x, w):
    y = x + x.sum() * 1e-5
    z = y * y.sum()
    return z * (z.sum() * 1e-9) + y


def two_results(x, w):
    y = x + x.sum() * 1e-5
    total = y.sum() * 1e-5
    first, second = y * total, y - total
    return first * second.sum() + second * first.sum()


@pytest.mark.parametrize("thread_count", [1, 2])
@pytest.mark.parametrize(
    ("side", "dtype"), [(128, "float32"), (131, "float32"), (131, "complex64")]
)
@pytest.mark.parametrize(
    "function", [chain, residual, own_operand, transposed, shifted, needed_later, two_results]
)
def test_the_values_are_numpys(function, side, dtype, thread_count, replay):
    x, w = np.random.default_rng(0).random((2, side, side)).astype(dtype)
    w /= side
    actual = replay(function, autobit.tensor(x), autobit.tensor(w), thread_count=thread_count)
    np.testing.assert_allclose(actual.numpy(), function(x, w), rtol=2e-4)


def test_a_chain_takes_the_room_of_one():
    compiled, x = autobit.compile(chain, fullgraph=True), autobit.ones(256, 256)
    for _ in range(2):
        compiled(x, None)
    assert x.nbytes <= compiled._latest.program.compiled.memory.arena_bytes < 1.5 * x.nbytes


def test_memory_that_a_call_lends_is_not_taken_over():
    compiled, x = autobit.compile(chain, fullgraph=True), np.ones((256, 512), "float32")
    compiled(autobit.tensor(x), None)
    recorded = compiled._latest.program
    given = [*recorded._places]
    program = Program(recorded.calls, given[:1], given[1:], borrows=True)
    total, scratch = np.empty(512, "float32"), [np.empty_like(x) for _ in program.scratch]
    program((x, total, *scratch))
    assert scratch
    np.testing.assert_allclose(total, chain(x, None), rtol=2e-4)
