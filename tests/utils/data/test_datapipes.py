import pytest

from autobit.utils.data import DataLoader, IterDataPipe, functional_datapipe
from autobit.utils.data.datapipes.iter import Batcher, IterableWrapper
from autobit.utils.data.datapipes.map import SequenceWrapper


def test_steps_of_a_stream():
    pipe = IterableWrapper(range(7))
    batches = pipe.filter(lambda n: n != 2).map(lambda n: 10 * n).batch(4)
    assert list(batches) == [[0, 10, 30, 40], [50, 60]]
    assert list(batches.batch(2).unbatch(-1)) == [0, 10, 30, 40, 50, 60]
    assert [x.tolist() for x in pipe.batch(3, drop_last=True).collate()] == [[0, 1, 2], [3, 4, 5]]
    assert list(pipe.concat(pipe).zip(range(9)))[-2:] == [(0, 7), (1, 8)]
    assert len(pipe.concat(pipe).batch(4)) == 4
    with pytest.raises(IndexError, match="no batch"):
        list(pipe.unbatch())
    with pytest.raises(AttributeError, match="nothing"):
        pipe.nothing()


@pytest.mark.parametrize(
    ("columns", "expected"),
    [((1,), (1, 2, 3)), (([0, 2],), (4, 2)), (([0, 1], -1), (1, 2, 3, 3)), ((2, 0), (3, 2, 3))],
)
def test_columns(columns, expected):
    assert list(IterableWrapper([(1, 2, 3)]).map(lambda *xs: sum(xs), *columns)) == [expected]


def test_steps_with_indices():
    pipe = SequenceWrapper([1, 2, 3])
    assert list(pipe.concat(pipe.map(str)).batch(4)) == [[1, 2, 3, "1"], ["2", "3"]]
    assert pipe.zip(pipe.map(str))[1] == (2, "2")


def test_a_class_becomes_a_step(monkeypatch):
    monkeypatch.setattr(IterDataPipe, "functions", dict(IterDataPipe.functions))

    @functional_datapipe("sums")
    class Sums(Batcher):
        def __init__(self, pipe, size):
            super().__init__(pipe, size, wrapper_class=sum)

    assert list(IterableWrapper(range(5)).sums(2)) == [1, 5, 4]
    with pytest.raises(ValueError, match="taken"):
        functional_datapipe("sums")(Sums)
    with pytest.raises(TypeError, match="class of data pipe"):
        functional_datapipe("other")(int)


def test_a_loader_switches_the_shuffle():
    items = list(range(30))
    assert list(DataLoader(IterableWrapper(items).shuffle(), None, False)) == items
    with pytest.warns(UserWarning, match="no step that shuffles"):
        shuffled = list(DataLoader(IterableWrapper(items), None, True))
    assert shuffled != items == sorted(shuffled)


@pytest.mark.slow
def test_workers_shuffle_alike_and_so_share_out_every_item():
    pipe = IterableWrapper(range(30)).shuffle(buffer_size=9).sharding_filter()
    loader = DataLoader(pipe, None, num_workers=2, persistent_workers=True)
    first, second = list(loader), list(loader)
    assert first != second
    assert sorted(first) == sorted(second) == list(range(30))
