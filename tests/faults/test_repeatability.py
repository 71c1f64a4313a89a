"""The same seed and thread count give the same bits. test_processes.py has other processes."""

import pytest

import autobit as torch
from autobit.targets.llvm.autotuning import ThreadTuner

from .training_jobs import MODES, Complex, Convolutions, Wide, digest


class WideConvolutions(Convolutions):
    shape = (33, 2, 31, 29)


class WideComplex(Complex):
    shape = (517, 67)


@pytest.fixture(autouse=True)
def three_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    yield
    torch.set_num_threads(before)


@pytest.mark.slow
@pytest.mark.parametrize("kind", [Wide, WideConvolutions, WideComplex])
def test_whether_a_program_uses_its_threads_changes_no_bit(kind, monkeypatch):
    found, asked = set(), []
    for threaded in True, False:
        answer = property(lambda self, x=threaded: asked.append(x) or x, lambda self, value: None)
        monkeypatch.setattr(ThreadTuner, "threaded", answer, raising=False)
        found.add(digest(kind, "whole step"))
    assert len(found) == 1
    assert set(asked) == {True, False}


@pytest.mark.parametrize("mode", MODES)
def test_what_ran_before_changes_no_bit(mode):
    class Unseen(Wide):
        shape = (101 + MODES.index(mode), 67)

    first = digest(Unseen, mode)
    for other in MODES:
        digest(Unseen, other, 3)
    assert digest(Unseen, mode) == first
