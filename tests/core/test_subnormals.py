import numpy as np
import pytest

import autobit as torch
from autobit.core import threads

TINY = 1e-39


@pytest.fixture
def flushing():
    assert torch.set_flush_denormal(True)
    yield
    torch.set_flush_denormal(False)


def nonzero_bits(x):
    return np.count_nonzero(x.numpy().view(np.int32))


@pytest.mark.parametrize("count", [3, 1 << 20])
def test_every_thread_follows_the_caller(count, monkeypatch):
    monkeypatch.setattr(threads, "_count", 2)
    x = torch.full((count,), TINY)
    for flushes in False, True, False:
        try:
            torch.set_flush_denormal(flushes)
            counts = {nonzero_bits(x * 2) for _ in range(20)}
        finally:
            torch.set_flush_denormal(False)
        assert counts == {0 if flushes else count}


def test_code_that_is_compiled_meanwhile_keeps_its_constants(flushing):
    function, x = torch.compile(lambda x: x + 3e-39, fullgraph=True), torch.zeros(4)
    assert [nonzero_bits(function(x)) for _ in range(2)] == [0, 0]
    torch.set_flush_denormal(False)
    assert function(x).tolist() == [np.float32(3e-39)] * 4


def test_it_takes_a_bool():
    with pytest.raises(TypeError, match="True or False"):
        torch.set_flush_denormal("no")
