"""The positions of the least or the greatest elements of each row, in order.

Note [Ties as in PyTorch]
Unless a stable sort is asked for, PyTorch leaves equal elements wherever its algorithms put them,
and a script's later numbers depend on that. NumPy ranks all rows; those with a tie that matters are
then put through the same algorithms.
"""

from __future__ import annotations

from typing import Any, Literal

import numpy as np

from autobit.core.layout import Array
from autobit.core.loading import on_first_need

# Whose order ties take. With "kthvalue", only the last of the positions means anything.
Ties = Literal["stable", "sort", "topk", "kthvalue"]

# A row that is no longer is sorted by insertion, which is stable.
_SHORT = 16
# How many times as long as `k` a row must be: for NumPy to partition it, and for a heap to pick.
_PARTITION_RATIO, _HEAP_RATIO = 4, 64


def is_stable(ties: Ties, length: int) -> bool:
    return ties == "stable" or (ties == "sort" and length <= _SHORT)


def are_tied(x: Any, y: Any) -> Any:
    return (x == y) | (np.isnan(x) & np.isnan(y))


def _ranked(rows: Array, descending: bool) -> Array:
    if not descending:
        return rows.argsort(kind="stable")
    return rows.shape[-1] - 1 - rows[..., ::-1].argsort(kind="stable")[..., ::-1]


def is_partitioned(length: int, k: int) -> bool:
    return 0 < k * _PARTITION_RATIO <= length


def _leading(rows: Array, k: int, descending: bool) -> Array:
    """The first `k` in some order that is right. NumPy's unstable sort is much the quicker."""
    length = rows.shape[-1]
    if not is_partitioned(length, k):
        return rows.argsort()[..., :: -1 if descending else 1][..., :k]
    if descending:
        chosen = rows.argpartition(length - k)[..., -k:]
    else:
        chosen = rows.argpartition(k - 1)[..., :k]
    ranks = np.take_along_axis(rows, chosen, -1).argsort()[..., :: -1 if descending else 1]
    return np.take_along_axis(chosen, ranks, -1)


def _ties_with_next(rows: Array, order: Array) -> Array:
    values = np.take_along_axis(rows, order, -1)
    return are_tied(values[..., :-1], values[..., 1:])


@on_first_need
def _loops() -> Any:
    from autobit.targets.numpy import ordering_loops  # loads Numba

    return ordering_loops


def _settled(rows: Array, k: int, descending: bool, ties: Ties) -> Array:
    # Small integers stand for the values, so that one loop serves all dtypes and both directions.
    order, keys = _ranked(rows, descending), np.zeros(rows.shape, np.int64)
    np.put_along_axis(keys, order[:, 1:], np.cumsum(~_ties_with_next(rows, order), -1), -1)
    found = np.tile(np.arange(rows.shape[1]), (len(rows), 1))
    if ties == "sort":
        _loops().sort_rows(keys, found, _SHORT)
    elif ties == "kthvalue":
        _loops().select_in_rows(keys, found, k - 1)
    else:
        _loops().least_of_rows(keys, found, k, k * _HEAP_RATIO <= rows.shape[1], _SHORT)
    return found[:, :k]


def first_in_order(rows: Array, k: int, descending: bool, ties: Ties) -> Array:
    """NaN counts as the largest. See Note [Ties as in PyTorch]."""
    is_settled_by_rank = is_stable(ties, rows.shape[-1])
    if not k or (is_settled_by_rank and (rows.shape[-1] <= _SHORT or rows.dtype.kind != "f")):
        return _ranked(rows, descending)[..., :k]
    # With one more, a tie for the last place shows too.
    found = _leading(rows, k + 1, descending)
    tied = _ties_with_next(rows, found)[..., max(k - 2, 0) if ties == "kthvalue" else 0 :].any(-1)
    found = found[..., :k]
    if tied.any():
        rest = rows[tied]
        found[tied] = (
            _ranked(rest, descending)[:, :k]
            if is_settled_by_rank
            else _settled(rest, k, descending, ties)
        )
    return found
