"""The loader, with and without worker processes."""

import functools
import multiprocessing
import operator
import os
import random
import time

import numpy as np
import pytest

import autobit
from autobit.testing import assert_close
from autobit.testing.recording import recording
from autobit.utils import data
from autobit.utils.data import DataLoader

pytestmark = pytest.mark.filterwarnings("ignore:.*is multi-threaded:DeprecationWarning")


class Computed(data.Dataset):
    def __init__(self, function, size=6):
        self.function, self.size = function, size

    def __getitem__(self, index):
        return self.function(index)

    def __len__(self):
        return self.size


class Shards(data.IterableDataset):
    def __iter__(self):
        info = data.get_worker_info()
        return iter(range(5) if info is None else range(10 * info.id, 11 * info.id + 4))


@pytest.fixture(
    params=[
        pytest.param("fork", marks=pytest.mark.posix),
        pytest.param("spawn", marks=pytest.mark.slow),
    ]
)
def with_workers(request, monkeypatch, pytestconfig):
    monkeypatch.syspath_prepend(pytestconfig.rootpath)  # where a new process finds this module
    return functools.partial(DataLoader, num_workers=2, multiprocessing_context=request.param)


def noise(index):
    return autobit.rand(()).item(), random.random(), np.random.rand()


def give_the_number(number):
    data.get_worker_info().dataset.function = lambda index: number


def own_process(index):
    return os.getpid()


def die(index):
    os._exit(3)


def hang(index):
    time.sleep(60)


def lists(loader):
    return [batch.tolist() for batch in loader]


@pytest.fixture(autouse=True)
def no_worker_is_left_behind():
    before = set(multiprocessing.active_children())
    yield
    assert set(multiprocessing.active_children()) <= before


@pytest.mark.parametrize("kind", [list, np.array, autobit.tensor])
def test_rows_of_tensors_take_one_gather_each(kind):
    x, y = autobit.randn(3, 5, dtype=autobit.cfloat).mH, autobit.arange(5)
    subset = data.Subset(data.Subset(data.TensorDataset(x, y), [4, 3, 2, -5]), kind([3, 0, 1]))
    with recording() as record:
        (batch,) = DataLoader(subset, batch_size=3)
    assert_close(batch, [x[[0, 4, 3]], y[[0, 4, 3]]])
    assert "stack" not in {op.name for op in record.ops}


@pytest.mark.parametrize("base", [data.TensorDataset, data.Subset])
def test_a_subclass_that_changes_the_samples_is_asked_for_each(base):
    class Doubled(base):
        def __getitem__(self, index):
            return 2 * super().__getitem__(index)[0]

    x = autobit.arange(3)
    dataset = Doubled(x) if base is data.TensorDataset else Doubled(data.TensorDataset(x), range(3))
    assert lists(DataLoader(dataset, batch_size=2)) == [[0, 2], [4]]


def test_workers_do_not_change_the_shuffle(with_workers):
    def epochs(make, **options):
        autobit.manual_seed(3)
        loader = make(range(20), batch_size=3, shuffle=True, **options)
        return lists(loader), lists(loader)

    first, second = epochs(DataLoader)
    assert first != second
    assert epochs(with_workers) == epochs(with_workers, persistent_workers=True) == (first, second)


def test_workers_have_distinct_repeatable_seeds(with_workers):
    def draws():
        autobit.manual_seed(0)
        loader = with_workers(Computed(noise, 4), batch_size=None)
        return [x for _ in range(2) for sample in loader for x in sample]

    found = draws()
    assert len(set(found)) == 24
    assert found == draws()


def test_worker_init_fn_sees_its_own_dataset(with_workers):
    assert lists(with_workers(Computed(None), batch_size=2, worker_init_fn=give_the_number)) == [
        [0, 0],
        [1, 1],
        [0, 0],
    ]
    with pytest.raises(ZeroDivisionError):
        list(with_workers(range(2), worker_init_fn=functools.partial(operator.truediv, 1)))


def test_streams(with_workers):
    assert lists(DataLoader(Shards(), batch_size=2, drop_last=True)) == [[0, 1], [2, 3]]
    loader = with_workers(Shards(), batch_size=2, persistent_workers=True)
    next(iter(loader))
    assert lists(loader) == lists(loader) == [[0, 1], [10, 11], [2, 3], [12, 13], [14]]


def test_persistent_workers_stay_the_same_processes(with_workers):
    loader = with_workers(Computed(own_process, 2), persistent_workers=True)
    assert lists(loader) == lists(loader) != [[os.getpid()]] * 2


def test_long_messages_in_both_directions(with_workers):
    loader = with_workers(
        data.TensorDataset(autobit.arange(900_000)), batch_size=150_000, in_order=False
    )
    assert sum(x.sum().item() for (x,) in loader) == sum(range(900_000))


def test_an_exception_reaches_the_caller_at_its_batch(with_workers):
    batches = iter(with_workers(Computed({0: 5, 2: 7}.__getitem__), batch_size=None))
    assert next(batches) == 5
    with pytest.raises(KeyError, match="worker 1 raised KeyError:\nTraceback"):
        next(batches)
    assert next(batches) == 7


def test_a_death_reaches_the_caller(with_workers):
    with pytest.raises(RuntimeError, match="exited unexpectedly with code 3"):
        list(with_workers(Computed(die)))


def test_timeout(with_workers):
    with pytest.raises(RuntimeError, match="timed out"):
        list(with_workers(Computed(hang), timeout=0.05))


def test_an_abandoned_epoch_stops_its_workers(with_workers):
    assert next(iter(with_workers(range(99)))).item() == 0


@pytest.mark.parametrize(
    "options",
    [
        {"batch_size": 0},
        {"num_workers": -1},
        {"shuffle": True, "sampler": [0]},
        {"batch_size": 2, "batch_sampler": [[0]]},
        {"batch_size": None, "drop_last": True},
        {"persistent_workers": True},
    ],
)
def test_bad_options(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        DataLoader(range(3), **options)
