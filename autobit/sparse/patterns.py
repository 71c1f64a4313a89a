"""Where the entries of a sparse tensor lie, and all that follows from that alone.

Note [Patterns]
The index tensors are the user's, who may write to them in ways that no version counts: through
`.data`, or through NumPy. So kernels never read them. A `Pattern` is a checked private copy, which
keeps what is slow to work out, and it is compared with the indices at each use.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from autobit.core.base import wrap
from autobit.core.device import layout as Kind
from autobit.core.layout import Array, Shape
from autobit.tensor import Tensor

COO, CSR, CSC = Kind.sparse_coo, Kind.sparse_csr, Kind.sparse_csc

# Loops often build or transpose their matrix again at every step, so the latest patterns are kept.
_MOST_RECENT, _MOST_RECENT_ENTRIES = 16, 1 << 22
_recent: list[Pattern] = []


def constant(array: Array) -> Tensor:
    """A tensor on an array of ours, which a tape may save whichever mode it was made in."""
    tensor = wrap(np.ascontiguousarray(array))
    tensor._storage.inference = False
    return tensor


def is_ascending(numbers: Array) -> bool:
    return bool((numbers[1:] >= numbers[:-1]).all())


def starts_of(lines: Array, count: int) -> Array:
    """Where each row, or column, begins once the entries are sorted by it; and where all end."""
    starts = np.zeros(count + 1, np.int64)
    np.cumsum(np.bincount(lines, minlength=count), out=starts[1:])
    return starts


def lines_of(op: str, starts: Array, entries: int) -> Array:
    """The row, or column, of each entry."""
    if not len(starts) or starts[0] or starts[-1] != entries or not is_ascending(starts):
        raise RuntimeError(
            f"{op}: got the compressed indices {np.array2string(starts, threshold=12)}; they must "
            f"start at 0, never fall, and end at the number of entries, {entries}"
        )
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def pairs(wanted: Array, ascending: Array) -> tuple[Array, Array]:
    """The positions in both, for each pair of equal numbers."""
    stops = np.searchsorted(ascending, wanted, "right")
    counts = stops - np.searchsorted(ascending, wanted)
    which = np.repeat(np.arange(len(wanted)), counts)
    return which, np.arange(len(which)) + (stops - np.cumsum(counts))[which]


def _keys(coordinates: Array, shape: Shape) -> Array:
    """A number for each entry, in row-major order."""
    if not coordinates.size:
        return np.zeros(coordinates.shape[1], np.int64)
    if math.prod(shape) < 2**63:
        return np.asarray(np.ravel_multi_index(tuple(coordinates), shape))
    return np.unique(coordinates, axis=1, return_inverse=True)[1].ravel()


class Groups(NamedTuple):
    """The entries that share a place, in row-major order of the places."""

    places: Array
    first: Tensor  # an entry of each group
    of_entry: Tensor


def groups_of(coordinates: Array, shape: Shape) -> Groups:
    keys = _keys(coordinates, shape)
    _, first, of_entry = np.unique(keys, return_index=True, return_inverse=True)
    return Groups(coordinates[:, first], constant(first), constant(of_entry))


class Compressed(NamedTuple):
    """A matrix as SciPy takes it. `order` sorts the values, unless they are sorted."""

    by_rows: bool
    starts: Tensor
    within: Tensor
    order: Tensor | None


class Pattern:
    """See Note [Patterns]. `shape` has only the sparse dimensions."""

    def __init__(self, op: str, kind: Kind, indices: Sequence[Array], shape: Shape) -> None:
        self.kind, self.shape = kind, shape
        self.indices = [x.copy() for x in indices]
        if kind is COO:
            self.coordinates = self.indices[0]
        else:
            starts, within = self.indices
            pair = lines_of(op, starts, len(within)), within
            self.coordinates = np.stack(pair if kind is CSR else pair[::-1])
        self.count: int = self.coordinates.shape[1]
        for dim, (along, size) in enumerate(zip(self.coordinates, shape) if self.count else ()):
            for index in (int(along.min()), int(along.max())):
                if not 0 <= index < size:
                    raise RuntimeError(
                        f"{op}: a sparse tensor has the index {index} in dimension {dim}, whose "
                        f"size is {size}; indices must be at least 0 and below the size"
                    )

    def matches(self, kind: Kind, indices: Sequence[Array], shape: Shape) -> bool:
        if kind is not self.kind or shape != self.shape:
            return False
        for given, own in zip(indices, self.indices):
            if given.shape != own.shape or not (given == own).all():
                return False
        return True

    @cached_property
    def index(self) -> tuple[Tensor, ...]:
        """What picks the entries out of a dense tensor."""
        return tuple([constant(along) for along in self.coordinates])

    @cached_property
    def is_coalesced(self) -> bool:
        """Whether no place comes twice, and all are in the order of the layout."""
        step = -1 if self.kind is CSC else 1
        keys = _keys(self.coordinates[::step], self.shape[::step])
        return bool((keys[1:] > keys[:-1]).all())

    @cached_property
    def groups(self) -> Groups:
        return groups_of(self.coordinates, self.shape)

    @cached_property
    def has_repeats(self) -> bool:
        return not self.is_coalesced and self.groups.places.shape[1] < self.count

    @cached_property
    def transposed(self) -> Pattern:
        return Pattern("transpose", COO, [self.coordinates[::-1]], self.shape[::-1])

    @cached_property
    def block_diagonal(self) -> Pattern:
        """One matrix that has those of a batch along its diagonal."""
        *batch, height, width = self.shape
        which = _keys(self.coordinates[:-2], tuple(batch))
        places = self.coordinates[-2:] + np.outer([height, width], which)
        count = math.prod(batch)
        return Pattern("matmul", COO, [places], (count * height, count * width))

    @cached_property
    def compressed(self) -> Compressed:
        rows, columns = self.coordinates
        order, by_rows = None, is_ascending(rows)
        if not (by_rows or is_ascending(columns)):
            order, by_rows = np.argsort(rows, kind="stable"), True
        lines, within = (rows, columns) if by_rows else (columns, rows)
        narrow = np.int32 if max(self.count, *self.shape) < 2**31 else np.int64
        starts = constant(starts_of(lines, self.shape[not by_rows]).astype(narrow))
        if order is None:
            return Compressed(by_rows, starts, constant(within.astype(narrow)), None)
        return Compressed(by_rows, starts, constant(within[order].astype(narrow)), constant(order))


def pattern_for(op: str, kind: Kind, indices: Sequence[Array], shape: Shape) -> Pattern:
    """A recent one if it is the same, and otherwise a new one."""
    recent = _recent[:]
    pattern = next((x for x in recent if x.matches(kind, indices, shape)), None)
    pattern = pattern or Pattern(op, kind, indices, shape)
    kept = [pattern, *[x for x in recent if x is not pattern]][:_MOST_RECENT]
    while sum([x.count for x in kept]) > _MOST_RECENT_ENTRIES:
        kept.pop()
    _recent[:] = kept
    return pattern
