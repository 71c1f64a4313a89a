"""Datasets, samplers and collation."""

from collections import OrderedDict, namedtuple

import numpy as np
import pytest

import autobit
from autobit.utils import data


def test_concatenation_and_subsets():
    both = data.Subset("abcd", [3, 1]) + data.ConcatDataset([[], "xy"])
    assert list(both) == ["d", "b", "x", "y"]
    assert both[-3] == "b"
    assert data.StackDataset(a="xy", b=[1, 2])[1] == {"a": "y", "b": 2}
    with pytest.raises(AssertionError, match="size mismatch"):
        data.TensorDataset(autobit.ones(2), autobit.ones(3))


def test_random_split_is_a_repeatable_partition():
    def split(lengths):
        parts = data.random_split(range(11), lengths, autobit.Generator().manual_seed(1))
        return [list(part) for part in parts]

    assert split([0.3, 0.3, 0.4]) == split([4, 3, 4])
    first, second = split([5, 6])
    assert sorted(first + second) == list(range(11))
    with pytest.raises(ValueError, match="sum to the 11"):
        split([5, 5])


def test_samplers():
    drawn = list(data.RandomSampler(range(4), num_samples=6))
    assert (sorted(drawn[:4]), len(drawn)) == ([0, 1, 2, 3], 6)
    assert set(data.RandomSampler(range(2), replacement=True, num_samples=99)) == {0, 1}
    assert sorted(data.SubsetRandomSampler([7, 3, 5])) == [3, 5, 7]
    assert sorted(data.WeightedRandomSampler([0, 1, 9], 2, replacement=False)) == [1, 2]
    assert list(data.BatchSampler(range(5), 2, drop_last=False)) == [[0, 1], [2, 3], [4]]
    assert list(data.BatchSampler(range(5), 2, drop_last=True)) == [[0, 1], [2, 3]]
    assert list(data.DistributedSampler(range(5), 2, 1, shuffle=False)) == [1, 3, 0]


def test_collation_keeps_the_structure():
    Point = namedtuple("Point", "x y")
    sample = OrderedDict(point=Point(1, 2.0), rest=(np.ones(3, np.float32), "a", np.int32(1), True))
    batch = data.default_collate([sample, sample])
    assert (type(batch), type(batch["point"]), type(batch["rest"])) == (OrderedDict, Point, list)
    array, text, *scalars = batch["rest"]
    assert (array.shape, text) == ((2, 3), ("a", "a"))
    assert [x.dtype for x in (*batch["point"], array, *scalars)] == [
        autobit.int64,
        autobit.float64,
        autobit.float32,
        autobit.int32,
        autobit.bool,
    ]
    with pytest.raises(RuntimeError, match="equal size"):
        data.default_collate([[1], [1, 2]])
    with pytest.raises(TypeError, match="NoneType"):
        data.default_collate([None])
