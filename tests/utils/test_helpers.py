import pickle

import pytest

import autobit as ab
from autobit import _utils, utils


def test_swap_tensors():
    a, b = ab.nn.Parameter(ab.ones(2)), ab.arange(3)
    a.note, stale = "mine", (a * a).sum()
    utils.swap_tensors(a, b)
    assert (type(a), a.tolist(), a.requires_grad) == (ab.Tensor, [0, 1, 2], False)
    assert (type(b), b.note) == (ab.nn.Parameter, "mine")
    (3 * b).sum().backward()
    assert b.grad.tolist() == [3, 3]
    with pytest.raises(RuntimeError):
        stale.backward()


def test_swap_tensors_takes_hooks_along():
    a, b = ab.ones(1, requires_grad=True), ab.ones(1, requires_grad=True)
    a.register_hook(lambda grad: 10 * grad)
    utils.swap_tensors(a, b)
    (a + 2 * b).backward()
    assert (a.grad.item(), b.grad.item()) == (1, 20)


def test_a_weak_dict_goes_by_identity():
    a, b = ab.ones(2), ab.ones(2)
    table = utils.weak.WeakTensorKeyDictionary({a: 1, b: 2})
    del a
    assert (len(table), table[b], ab.ones(2) in table) == (1, 2, False)


def test_grouping_by_dtype():
    xs = [ab.ones(1), ab.ones(1).double(), ab.ones(1)]
    groups = utils._foreach_utils._group_tensors_by_device_and_dtype([xs, "abc", []], True)
    (_, letters, nothing), positions = groups[xs[0].device, ab.float32]
    assert (letters, nothing, positions) == (["a", "c"], [], [0, 2])


def test_flattening_and_rebuilding():
    xs = [ab.arange(4).view(2, 2).T, ab.tensor(9)]
    flat = _utils._flatten_dense_tensors(xs)
    assert flat.tolist() == [0, 2, 1, 3, 9]
    assert [x.tolist() for x in _utils._unflatten_dense_tensors(flat, xs)] == [[[0, 2], [1, 3]], 9]
    assert _utils._rebuild_tensor_v2(flat.storage(), 1, (2,), (2,), False, {}).tolist() == [2, 3]


def test_an_exception_is_raised_again():
    try:
        {}["lost"]
    except KeyError:
        wrapped = pickle.loads(pickle.dumps(_utils.ExceptionWrapper(where="in a test")))
    with pytest.raises(KeyError, match="raised in a test"):
        wrapped.reraise()


def test_a_timer_divides_by_its_runs():
    clock = ab.zeros(())
    timer = utils.benchmark.Timer("x += 0.25", "x = c", timer=clock.item, globals={"c": clock})
    assert timer.timeit(8).mean == 0.25
    assert timer.blocked_autorange(min_run_time=1).times == [0.25] * 4
