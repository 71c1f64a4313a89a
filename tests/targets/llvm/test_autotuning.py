import pytest

from autobit.targets.llvm.autotuning import ThreadTuner


def share_threaded(tuner, runs, threaded_seconds):
    choices = []
    for _ in range(runs):
        choices.append(tuner.threaded)
        tuner.report(threaded_seconds if tuner.threaded else 1.0)
    return sum(choices) / runs


@pytest.mark.parametrize(("seconds", "share"), [(0.6, 1), (1.5, 0)])
def test_the_quicker_way_gets_nearly_all_runs(seconds, share):
    assert share_threaded(ThreadTuner(), 2000, seconds) == pytest.approx(share, abs=0.03)


def test_a_change_of_winner_is_noticed():
    tuner = ThreadTuner()
    for seconds, share in (0.6, 1), (1.5, 0), (0.6, 1):
        share_threaded(tuner, 300, seconds)
        assert share_threaded(tuner, 2000, seconds) == pytest.approx(share, abs=0.03)


def test_threads_that_start_to_lose_are_dropped_at_once():
    tuner = ThreadTuner()
    share_threaded(tuner, 2000, 0.6)
    assert share_threaded(tuner, 50, 2.5) < 0.3


def test_a_slow_run_now_and_then_does_not_change_the_winner():
    tuner, threaded = ThreadTuner(), 0
    for run in range(2000):
        threaded += tuner.threaded
        tuner.report(1.0 if not tuner.threaded else 0.6 if run % 3 else 50.0)
    assert threaded > 1940


def test_threads_that_win_by_much_are_seldom_questioned():
    assert share_threaded(ThreadTuner(), 64, 0.55) == 63 / 64
