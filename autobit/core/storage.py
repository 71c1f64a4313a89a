"""The memory that a tensor shares with its views, and the count of writes to it."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.layout import Array, Layout, address, restrided


def memory_of(array: Array) -> Array:
    """The flat bytes from an array's first element to the end of its last."""
    count = Layout.of(array).span // array.itemsize
    return restrided(array, (count,), (array.itemsize,)).view(np.uint8)


class Storage:
    """`root` is the array that the memory came as; `version` moves with every write."""

    __slots__ = ("batch", "born", "inference", "root", "version")

    root: Array
    version: int
    inference: bool
    # Under `vmap`: see Note [A sample is a storage]. Otherwise the two slots stay unset.
    levels: tuple[Any, ...] = ()
    batch: tuple[Any, Any]
    born: int

    def memory(self) -> Array:
        """All of it, as flat bytes."""
        return memory_of(self.root)

    def offset_of(self, array: Array) -> int:
        """Where a view of this storage starts, in bytes."""
        return address(array) - address(self.root)
