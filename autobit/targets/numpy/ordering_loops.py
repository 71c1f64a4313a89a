"""The unstable sorts and selections behind Note [Ties as in PyTorch].

Each rearranges a row of positions by `keys[position]`. They are Musser's introsort and introselect,
Hoare's quickselect, and selection by a heap. Other pivots or thresholds would move the ties.
"""

from __future__ import annotations

import math

from autobit.core.layout import Array
from autobit.targets.numpy.jit import compiled


@compiled
def _insertion_sort(keys: Array, row: Array) -> None:
    for end in range(1, len(row)):
        item, hole = row[end], end
        while hole and keys[item] < keys[row[hole - 1]]:
            row[hole] = row[hole - 1]
            hole -= 1
        row[hole] = item


@compiled
def _sift(keys: Array, heap: Array, top: int, item: int) -> None:
    """Put `item` in place of `heap[top]`: the hole sinks to a leaf, and the item rises from it."""
    hole = top
    while 2 * hole + 1 < len(heap):
        child = 2 * hole + 1
        if child + 1 < len(heap) and keys[heap[child + 1]] >= keys[heap[child]]:
            child += 1
        heap[hole] = heap[child]
        hole = child
    while hole > top and keys[heap[(hole - 1) // 2]] < keys[item]:
        heap[hole] = heap[(hole - 1) // 2]
        hole = (hole - 1) // 2
    heap[hole] = item


@compiled
def _heap_of_least(keys: Array, row: Array, count: int) -> None:
    """Gather the least `count` at the front, as a heap with their greatest first."""
    heap = row[:count]
    for top in range(count // 2 - 1, -1, -1):
        _sift(keys, heap, top, heap[top])
    for place in range(count, len(row)):
        if keys[row[place]] < keys[heap[0]]:
            item, row[place] = row[place], heap[0]
            _sift(keys, heap, 0, item)


@compiled
def _heap_sort(keys: Array, row: Array, count: int) -> None:
    _heap_of_least(keys, row, count)
    for end in range(count - 1, 0, -1):
        item, row[end] = row[end], row[0]
        _sift(keys, row[:end], 0, item)


@compiled
def _cross(keys: Array, row: Array, left: int, right: int) -> tuple[int, int]:
    """Swap about the pivot `row[0]` until two scans meet, and return where each stopped.

    The row must hold an element that stops each scan.
    """
    pivot = keys[row[0]]
    while True:
        while keys[row[left]] < pivot:
            left += 1
        while keys[row[right]] > pivot:
            right -= 1
        if left >= right:
            return left, right
        row[left], row[right] = row[right], row[left]
        left, right = left + 1, right - 1


@compiled
def _partition(keys: Array, row: Array) -> int:
    """Split four or more about a median of three. Returns where the upper part starts."""
    middle, last = len(row) // 2, len(row) - 1
    lesser, greater = (1, middle) if keys[row[1]] < keys[row[middle]] else (middle, 1)
    if keys[row[greater]] < keys[row[last]]:
        chosen = greater
    else:
        chosen = last if keys[row[lesser]] < keys[row[last]] else lesser
    row[0], row[chosen] = row[chosen], row[0]
    return _cross(keys, row, 1, last)[0]


@compiled
def _most_splits(length: int) -> int:
    return 2 * (math.frexp(length)[1] - 1)


@compiled
def _sort(keys: Array, row: Array, short: int) -> None:
    parts = [(0, len(row), _most_splits(len(row)))]
    while parts:
        start, end, splits = parts.pop()
        if end - start <= short:
            _insertion_sort(keys, row[start:end])
        elif splits:
            cut = start + _partition(keys, row[start:end])
            parts.append((start, cut, splits - 1))
            parts.append((cut, end, splits - 1))
        else:
            _heap_sort(keys, row[start:end], end - start)


@compiled
def _introselect(keys: Array, row: Array, rank: int) -> None:
    """Bring the element of this rank to its place, with none greater before it."""
    splits = _most_splits(len(row))
    while len(row) > 3:
        if not splits:
            _heap_of_least(keys, row, rank + 1)
            row[0], row[rank] = row[rank], row[0]
            return
        cut, splits = _partition(keys, row), splits - 1
        row, rank = (row[cut:], rank - cut) if cut <= rank else (row[:cut], rank)
    _insertion_sort(keys, row)


@compiled
def _quickselect(keys: Array, row: Array, rank: int) -> None:
    """Like `_introselect`, but each pivot goes to its final place."""
    splits = 4 * _most_splits(len(row))
    while len(row) > 2 and rank >= 0:
        if not splits:
            _heap_sort(keys, row, rank + 1)
            return
        middle, last = (len(row) - 1) // 2, len(row) - 1
        row[1], row[middle] = row[middle], row[1]
        for low, high in ((1, last), (0, last), (1, 0)):
            if keys[row[low]] > keys[row[high]]:
                row[low], row[high] = row[high], row[low]
        left, right = _cross(keys, row, 2, last - 1)
        row[0], row[left - 1] = row[left - 1], row[0]
        upper, splits = left + (left == right), splits - 1
        row, rank = (row[upper:], rank - upper) if rank >= left - 1 else (row[: left - 1], rank)
    if rank >= 0:
        _insertion_sort(keys, row)


@compiled
def sort_rows(keys: Array, rows: Array, short: int) -> None:
    for n in range(len(rows)):
        _sort(keys[n], rows[n], short)


@compiled
def least_of_rows(keys: Array, rows: Array, count: int, by_heap: bool, short: int) -> None:
    """Bring the least `count` of each row to its front, in order. It must be in [1, length]."""
    for n in range(len(rows)):
        if by_heap:
            _heap_sort(keys[n], rows[n], count)
        else:
            _introselect(keys[n], rows[n], count - 1)
            _sort(keys[n], rows[n, : count - 1], short)


@compiled
def select_in_rows(keys: Array, rows: Array, rank: int) -> None:
    for n in range(len(rows)):
        _quickselect(keys[n], rows[n], rank)
