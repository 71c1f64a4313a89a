"""Everything that a checkpoint may name. A name is looked up here, and is never imported."""

from __future__ import annotations

import argparse
import collections
import datetime
import pathlib
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.device import device
from autobit.core.shapes import Size
from autobit.nn import Module, Parameter, functional
from autobit.ops.generator import Generator
from autobit.optim.lr_scheduler import LRScheduler
from autobit.optim.optimizer import Optimizer
from autobit.serialization import plain_data, tensors
from autobit.serialization.errors import CheckpointError
from autobit.serialization.storages import BFLOAT16, STORAGE_TYPES, UNTYPED
from autobit.tensor import Tensor
from autobit.version import Version


def _full_name(obj: Any) -> str:
    return f"{obj.__module__}.{obj.__qualname__}"


# What a file holds under PyTorch's name, whichever library wrote it.
TORCH_NAMES: dict[str, Any] = {
    "torch._utils._rebuild_tensor_v2": tensors.rebuild,
    "torch._utils._rebuild_tensor_v3": tensors.rebuild_as,
    "torch._utils._rebuild_parameter": tensors.rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": tensors.rebuild_parameter_with_state,
    "torch._tensor._rebuild_from_type_v2": tensors.rebuild_subclass,
    "torch._utils._set_obj_state": tensors.with_attributes,
    "torch.Tensor": Tensor,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.Size": Size,
    "torch.device": device,
    **{f"torch.{dtype._name}": dtype for dtype in STORAGE_TYPES},
    **{kind.name: kind for kind in (*STORAGE_TYPES.values(), BFLOAT16, UNTYPED)},
}

# Classes whose instances take attributes from the file.
RECORDS = (collections.OrderedDict, argparse.Namespace, types.SimpleNamespace, Generator)
# Classes whose subclasses take attributes from the file, if `weights_only` is off.
_MODEL_PARTS = (Module, Optimizer, LRScheduler)
# These may be mentioned, as the factory of a defaultdict for one, but not called.
_NEVER_CALLED = (Tensor, np.ndarray, bool, dict, float, int, list, str, tuple)
_VALUES = (
    *(complex, frozenset, set, slice),
    *(collections.Counter, collections.defaultdict, collections.deque),
    *(datetime.date, datetime.datetime, datetime.timedelta, datetime.timezone),
    *(pathlib.PosixPath, pathlib.PurePosixPath, pathlib.PureWindowsPath),
)
_BUILT_IN: dict[str, Any] = {
    **{_full_name(cls): cls for cls in (*RECORDS, *_NEVER_CALLED, *_VALUES)},
    **TORCH_NAMES,
    "torch._utils._rebuild_tensor": tensors.rebuild,
    "torch.bfloat16": dtypes.float32,
    "torch.torch_version.TorchVersion": Version,
    "_codecs.encode": plain_data.encode,
    "builtins.bytearray": plain_data.as_bytearray,
    "builtins.bytes": plain_data.as_bytes,
    "numpy.dtype": plain_data.numpy_dtype,
    "numpy._core.multiarray._reconstruct": plain_data.empty_array,
    "numpy._core.multiarray.scalar": plain_data.numpy_scalar,
    "numpy._core.numeric._frombuffer": plain_data.array_from_buffer,
}
_PLAIN_MAKERS = {
    id(obj) for obj in _BUILT_IN.values() if getattr(obj, "__module__", "") != tensors.__name__
}
_OLD_MODULES = {
    "__builtin__": "builtins",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
}
_OLD_NAMES = {"builtins.long": "builtins.int", "builtins.unicode": "builtins.str"}

Entry = Any  # a class or function, or a pair of one and the name that files give it

_added: list[Entry] = []


def _named(entry: Entry) -> tuple[Any, str]:
    return entry if isinstance(entry, tuple) else (entry, _full_name(entry))


def add_safe_globals(safe_globals: Iterable[Entry]) -> None:
    """Let `load` build these classes and call these functions, with arguments from the file.

    An entry may be a pair `(object, "module.name")`, for a file that knows it by another name.
    """
    entries = list(safe_globals)
    for entry in entries:
        if not (len(entry) == 2 if isinstance(entry, tuple) else hasattr(entry, "__qualname__")):
            raise TypeError(f"add_safe_globals: got {entry!r}; pass classes or functions")
    _added.extend(entry for entry in entries if entry not in _added)


def get_safe_globals() -> list[Entry]:
    """What `add_safe_globals` has allowed."""
    return list(_added)


def clear_safe_globals() -> None:
    """Forget what `add_safe_globals` has allowed."""
    _added.clear()


@contextmanager
def safe_globals(safe_globals: Iterable[Entry]) -> Iterator[None]:
    """`add_safe_globals` for the length of a `with` block."""
    new = [entry for entry in safe_globals if entry not in _added]
    add_safe_globals(new)
    try:
        yield
    finally:
        _added[:] = [entry for entry in _added if entry not in new]


class AllowList:
    """What one `load` may name, call and fill. `with_modules` admits whole models."""

    def __init__(self, with_modules: bool) -> None:
        added = {name: obj for obj, name in map(_named, _added)}
        self._with_modules = with_modules
        self._names = added | _BUILT_IN
        self._callable = {id(obj) for obj in self._names.values()} - set(map(id, _NEVER_CALLED))
        self._fillable = {*RECORDS, *(obj for obj in added.values() if isinstance(obj, type))}

    def find(self, module: str, name: str) -> Any:
        """The object that a file means by this name."""
        full = f"{_OLD_MODULES.get(module, module)}.{name}"
        full = _OLD_NAMES.get(full, full)
        if full in self._names:
            return self._names[full]
        if (part := _part_of_a_model(module, name)) is not None:
            if self._with_modules:
                return part
            remedy = "save its state_dict(), or pass weights_only=False"
        elif module.partition(".")[0] == "torch":
            remedy = "from PyTorch, save a state_dict() of dense tensors in dtypes that autobit has"
        else:
            remedy = f"if you trust it, call autobit.serialization.add_safe_globals([{name}])"
        raise CheckpointError(f"it names {full}, which is not on the allow-list; {remedy}")

    def can_call(self, obj: object) -> bool:
        """Whether a file may call this with arguments of its choice."""
        return id(obj) in self._callable

    def makes_plain_data(self, obj: object) -> bool:
        """Whether this makes no tensor, and is nothing of the user's."""
        return id(obj) in _PLAIN_MAKERS

    def can_fill(self, cls: type) -> bool:
        """Whether a file may make a blank instance of this class, and set its attributes."""
        return cls in self._fillable or (self._with_modules and issubclass(cls, _MODEL_PARTS))


def _part_of_a_model(module: str, name: str) -> Any:
    """An imported class of modules, optimizers or schedulers, or a function that a layer holds.

    PyTorch's own classes are left out: their attributes are not those of ours.
    """
    if module.partition(".")[0] == "torch" or module not in sys.modules:
        return None
    found: Any = sys.modules[module]
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if isinstance(found, type):
        return found if issubclass(found, _MODEL_PARTS) else None
    is_layer_function = callable(found) and getattr(functional, name, None) is found
    return found if is_layer_function and not name.startswith("_") else None
