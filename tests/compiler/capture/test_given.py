"""A list or a dict that was passed in comes back as itself, as in eager mode."""

from typing import NamedTuple

import pytest

import autobit as torch
from autobit.compiler import CompileWarning


def test_a_replay_returns_its_own_callers():
    @torch.compile(fullgraph=True)
    def step(batch, *, extra):
        return 1, batch, {**batch, "y": batch["x"] * 2}, extra[1]

    for n in range(3):
        batch, extra = {"x": torch.tensor(float(n)), "names": ["a"]}, (0, [torch.ones(1)])
        one, same, merged, inner = step(batch, extra=extra)
        assert same is batch and merged["names"] is batch["names"] and inner is extra[1]
        assert (one, merged["x"].item(), merged["y"].item()) == (1, n, 2 * n)
    assert step.explain().replays == 2


def test_a_named_tuple_with_subscripts_of_its_own():
    class Batch(NamedTuple):
        names: list

        def __getitem__(self, rows):
            return Batch(self.names[rows])

    step = torch.compile(lambda batch: batch.names, fullgraph=True)
    assert all(step(Batch(names)) is names for names in (["a"], ["a"], ["a"]))
    assert step.explain().replays == 2


@pytest.mark.parametrize("is_state", [False, True])
@pytest.mark.usefixtures("never_deferred")
def test_one_that_came_in_two_ways_runs_eagerly(is_state):
    kept = [1]
    step = torch.compile((lambda a, b: kept) if is_state else (lambda a, b: b))
    with pytest.warns(CompileWarning, match="given in two ways"):
        step(kept, [1] if is_state else kept)
    assert step([1], other := [1]) is (kept if is_state else other)
