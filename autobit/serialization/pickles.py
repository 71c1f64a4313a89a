"""Writing the pickle inside a checkpoint.

This extends the standard library's Python implementation, since the C one cannot write a name that
it cannot import.
"""

from __future__ import annotations

import io
import pickle
from types import FunctionType
from typing import IO, Any, NamedTuple

from autobit.core.borrowed_names import Borrowed
from autobit.core.device import strided
from autobit.core.dtypes import FROM_NUMPY
from autobit.core.gpu import on_host
from autobit.core.layout import Array, Layout, address
from autobit.serialization import sparse
from autobit.serialization.allowed import TORCH_NAMES
from autobit.serialization.storages import STORAGE_TYPES, UNTYPED
from autobit.serialization.tensors import Block, take_apart, take_apart_in_a_cycle
from autobit.tensor import Tensor
from autobit.version import Version

_TORCH_NAME_OF = {id(obj): name for name, obj in TORCH_NAMES.items()}


class Pickled(NamedTuple):
    """A pickle, and by key the storages that it refers to."""

    data: bytes
    blocks: dict[str, Array]
    protocol: int


class _Pickler(pickle._Pickler):
    def __init__(self, file: IO[bytes], protocol: int, id_suffix: tuple[None, ...]) -> None:
        super().__init__(file, protocol)
        self._id_suffix = id_suffix
        self._keys: dict[object, str] = {}
        self._kept: list[Array] = []  # so that no address comes up again
        self._begun: dict[int, Tensor] = {}
        self.blocks: dict[str, Array] = {}

    def persistent_id(self, obj: Any) -> Any:
        if type(obj) is not Block:
            return None
        if not self.bin:
            raise ValueError("save: pickle_protocol=0 cannot hold a tensor; pass 2 or more")
        layout = Layout.of(elements := obj.elements)
        place = address(elements), layout.size, layout.dtype, layout.device
        key = self._keys.setdefault(place, str(len(self._keys)))
        kind = STORAGE_TYPES.get(FROM_NUMPY[layout.dtype], UNTYPED)
        if key not in self.blocks:
            self._kept.append(elements)
            self.blocks[key] = on_host(elements).view(kind.dtype._numpy)
        return "storage", kind, key, str(layout.device), self.blocks[key].size, *self._id_suffix

    def reducer_override(self, obj: Any) -> Any:
        if isinstance(obj, Tensor):
            if obj.layout is not strided:
                return sparse.take_apart(obj)
            # A finished tensor is referred to, so one that comes again is among its own attributes.
            if id(obj) in self._begun:
                return take_apart_in_a_cycle(obj)
            self._begun[id(obj)] = obj
            return take_apart(obj, obj.__getstate__())
        if type(obj) is type(strided) and obj in (strided, *sparse.LAYOUTS):
            return sparse.layout_named, (f"torch.{obj.name}",)
        # A name sends the object to `save_global`.
        if type(obj) is FunctionType and id(obj) not in _TORCH_NAME_OF:
            return obj.__qualname__
        return _TORCH_NAME_OF.get(id(obj), NotImplemented)

    def save(self, obj: Any, save_persistent_id: bool = True) -> None:
        plain = str(obj) if type(obj) in (Version, Borrowed) else obj
        super().save(plain, save_persistent_id)  # type: ignore[misc]

    def save_global(self, obj: Any, name: str | None = None) -> None:
        if id(obj) in _TORCH_NAME_OF:
            module, _, name = _TORCH_NAME_OF[id(obj)].rpartition(".")
        elif type(home := getattr(obj, "__module__", None)) is Borrowed:
            # Our layers have other attributes than PyTorch's, so a file must not confuse the two.
            module, name = home.own, name or obj.__qualname__
        else:
            return super().save_global(obj, name)  # type: ignore[misc]
        self.write(pickle.GLOBAL + f"{module}\n{name}\n".encode())  # type: ignore[attr-defined]
        self.memoize(obj)  # type: ignore[attr-defined]


def dump(obj: Any, protocol: int, id_suffix: tuple[None, ...]) -> Pickled:
    """Pickle `obj`. `id_suffix` is what the format adds to the id of each storage."""
    file = io.BytesIO()
    pickler = _Pickler(file, protocol, id_suffix)
    try:
        pickler.dump(obj)
    except RecursionError:
        raise RecursionError(
            "save: the object is nested too deeply; flatten it, or raise sys.setrecursionlimit"
        ) from None
    return Pickled(file.getvalue(), pickler.blocks, protocol)
