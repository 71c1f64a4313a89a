"""The memory that a tensor shares with its views, its device, and the count of writes to it."""

from __future__ import annotations

import functools
import mmap
import sys
import weakref
from typing import Any, NoReturn

import numpy as np

from autobit.core.device import CPU, CUDA, device
from autobit.core.gpu import DeviceArray
from autobit.core.layout import Array, Layout, address, memory_of

# By id, the roots of the storages that NumPy or another library may reach.
lent: dict[int, weakref.ref[Array]] = {}


class _Borrowed(weakref.ref[Any]):
    """To a view of the user's array, which nothing has been given since."""

    __slots__ = ()


def lend(root: Array) -> Array:
    """Note that this memory may be read and written with no call of ours."""
    lent[id(root)] = weakref.ref(root, functools.partial(lent.pop, id(root)))
    return root


def borrowed(array: Array) -> Array:
    """A root on the user's memory. It is an object of our own, since they may reshape theirs."""
    root = array.view()
    lent[id(root)] = _Borrowed(root, functools.partial(lent.pop, id(root)))
    return root


def _holders(root: Array) -> int:
    return sys.getrefcount(root.base)


_ONLY_HOLDER = _holders(np.empty(1).view())


def is_still_lent(root: Array) -> bool:
    """For one in `lent`. An array that was made only to be passed to `from_numpy` is not."""
    if type(lent.get(id(root))) is not _Borrowed or _holders(root) > _ONLY_HOLDER:
        return True
    flags = getattr(root.base, "flags", None)
    if flags is None or not (flags.owndata and root.flags.writeable):
        return True
    if weakref.getweakrefcount(root.base):
        return True
    lent.pop(id(root), None)
    return False


class Segment(mmap.mmap):
    """A mapping of a file that has no name. It goes when the last process drops it."""

    descriptor: int
    layout: Layout
    last_root: weakref.ref[Array] | None = None

    def root(self) -> Array:
        """The same array while one lives, since that is how the stream tells that memory is one."""
        if self.last_root is None or (root := self.last_root()) is None:
            # Another process may write to it at any time.
            root = lend(self.layout.over(np.ndarray(len(self), np.uint8, self)))
            self.last_root = weakref.ref(root)
        return root


def segment_of(array: Any) -> Segment | None:
    """The memory that an array shares with other processes, if it does."""
    while array is not None and not isinstance(array, Segment):
        array = getattr(array, "base", None)
    return array


def no_values_error(
    what: str, where: device, kind: type[Exception] = NotImplementedError
) -> Exception:
    if where is CUDA:
        return kind(f"{what} works on the CPU only, but got a tensor on {where}; use .cpu()")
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
        return root.layout.device if type(root) in (Placeholder, DeviceArray) else CPU

    def memory(self) -> Array:
        """All of it, as flat bytes."""
        return memory_of(self.root)

    def offset_of(self, array: Any) -> int:
        """Where a view of this storage starts, in bytes."""
        return array.offset if type(array) is Placeholder else address(array) - address(self.root)
