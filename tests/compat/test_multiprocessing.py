import os
import time
from multiprocessing.reduction import ForkingPickler

import pytest

import autobit as ab
from autobit import multiprocessing as mp

pytestmark = pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")


@pytest.fixture(
    params=[
        pytest.param("fork", marks=pytest.mark.posix),
        pytest.param("spawn", marks=pytest.mark.slow),
    ]
)
def method(request, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)  # where a new process finds this module
    return request.param


def write(rank, rows, other_view, inbox, private):
    rows[rank].data += rank + 1
    assert type(rows) is ab.nn.Parameter and rows.requires_grad
    assert other_view[rank].tolist() == [-rank - 1] * 2
    inbox.get(timeout=60).add_(5)
    private.add_(1)


def test_children_write_to_shared_memory(method):
    rows, sent, private = ab.nn.Parameter(ab.zeros(2, 2)), ab.zeros(3), ab.zeros(1)
    column, inbox = rows.detach()[:, 1], mp.get_context(method).Queue()
    rows.share_memory_()
    for part in sent.share_memory_()[1:].split(1):
        inbox.put(part)
    args = rows, rows.detach()._neg_view(), inbox, private
    assert mp.start_processes(write, args, 2, start_method=method) is None
    inbox.close()
    inbox.join_thread()
    assert (column.tolist(), sent.tolist(), private.tolist()) == ([1, 2], [0, 5, 5], [0])


def test_memory_that_comes_back_is_the_same():
    x = ab.arange(4.0).share_memory_()
    assert ForkingPickler.loads(ForkingPickler.dumps(x[1:])).data_ptr() == x.data_ptr() + 4


@pytest.mark.slow
@pytest.mark.posix
def test_a_deferred_loop_sees_what_a_child_writes():
    def serve(rank, scale, pipe):
        while step := pipe.recv():
            scale.fill_(step)
            pipe.send(None)

    scale, weight = ab.zeros(3).share_memory_(), ab.zeros(3, requires_grad=True).share_memory_()
    ours, theirs = mp.Pipe()
    context = mp.start_processes(serve, (scale, theirs), 1, False, True, "fork")
    optimizer = ab.optim.SGD([weight], lr=1)
    for step in range(1, 81):
        optimizer.zero_grad()
        before = scale * 100
        ours.send(step)
        ours.recv()
        (weight * (before + scale)).sum().backward()
        optimizer.step()
    ours.send(0)
    while not context.join():
        pass
    assert weight.tolist() == [-(100 * sum(range(80)) + sum(range(81)))] * 3 and weight.is_shared()


def fail(rank, how):
    if rank == 0:
        time.sleep(60)
    if how == "raise":
        raise KeyError("long" * 50_000)
    os._exit(3)


def test_a_failure_stops_the_others(method):
    with pytest.raises(mp.ProcessRaisedException, match="KeyError") as caught:
        mp.start_processes(fail, ("raise",), 2, start_method=method)
    assert caught.value.error_index == 1
    with pytest.raises(mp.ProcessExitedException, match="exit code 3"):
        mp.start_processes(fail, ("exit",), 2, start_method=method)
    assert not mp.active_children()
