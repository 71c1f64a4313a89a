"""Sorts and selections of rows with ties."""

import numpy as np
import pytest
from hypothesis import given, strategies as st

import autobit
from autobit.targets.numpy import ordering_loops
from autobit.targets.numpy.ordering import first_in_order


def test_ties_fall_as_recorded_from_pytorch():
    x = autobit.arange(200) * 7 % 3
    assert x[:20].argsort()[:12].tolist() == [18, 3, 15, 6, 12, 9, 0, 10, 19, 16, 13, 7]
    assert x[:20].argsort(descending=True)[:8].tolist() == [2, 17, 5, 14, 8, 11, 10, 19]
    assert x[:20].topk(5).indices.tolist() == [5, 11, 8, 14, 17]
    assert x[:20].kthvalue(9).indices.item() == 7
    assert x[:20].mode().indices.item() == 0
    assert x.topk(3).indices.tolist() == [8, 5, 2]


@pytest.mark.parametrize(("length", "stable"), [(16, False), (100, True), (1 << 15, False)])
def test_where_ties_keep_their_order(length, stable):
    x = np.arange(length) * 7 % 3
    found = autobit.from_numpy(x).argsort(stable=stable)
    np.testing.assert_array_equal(found.numpy(), x.argsort(kind="stable"))


@given(st.integers(1, 400), st.integers(1, 400), st.integers(1, 50), st.booleans())
def test_tied_rows_come_in_order(length, k, levels, descending):
    k, rows = min(k, length), np.random.default_rng(length).integers(0, levels, (3, length)) / 1
    rows[rows == 3] = np.nan
    expected = np.sort(rows)[:, :: -1 if descending else 1]
    for ties, count, first in ("sort", length, 0), ("topk", k, 0), ("kthvalue", k, k - 1):
        found = first_in_order(rows, count, descending, ties)
        values = np.take_along_axis(rows, found, -1)
        np.testing.assert_array_equal(values[:, first:], expected[:, first:count])
        assert all(len(set(row)) == count for row in found)


@pytest.mark.parametrize("splits", [0, 1])
def test_a_heap_takes_over_from_bad_pivots(monkeypatch, splits):
    monkeypatch.setattr(ordering_loops, "_most_splits", lambda length: splits)
    keys = np.random.default_rng(0).integers(0, 300, 900)
    row = np.arange(900)
    ordering_loops._sort.py_func(keys, row, 16)
    np.testing.assert_array_equal(keys[row], np.sort(keys))
    for select in ordering_loops._introselect, ordering_loops._quickselect:
        row = np.arange(900)
        select.py_func(keys, row, 500)
        assert keys[row[:500]].max() <= keys[row[500]] == np.sort(keys)[500]
        assert sorted(row) == list(range(900))
