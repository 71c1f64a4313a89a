import pytest

from autobit.compiler.pacing import Pacing


def share_threaded(pacing, runs, threaded_seconds):
    choices = []
    for _ in range(runs):
        choices.append(pacing.threaded)
        pacing.report(threaded_seconds if pacing.threaded else 1.0)
    return sum(choices) / runs


@pytest.mark.parametrize(("seconds", "share"), [(0.6, 1), (1.5, 0)])
def test_the_quicker_way_gets_nearly_all_runs(seconds, share):
    assert share_threaded(Pacing(), 2000, seconds) == pytest.approx(share, abs=0.03)


def test_a_change_of_winner_is_noticed():
    pacing = Pacing()
    for seconds, share in (0.6, 1), (1.5, 0), (0.6, 1):
        share_threaded(pacing, 300, seconds)
        assert share_threaded(pacing, 2000, seconds) == pytest.approx(share, abs=0.03)


def test_threads_that_start_to_lose_are_dropped_at_once():
    pacing = Pacing()
    share_threaded(pacing, 2000, 0.6)
    assert share_threaded(pacing, 50, 2.5) < 0.3


def test_a_slow_run_now_and_then_does_not_change_the_winner():
    pacing, threaded = Pacing(), 0
    for run in range(2000):
        threaded += pacing.threaded
        pacing.report(1.0 if not pacing.threaded else 0.6 if run % 3 else 50.0)
    assert threaded > 1940
