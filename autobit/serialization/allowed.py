"""Everything that a checkpoint may name. A name is looked up here, and imports no foreign code."""

from __future__ import annotations

import _compat_pickle
import argparse
import collections
import datetime
import enum
import inspect
import pathlib
import sys
import types
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from autobit.core.absent_dtypes import ABSENT, complex32
from autobit.core.borrowed_names import home_of
from autobit.core.device import device, layout, memory_format
from autobit.core.dtypes import bfloat16
from autobit.core.loading import load_module
from autobit.core.moved import MOVED
from autobit.core.promotion import WIDE_UNSIGNED
from autobit.core.shapes import Size
from autobit.core.system import SYSTEM
from autobit.nn import Module, Parameter, functional
from autobit.nn.parameter import UninitializedBuffer, UninitializedParameter
from autobit.ops.random.generator import Generator
from autobit.serialization import plain_data, sparse, tensors
from autobit.serialization.errors import CheckpointError, expect
from autobit.serialization.storages import STORAGE_TYPES, UNTYPED
from autobit.tensor import Tensor
from autobit.tensor.history import RemovableHandle
from autobit.version import Version


def _full_name(obj: Any) -> str:
    return f"{home_of(obj)}.{obj.__qualname__}"


# What a file holds under PyTorch's name, whichever library wrote it.
TORCH_NAMES: dict[str, Any] = {
    "torch._utils._rebuild_tensor_v2": tensors.rebuild,
    "torch._utils._rebuild_tensor_v3": tensors.rebuild_as,
    "torch._utils._rebuild_meta_tensor_no_storage": tensors.rebuild_on_meta,
    "torch._utils._rebuild_parameter": tensors.rebuild_parameter,
    "torch._utils._rebuild_parameter_with_state": tensors.rebuild_parameter_with_state,
    "torch._tensor._rebuild_from_type_v2": tensors.rebuild_subclass,
    "torch._utils._set_obj_state": tensors.with_attributes,
    "torch.Tensor": Tensor,
    "torch.nn.parameter.Parameter": Parameter,
    "torch.nn.parameter.UninitializedBuffer": UninitializedBuffer,
    "torch.nn.parameter.UninitializedParameter": UninitializedParameter,
    "torch.Size": Size,
    "torch.device": device,
    "torch.serialization._get_layout": sparse.layout_named,
    "torch._utils._rebuild_sparse_tensor": sparse.rebuild,
    **{f"torch.{order.name}": order for order in memory_format},
    **{f"torch.{dtype._name}": dtype for dtype in (*STORAGE_TYPES, *WIDE_UNSIGNED, *ABSENT)},
    **{kind.name: kind for kind in (*STORAGE_TYPES.values(), UNTYPED)},
}

# Classes whose instances take attributes from the file.
RECORDS = (collections.OrderedDict, argparse.Namespace, types.SimpleNamespace, Generator)
# Their classes, and subclasses of those, take attributes from the file if `weights_only` is off.
_MODEL_PACKAGES = (
    "autobit.distributions.",
    "autobit.nn.",
    "autobit.optim.",
    "autobit.utils.data.dataset",
)
_LOADED_ON_NEED = ("autobit.distributions", "autobit.linalg", "autobit.optim", "autobit.utils")
# Their named tuples are what functions return, and are only data.
_RESULT_PACKAGES = ("autobit.linalg.", "autobit.nn.", "autobit.ops.")
_COMPILED_MODULE = "autobit.compiler._compiled_module"
# These may be mentioned, as the factory of a defaultdict for one, but not called.
_NEVER_CALLED = (Tensor, np.ndarray, str, *(np.dtype(x).type for x in "?bhilqBHILQefdgFDG"))
_VALUES = (
    *(bool, complex, dict, float, frozenset, int, list, range, set, slice, tuple),
    *(collections.Counter, collections.defaultdict, collections.deque),
    *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta, datetime.timezone),
    *(layout, memory_format),
)
_PATHS = ("Path", "PurePath", "PurePosixPath", "PureWindowsPath")
_BUILT_IN: dict[str, Any] = {
    **{_full_name(cls): cls for cls in (*RECORDS, *_NEVER_CALLED, *_VALUES)},
    **TORCH_NAMES,
    "torch._utils._rebuild_tensor": tensors.rebuild,
    # As release 0.1.0 wrote them.
    **{f"autobit.compat.absent_dtypes.{dtype._name}": dtype for dtype in (bfloat16, complex32)},
    **{f"pathlib.{name}": getattr(pathlib, name) for name in _PATHS},
    # A path of another system loads as a pure one.
    "pathlib.PosixPath": SYSTEM.posix_path,
    "pathlib.WindowsPath": SYSTEM.windows_path,
    "builtins.Ellipsis": Ellipsis,
    "torch.torch_version.TorchVersion": Version,
    "_codecs.encode": plain_data.encode,
    "builtins.bytearray": plain_data.as_bytearray,
    "builtins.bytes": plain_data.as_bytes,
    "numpy.dtype": plain_data.numpy_dtype,
    "numpy._core.multiarray._reconstruct": plain_data.empty_array,
    "numpy._core.multiarray.scalar": plain_data.numpy_scalar,
    "numpy._core.numeric._frombuffer": plain_data.array_from_buffer,
}
_PLAIN_MAKERS = {id(obj) for obj in _BUILT_IN.values() if home_of(obj) != tensors.__name__}
_PLAIN_MAKERS.remove(id(sparse.rebuild))
# Protocols below 3 use the names of Python 2. Python 3.13 alone has its paths in a submodule.
_MOVED_MODULES = _compat_pickle.IMPORT_MAPPING | {
    **MOVED,
    "_functools": "functools",
    "numpy.core.multiarray": "numpy._core.multiarray",
    "numpy.core.numeric": "numpy._core.numeric",
    "pathlib._local": "pathlib",
}

