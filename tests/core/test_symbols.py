"""What is worked out on symbols holds for every set of sizes that passes its guards."""

import itertools
import operator

import pytest
from hypothesis import given, settings, strategies as st

from autobit.core.patterns import fitted
from autobit.core.substitution import substituted
from autobit.core.symbols import Scope, Unsized, all_hold

OPERATIONS = [
    *(operator.add, operator.sub, operator.mul, operator.floordiv, operator.mod, min, max),
    *(lambda x, y: int(x == y), lambda x, y: abs(x) + (x < y), lambda x, y: x + len(range(y % 3))),
]
programs = st.recursive(
    st.sampled_from(["a", "b"]) | st.integers(-3, 8),
    lambda parts: st.tuples(st.sampled_from(OPERATIONS), parts, parts),
    max_leaves=7,
)


def run(program, a, b):
    if type(program) is tuple:
        return program[0](*(run(x, a, b) for x in program[1:]))
    return {"a": a, "b": b}.get(program, program)


def outcome(program, *sizes):
    try:
        return run(program, *sizes)
    except ZeroDivisionError:
        return "error"


@settings(max_examples=150, derandomize=True, deadline=None)
@given(programs, st.tuples(st.integers(2, 9), st.integers(2, 9)))
def test_a_result_holds_wherever_its_guards_do(program, sample):
    scope = Scope(sample)
    found = outcome(program, *scope.symbols)
    holds = all_hold(scope.guards)
    assert holds(sample)
    for sizes in filter(holds, itertools.product(range(2, 10), repeat=2)):
        assert substituted(found, sizes) == outcome(program, *sizes)


def test_what_holds_for_all_sizes_needs_no_guard():
    scope = Scope([5, 7])
    a, b = scope.symbols
    assert a * b > a > 1 and a != 1 and (12 * a * b - 12 * b) // (a - 1) == 12 * b
    assert not scope.guards


def test_a_use_as_a_number_pins_a_size():
    scope = Scope([5])
    assert [0] * scope.symbols[0] == [0] * 5
    assert scope.is_pinned and not all_hold(scope.guards)([6])
    with pytest.raises(Unsized):
        range(Scope([5], is_strict=True).symbols[0])


def test_fractions_round_as_they_would():
    (n,) = Scope([5]).symbols
    assert substituted(0.1 * n / (n - 1), (7,)) == 0.1 * 7 / 6


def test_a_pattern_finds_how_integers_follow_from_each_other():
    def integers(n, m):
        return [n, 40, n - 1, 8 * n + 8, m, 4 * n * m]

    pattern = fitted([((), integers(*x)) for x in [(5, 9), (11, 4), (7, 13)]])
    assert pattern.sizes_for((), integers(20, 3)) == (20, 3)
    assert pattern.sizes_for((), [20, 41, *integers(20, 3)[2:]]) is None
    assert pattern.sizes_for((), integers(20, 1)) is None
