import inspect
import pickle
from fractions import Fraction

import pytest

import autobit
from autobit.utils.data import DataLoader, TensorDataset, _DatasetKind, dataloader, default_collate
from autobit.utils.data._utils import collate, pin_memory


def test_a_loader_is_made_again_from_its_attributes():
    loader = DataLoader[int](range(5), 2, drop_last=True)
    options = {
        name: vars(loader)[name]
        for name in inspect.signature(DataLoader).parameters
        if name != "shuffle"
    }
    for twin in DataLoader(**options | {"batch_sampler": None}), pickle.loads(pickle.dumps(loader)):
        assert [x.tolist() for x in twin] == [[0, 1], [2, 3]]


def test_a_subclass_swaps_the_sampler_and_the_iterator():
    class Doubling(dataloader._SingleProcessDataLoaderIter):
        def _next_data(self):
            return 2 * super()._next_data()

    class Loader(DataLoader):
        def _get_iterator(self):
            return Doubling(self)

    loader = Loader(range(5))
    loader._DataLoader__initialized = False
    loader.batch_sampler = [[4, 1], [3]]
    epoch = iter(loader)
    assert [x.tolist() for x in epoch] == [[8, 2], [6]]
    assert epoch._num_yielded == len(epoch) == 2
    epoch._reset(loader)
    assert next(epoch).tolist() == [8, 2]


@pytest.mark.slow
def test_persistent_workers_are_shut_down_through_the_iterator():
    loader = DataLoader(range(3), None, num_workers=1, persistent_workers=True)
    assert iter(loader) is iter(loader) is loader._iterator
    loader._iterator._shutdown_workers()
    assert not loader._iterator._workers[0].is_alive()
    assert list(loader) == [0, 1, 2]


def test_a_fetcher_of_a_stream_takes_a_sample_for_each_index():
    fetcher = _DatasetKind.create_fetcher(_DatasetKind.Iterable, range(4), True, sum, False)
    assert [fetcher.fetch([None] * 3) for _ in range(2)] == [3, 3]
    with pytest.raises(StopIteration):
        fetcher.fetch([None])


def test_collation_learns_a_type(monkeypatch):
    def total(batch, *, collate_fn_map):
        return sum(batch)

    assert collate.collate([[1, 2], [3, 4]], collate_fn_map={int: total}) == [4, 6]
    monkeypatch.setitem(collate.default_collate_fn_map, Fraction, total)
    assert default_collate([{"a": Fraction(1, 2)}] * 3) == {"a": Fraction(3, 2)}
    monkeypatch.setitem(collate.default_collate_fn_map, autobit.Tensor, total)
    assert next(iter(DataLoader(TensorDataset(autobit.arange(4)), 4)))[0].item() == 6


def test_pinning_leaves_a_batch_as_it_is():
    x = autobit.ones(2)
    pinned = pin_memory.pin_memory({"x": [x], "name": "a"})
    assert pinned["x"][0] is x
    assert pinned["name"] == "a"
