"""The memory that a tensor shares with its views, its device, and the count of writes to it."""

from __future__ import annotations

import functools
import weakref
from typing import Any, NoReturn

import numpy as np

from autobit.core.device import CPU, device
from autobit.core.layout import Array, Layout, address, restrided


def memory_of(array: Array) -> Array:
    """The flat bytes from an array's first element to the end of its last."""
    count = Layout.of(array).span // array.itemsize
    return restrided(array, (count,), (array.itemsize,)).view(np.uint8)


# By id, the roots of the storages that NumPy or another library can reach.
lent: dict[int, weakref.ref[Array]] = {}


def lend(root: Array) -> Array:
    """Note that this memory may be read and written with no call of ours."""
    if (key := id(root)) not in lent:
        lent[key] = weakref.ref(root, functools.partial(lent.pop, key))
    return root


def no_values_error(
    what: str, where: device, kind: type[Exception] = NotImplementedError
) -> Exception:
    return kind(
        f"{what} needs the values of a tensor, but one on the {where} device has none; make it on "
        'the CPU, or give a module memory with to_empty(device="cpu") and load its weights'
    )


class Placeholder:
    """Stands where an array would, for a tensor whose values NumPy cannot reach.

    `offset` is in bytes, from the start of the storage. Any use as an array is an error.
    """

    __slots__ = ("__weakref__", "layout", "offset")

    def __init__(self, layout: Layout, offset: int) -> None:
        self.layout, self.offset = layout, offset

    def _refuse(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise no_values_error("this call", self.layout.device)

    __array__ = __getattr__ = __getitem__ = __len__ = __setitem__ = _refuse


class Storage:
    """`root` is the array that the memory came as, or a placeholder; `version` counts writes."""

    __slots__ = ("batch", "born", "inference", "root", "version")

    root: Array
    version: int
    inference: bool
    # Under `vmap`: see Note [A sample is a storage]. Otherwise the two slots stay unset.
    levels: tuple[Any, ...] = ()
    batch: tuple[Any, Any]
    born: int

    @property
    def layout(self) -> Layout:
        """That of the tensor which the memory was made for."""
        root: Any = self.root
        return root.layout if type(root) is Placeholder else Layout.of(root)

    @property
    def device(self) -> device:
        root: Any = self.root
        return root.layout.device if type(root) is Placeholder else CPU

    def memory(self) -> Array:
        """All of it, as flat bytes."""
        return memory_of(self.root)

    def offset_of(self, array: Any) -> int:
        """Where a view of this storage starts, in bytes."""
        return array.offset if type(array) is Placeholder else address(array) - address(self.root)
