"""The memory that a tensor shares with its views, and the count of writes to it."""

from __future__ import annotations

import numpy as np

from autobit.core.layout import Array, Layout, address, restrided


class Storage:
    """`root` is the array that the memory came as; `version` moves with every write."""

    __slots__ = ("inference", "root", "version")

    root: Array
    version: int
    inference: bool

    def memory(self) -> Array:
        """All of it, as flat bytes."""
        root = self.root
        count = Layout.of(root).span // root.itemsize
        return restrided(root, (count,), (root.itemsize,)).view(np.uint8)

    def offset_of(self, array: Array) -> int:
        """Where a view of this storage starts, in bytes."""
        return address(array) - address(self.root)
