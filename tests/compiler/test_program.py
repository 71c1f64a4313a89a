"""What a recorded function becomes: its kernels, its calls back into Python, and its arena."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import autobit
from autobit.dispatch import OPS, Op


def replayed(function, *arguments):
    compiled = autobit.compile(function, fullgraph=True)
    compiled(*map(autobit.zeros_like, arguments))
    return compiled(*arguments), compiled.explain()


def test_identical_loops_share_a_kernel():
    def recurrence(state, weight):
        for _ in range(20):
            state = (state @ weight + 1).tanh()
        return state

    _, report = replayed(recurrence, autobit.ones(5, 8), autobit.ones(8, 8))
    assert (report.kernels, report.distinct_kernels) == (20, 1)
    assert report.arena_bytes <= 2 * 192


def test_views_and_bits_cost_no_kernel_and_no_memory():
    z = autobit.tensor([[1 + 2j, 3j], [4, 5 - 1j]])
    result, report = replayed(lambda z: (z.mH.neg_view() * z).imag * 2, z)
    assert result.tolist() == (2 * (-z.numpy().conj().T * z.numpy()).imag).tolist()
    _, report = replayed(lambda z: z.mH.neg_view() * z + 1, z)
    assert (report.kernels, report.arena_bytes, report.bits_folded) == (1, 0, 2)


@pytest.fixture
def planted():
    yield Op("planted", lambda x: (x[::-1] * 2, x.argsort()), ())
    del OPS["planted"]


def test_an_op_without_a_lowering_runs_between_kernels(planted):
    def function(x):
        doubled, order = planted.results((x + 1).neg_view())
        return doubled + order

    result, report = replayed(function, autobit.tensor([0.0, 2.0, 1.0]))
    assert result.tolist() == [-3, -4, -2]
    assert report.not_lowered == {"planted (it has no lowering)": 1}


def test_a_constant_of_a_dtype_that_has_no_generated_code():
    half = autobit.float16
    result, _ = replayed(
        lambda x: x + autobit.tensor([1, 2], dtype=half), autobit.ones(2, dtype=half)
    )
    assert result.tolist() == [2, 3]


def test_callers_on_several_threads_do_not_share_an_arena():
    function = autobit.compile(lambda x: (x @ x).T.sum(0) + x.sum(), fullgraph=True)
    function(autobit.zeros(96, 96))

    def work(n):
        x = autobit.full((96, 96), float(n))
        return all(np.all(function(x).numpy() == 96**2 * (n * n + n)) for _ in range(100))

    with ThreadPoolExecutor(3) as callers:
        assert all(callers.map(work, range(1, 7)))
