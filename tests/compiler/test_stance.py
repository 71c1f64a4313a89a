import pytest

import autobit as torch
from autobit.compiler import set_stance
from autobit.core.modes import current


@pytest.fixture(autouse=True)
def _back_to_default():
    yield
    set_stance("default")


@pytest.fixture
def double():
    return torch.compile(lambda x: x * 2)


def replays_after(function, size=2):
    for _ in range(2):
        assert function(torch.ones(size)).tolist() == [2] * size
    return function.explain().replays


def test_as_a_function_a_block_and_a_decorator(double):
    decorated = set_stance("force_eager")(replays_after)
    assert replays_after(double) == 1
    assert decorated(double) == 1
    with set_stance("force_eager"):
        with set_stance("default"):
            assert replays_after(double) == 3
        assert replays_after(double) == 3
    assert replays_after(double) == 5
    set_stance("force_eager")
    assert replays_after(double) == 5
    set_stance()
    assert replays_after(double) == 7


def test_force_eager_switches_the_stream_off_and_never_warns(defer):
    defer("always")
    reads = torch.compile(lambda x: (x * 2).sum().item())

    def ops_fused():
        before = current.pulse.ops_fused
        assert [reads(torch.ones(2)) for _ in range(8)] == [4] * 8
        return current.pulse.ops_fused - before

    assert ops_fused()
    with set_stance("force_eager"):
        assert not ops_fused()
    assert ops_fused()


def test_eager_on_recompile(double):
    replays_after(double)
    with set_stance("eager_on_recompile"):
        assert replays_after(double, size=3) == 1
        assert replays_after(double) == 3


def test_fail_on_recompile(double, trainer):
    job = trainer()
    step = torch.compile(job.train)
    step(*job.batch())  # a set-up, which one more capture completes
    replays_after(double)
    with set_stance("fail_on_recompile"):
        assert replays_after(double) == 3
        step(*job.batch())
        with pytest.raises(RuntimeError, match="recompile under the stance 'fail_on_recompile'"):
            double(torch.ones(3))


@pytest.mark.parametrize("stance", ["eager_then_compile", "aot_eager_then_compile"])
def test_the_first_call_is_eager_anyway(double, stance):
    with set_stance(stance):
        assert replays_after(double) == 1


def test_a_function_that_sets_it_is_not_replayed():
    with pytest.raises(RuntimeError, match="sets the compiler's stance"):
        torch.compile(set_stance("force_eager")(torch.sin), fullgraph=True)(torch.ones(2))


def test_bad_arguments():
    with pytest.raises(RuntimeError, match="got 'eager'; pass one of default, force_eager"):
        set_stance("eager")
    with pytest.raises(RuntimeError, match="force_backend"):
        set_stance("force_eager", force_backend="eager")
