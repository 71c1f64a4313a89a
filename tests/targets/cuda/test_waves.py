"""Tasks that share a launch give what they give one after another."""

import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

import autobit as ab
from autobit.core.modes import current
from autobit.programs import instance
from autobit.testing.checks.deferred import deferring_set_to

from ...test_random_programs import EXAMPLES, OPTIONS, STEP, check


@pytest.mark.slow
@settings(max_examples=max(EXAMPLES // 30, 1))
@given(OPTIONS, st.lists(STEP, min_size=4, max_size=12))
def test_random_views_and_writes(options, steps):
    with ab.device("cuda"), deferring_set_to("always"):
        before = current.pulse.ops_fused
        for _ in range(3):
            check(options, steps)
    assert current.pulse.ops_fused > before


def test_independent_work_shares_a_launch():
    def function(*tensors):
        return [x.sin() if n % 2 else x.sum(0) for n, x in enumerate(tensors)]

    values = [np.arange(n * 150.0).reshape(n, 150) for n in range(2, 9)]
    compiled = ab.compile(function, fullgraph=True)
    for _ in range(2):
        found = compiled(*[ab.tensor(x, device="cuda") for x in values])
    for n, x in enumerate(values):
        np.testing.assert_allclose(found[n].cpu(), np.sin(x) if n % 2 else x.sum(0), 1e-12, 1e-12)
    assert compiled.explain().kernels == 1


def test_writes_to_one_tensor_keep_their_order():
    def function(x, table):
        seen = []
        for n in range(40):
            table[n % 5 : n % 5 + 2] = x[n]
            seen.append(table[(3 * n) % 6] * 2)
        return seen

    values, expected = np.arange(40 * 300.0).reshape(40, 300), np.zeros((6, 300))
    compiled, x = ab.compile(function, fullgraph=True), ab.tensor(values, device="cuda")
    for _ in range(2):
        found = compiled(x, table := x.new_zeros(6, 300))
    np.testing.assert_array_equal(ab.stack(found).cpu(), function(values, expected))
    np.testing.assert_array_equal(table.cpu(), expected)


def test_a_failed_check_stops_the_writes_after_it_and_no_others():
    def function(before, index, after):
        before.add_(1)
        picked = before[index]
        after.add_(1)
        return picked

    compiled, (before, after) = ab.compile(function), [ab.zeros(600, device="cuda") for _ in "12"]
    for _ in range(3):
        compiled(before, ab.tensor([5], device="cuda"), after)
    with pytest.raises(IndexError, match="600"):
        compiled(before, ab.tensor([600], device="cuda"), after)
    assert before.tolist() == [4] * 600 and after.tolist() == [3] * 600


def test_a_run_goes_on_after_each_check_that_is_mended(monkeypatch):
    def function(x, y, total):
        sines, first, second = x.sign().sin(), x.norm(), y.norm()
        total.add_(sines.sum())
        return first / second * sines.cos()

    failures, handle = [], instance._handle_failure
    monkeypatch.setattr(instance, "_handle_failure", lambda *x: failures.append(handle(*x)))
    compiled, ones = ab.compile(function, fullgraph=True), ab.ones(400, dtype=ab.double).cuda()
    total = ones.new_zeros(())
    for scale in 1.0, 1.0, 1e200:  # whose square overflows
        found = compiled(ones * 6 * scale, ones * 2 * scale, total)
        np.testing.assert_allclose(found.cpu(), 3 * np.cos(np.sin(1)), 1e-12)
    assert total.item() == pytest.approx(1200 * np.sin(1)) and len(failures) == 2
