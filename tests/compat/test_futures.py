import threading

import pytest

from autobit import futures


def test_results_arrive_from_another_thread():
    first = futures.Future()
    second = first.then(lambda done: done.value() + 1)
    with pytest.raises(RuntimeError, match="not been set"):
        first.value()
    threading.Thread(target=first.set_result, args=(1,)).start()
    assert futures.wait_all([first, second, futures.fork(max, 2, 3)]) == [1, 2, 3]
    assert futures.wait_all([]) == []
    with pytest.raises(RuntimeError, match="already been set"):
        first.set_result(0)


def test_errors_are_passed_on():
    failed = futures.Future()
    collected, following = futures.collect_all([failed]), failed.then(futures.wait)
    failed.set_exception(KeyError("lost"))
    with pytest.raises(KeyError):
        collected.wait()
    with pytest.raises(RuntimeError, match="KeyError"):
        following.wait()
