"""Memory that other processes map too, and moving all the tensors of a storage to new memory."""

from __future__ import annotations

import gc
import hmac  # noqa: F401
import os
import sys
import weakref

# A queue's threads would import these as they send, and a child forked just then would hang on it.
from multiprocessing import connection, reduction, resource_sharer  # noqa: F401
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core.base import TensorBase, offset_of, rebind, window_on, wrap
from autobit.core.deferring import before_change, catch_up
from autobit.core.layout import Array, Layout, address, memory_of
from autobit.core.storage import Segment, Storage, segment_of
from autobit.core.system import SYSTEM
from autobit.tensor.pickling import SharedValues

if TYPE_CHECKING:
    from autobit.tensor import Tensor


# By the device and number of the file, so that one which comes back is not mapped twice.
_segments: weakref.WeakValueDictionary[tuple[int, int], Segment] = weakref.WeakValueDictionary()


def _mapped(descriptor: int, layout: Layout) -> Segment:
    """The segment of a file, whose descriptor this takes over."""
    segment = None
    try:
        status = os.fstat(descriptor)
        if (known := _segments.get(key := (status.st_dev, status.st_ino))) is not None:
            return known
        segment = _segments[key] = Segment(descriptor, status.st_size)
    finally:
        if segment is None:
            os.close(descriptor)
    segment.descriptor, segment.layout = descriptor, layout
    # Not at exit, when a queue may still be sending it.
    weakref.finalize(segment, os.close, descriptor).atexit = False
    return segment


def new_root(layout: Layout) -> Array:
    """Zeros in shared memory."""
    try:
        with SYSTEM.nameless_file() as file:
            file.truncate(max(layout.span, 1))
            return _mapped(os.dup(file.fileno()), layout).root()
    except OSError as error:
        raise RuntimeError(
            f"share_memory_: cannot share {layout.span} bytes: {error}; each shared storage keeps "
            "two files open, so raise `ulimit -n`, or share views of one larger tensor"
        ) from error


def _holders(tensor: TensorBase) -> tuple[int, int]:
    """The references to the storage and to its root, but for those that the tensor explains."""
    root = tensor._storage.root
    return sys.getrefcount(tensor._storage), sys.getrefcount(root) - (tensor._array is root)


_ALONE = _holders(wrap(np.empty(0)))


def _tensors_on(tensor: TensorBase) -> list[Any]:
    """All that have its root. A storage keeps no list of them, which would slow every view."""
    if _holders(tensor) == _ALONE:
        return [tensor]
    storages = [x for x in gc.get_referrers(tensor._storage.root) if type(x) is Storage]
    found = [x for x in gc.get_referrers(*storages) if issubclass(type(x), TensorBase)]
    return [tensor, *[x for x in found if x is not tensor]]


def move(tensor: TensorBase, root: Array) -> None:
    """Copy a tensor's storage to `root`, and bring along every tensor on it that fits there."""
    catch_up()
    before_change(tensor)
    memory = memory_of(root)
    count = min(memory.nbytes, tensor._storage.layout.span)
    memory[:count] = tensor._storage.memory()[:count]
    # The old ones stay as they are, for whatever holds one beside an array.
    storages: dict[Storage, Storage] = {}
    for x in _tensors_on(tensor):
        old, offset = x._storage, offset_of(x)
        if x._layout.span and offset + x._layout.span > memory.nbytes:
            continue
        if (new := storages.get(old)) is None:
            new = storages[old] = wrap(root)._storage
            new.version, new.inference = old.version, old.inference
        moved = window_on(new, x._layout, offset)
        moved._dual = x._dual
        rebind(x, moved)


def _received(segment: Segment, layout: Layout, offset: int) -> Tensor:
    return window_on(wrap(segment.root())._storage, layout, offset)


def _send(values: SharedValues) -> tuple[Any, ...]:
    tensor: Any = values.tensor
    segment: Any = segment_of(tensor._storage.root)
    offset = tensor.data_ptr() - address(segment.root())
    return _received, (segment, tensor._layout, offset)


def _attach(handle: Any, layout: Layout) -> Segment:
    return _mapped(SYSTEM.received(handle), layout)


reduction.register(SharedValues, _send)
reduction.register(Segment, lambda x: (_attach, (SYSTEM.sendable(x.descriptor), x.layout)))