Entry = Any  # a class or function, or a pair of one and the name that files give it

_added: list[Entry] = []


def _present_name(module: str, name: str) -> str:
    """One name for an object, whichever Python, NumPy and protocol wrote it."""
    moved = _MOVED_MODULES.get(module, module), name
    return ".".join(_compat_pickle.NAME_MAPPING.get((module, name), moved))


def _named(entry: Entry) -> tuple[Any, str]:
    obj, full = entry if isinstance(entry, tuple) else (entry, _full_name(entry))
    module, _, name = full.rpartition(".")
    return obj, _present_name(module, name)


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

    def __init__(self, with_modules: bool, added: Iterable[Entry] = _added) -> None:
        self._with_modules = with_modules
        # Protocols below 4 reach a nested class through `getattr`.
        self._names = {"builtins.getattr": self.member} | _BUILT_IN
        self._callable = {id(obj) for obj in self._names.values()} - set(map(id, _NEVER_CALLED))
        self._fillable: set[type] = {*RECORDS}
        for obj, full in map(_named, added):
            if full not in _BUILT_IN:
                self._admit(full, obj)

    def _admit(self, full: str, obj: Any) -> Any:
        self._names[full] = obj
        if not any(obj is x for x in _NEVER_CALLED):
            self._callable.add(id(obj))
        if isinstance(obj, type):
            self._fillable.add(obj)
        return obj

    def find(self, module: str, name: str) -> Any:
        """The object that a file means by this name."""
        full = _present_name(module, name)
        return self._names[full] if full in self._names else self._unlisted(module, name, full)

    def member(self, owner: Any, name: str) -> Any:
        """`getattr`, for a member of an enumeration or for what is allowed under its own name."""
        if not isinstance(owner, type):
            raise CheckpointError(
                f"it refers to a method of a {type(owner).__name__}, which is not allowed; if you "
                "trust it, call autobit.serialization.add_safe_globals([getattr])"
            )
        expect(name, str, "the name of a member")
        if isinstance(owner, enum.EnumType) and name in owner.__members__:
            return owner.__members__[name]
        return self.find(home_of(owner), f"{owner.__qualname__}.{name}")

    def _unlisted(self, module: str, name: str, full: str) -> Any:
        """What is allowed for its kind, and not by its name."""
        if full == _COMPILED_MODULE:
            if self._with_modules:
                return self._admit(full, _compiled_module)
            found, is_part = None, True
        else:
            found = imported(module, name)
            is_part = _is_model_class(found) or _is_layer_function(
                found, name.removeprefix("Tensor.")
            )
        if _is_result_class(found):
            self._callable.add(id(found))
            return found
        if is_part and self._with_modules:
            return found
        if is_part:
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
        return cls in self._fillable or (self._with_modules and _is_model_class(cls))


def imported(module: str, name: str) -> Any:
    """What has this name in a module that is already imported, if anything has.

    PyTorch's own classes are left out: their attributes are not those of ours.
    """
    if module.partition(".")[0] == "torch":
        return None
    if (package := ".".join(module.split(".")[:2])) in _LOADED_ON_NEED:
        load_module(package)  # a program that loads its classes may not have used it yet
    found: Any = sys.modules.get(MOVED.get(module, module))
    for part in name.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    return found


def _is_model_class(obj: Any) -> bool:
    if not isinstance(obj, type) or issubclass(obj, Tensor):
        return False
    bases = obj.__mro__
    return obj is RemovableHandle or any(home_of(x).startswith(_MODEL_PACKAGES) for x in bases)


def _is_result_class(obj: Any) -> bool:
    is_tuple = isinstance(obj, type) and issubclass(obj, tuple)
    return is_tuple and home_of(obj).startswith(_RESULT_PACKAGES)


def _is_layer_function(obj: Any, name: str) -> bool:
    """Whether a layer or a distribution might hold this function. A file cannot call it."""
    if not callable(obj) or isinstance(obj, type):
        return False
    if home_of(obj) == "autobit.distributions.constraints":
        return True
    public = [inspect.unwrap(getattr(owner, name, None)) for owner in (functional, Tensor)]  # type: ignore[arg-type]
    is_public = any(x is inspect.unwrap(obj) for x in public)
    return is_public and not name.startswith("_")


def _compiled_module(module: Any, fullgraph: Any, dynamic: Any = False) -> Any:
    compiler, module = load_module("autobit.compiler"), expect(module, Module, "a compiled module")
    return compiler.compile(module, fullgraph=bool(fullgraph), dynamic=bool(dynamic))
