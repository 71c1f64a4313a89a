"""The pickle inside a checkpoint.

Both classes extend the standard library's Python implementation, since the C one can neither write
a name that it cannot import, nor be stopped before it calls an object or sets its state.
"""

from __future__ import annotations

import io
import pickle
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from autobit.core.dtypes import FROM_NUMPY
from autobit.core.layout import Array, address
from autobit.serialization.allowed import TORCH_NAMES, AllowList
from autobit.serialization.errors import CheckpointError
from autobit.serialization.plain_data import set_byte_order
from autobit.serialization.storages import STORAGE_TYPES
from autobit.serialization.tensors import Block, take_apart
from autobit.tensor import Tensor
from autobit.version import Version

_TORCH_NAME_OF = {id(obj): name for name, obj in TORCH_NAMES.items()}


class _Pickler(pickle._Pickler):
    def __init__(self, file: IO[bytes], protocol: int, id_suffix: tuple[None, ...]) -> None:
        super().__init__(file, protocol)
        self._id_suffix = id_suffix
        self._keys: dict[object, str] = {}
        self.blocks: dict[str, Array] = {}

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not Block:
            return None
        elements = obj.elements
        place = address(elements), elements.size, elements.dtype
        key = self._keys.setdefault(place, str(len(self._keys)))
        self.blocks.setdefault(key, elements)
        kind = STORAGE_TYPES[FROM_NUMPY[elements.dtype]]
        return "storage", kind, key, "cpu", elements.size, *self._id_suffix

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            return take_apart(obj)
        # A name sends the object to `save_global`.
        return _TORCH_NAME_OF.get(id(obj), NotImplemented)

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        plain = str(obj) if type(obj) is Version else obj
        super().save(plain, save_persistent_id)  # type: ignore[misc]

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if id(obj) not in _TORCH_NAME_OF:
            return super().save_global(obj, name)  # type: ignore[misc]
        module, _, name = _TORCH_NAME_OF[id(obj)].rpartition(".")
        self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())  # type: ignore[attr-defined]
        self.memoize(obj)  # type: ignore[attr-defined]


def dump(
    obj: Any, protocol: int, id_suffix: tuple[None, ...] = ()
) -> tuple[bytes, dict[str, Array]]:
    """The pickle of `obj`, and by key the storages that it refers to."""
    file = io.BytesIO()
    pickler = _Pickler(file, protocol, id_suffix)
    pickler.dump(obj)
    return file.getvalue(), pickler.blocks


class _Instructions(dict[int, Any]):
    def __missing__(self, code: int) -> Any:
        raise CheckpointError(f"its pickle has the instruction {code:#04x}, which is not allowed")


def _guarded(code: bytes, check: Callable[[AllowList, list[Any]], None]) -> Callable[[Any], None]:
    def run(unpickler: Any) -> None:
        check(unpickler.allowed, unpickler.stack)
        pickle._Unpickler.dispatch[code[0]](unpickler)

    return run


def _check_call(allowed: AllowList, stack: list[Any]) -> None:
    if not allowed.can_call(stack[-2]):
        raise CheckpointError(f"it asks to call {stack[-2]!r}, which is not allowed")


def _check_new(allowed: AllowList, cls: Any) -> None:
    if not (isinstance(cls, type) and (allowed.can_call(cls) or allowed.can_fill(cls))):
        raise CheckpointError(f"it asks to make a {cls!r}, which is not allowed")


def _set_state(unpickler: Any) -> None:
    target = unpickler.stack[-2]
    if isinstance(target, np.dtype):
        set_byte_order(target, unpickler.stack.pop())
    elif type(target) is np.ndarray or unpickler.allowed.can_fill(type(target)):
        pickle._Unpickler.dispatch[pickle.BUILD[0]](unpickler)
    else:
        raise CheckpointError(f"it asks to change a {type(target).__name__}, which is not allowed")


def _read_bytearray(unpickler: Any) -> None:
    # The standard one allocates whatever size the file claims, before it reads.
    pickle._Unpickler.dispatch[pickle.BINBYTES8[0]](unpickler)
    unpickler.stack[-1] = bytearray(unpickler.stack[-1])


def _instructions() -> _Instructions:
    table = _Instructions(pickle._Unpickler.dispatch)
    # These call or import by other routes, and no checkpoint needs them.
    for code in pickle.INST, pickle.OBJ, pickle.EXT1, pickle.EXT2, pickle.EXT4:
        del table[code[0]]
    for code, check in {
        pickle.REDUCE: _check_call,
        pickle.NEWOBJ: lambda allowed, stack: _check_new(allowed, stack[-2]),
        pickle.NEWOBJ_EX: lambda allowed, stack: _check_new(allowed, stack[-3]),
    }.items():
        table[code[0]] = _guarded(code, check)
    table[pickle.BUILD[0]] = _set_state
    table[pickle.BYTEARRAY8[0]] = _read_bytearray
    return table


class Unpickler(pickle._Unpickler):
    """Names, calls and changes only what `allowed` admits. `storage` opens a storage's id."""

    dispatch = _instructions()

    def __init__(
        self, file: IO[bytes], allowed: AllowList, storage: Callable[[Any], Tensor], **options: Any
    ) -> None:
        super().__init__(file, **options)
        self.allowed, self._storage = allowed, storage

    def find_class(self, module: str, name: str) -> Any:
        """Look a name up, without importing anything."""
        return self.allowed.find(module, name)

    def persistent_load(self, pid: Any) -> Tensor:
        """A storage, as a flat tensor."""
        return self._storage(pid)
