"""The classes and functions written in C whose ways are known. Any other rules a replay out."""

from __future__ import annotations

import abc
import array
import builtins
import collections
import datetime
import decimal
import functools
import gc
import operator
import re
import struct
import threading
import types
import typing
from typing import Any

import numpy as np


def _cache_entry() -> type:
    memoized = functools.lru_cache(1)(abs)
    memoized(0)
    tables = [x for x in gc.get_referents(memoized) if type(x) is dict]
    return next(type(x[0]) for x in tables if 0 in x)


# What an instance holds in C never changes, or has no bearing on any value.
INERT = (
    bool, int, float, complex, str, bytes, range, slice, type(None), type(...),
    type(NotImplemented), np.generic, np.dtype, np.ufunc, type(np.sum), re.Pattern, re.Match,
    struct.Struct, decimal.Decimal, datetime.date, datetime.time, datetime.timedelta,
    datetime.tzinfo, types.CodeType, types.GenericAlias, types.UnionType, typing.TypeVar,
    types.WrapperDescriptorType, types.MethodDescriptorType, types.ClassMethodDescriptorType,
    types.GetSetDescriptorType, types.MemberDescriptorType, type(threading.Lock()),
    type(threading.RLock()), type(vars(abc.ABC)["_abc_impl"]), _cache_entry(),
    type(vars(collections.namedtuple("Pair", "first"))["first"]),
    getattr(builtins, "sentinel", bool), getattr(types, "LazyImportType", bool),
)  # fmt: skip
MEMOIZED = type(functools.cache(id))
# Instances hold the same objects for life, and the collector can list those.
HOLDERS: tuple[type, ...] = (
    types.MethodType, types.BuiltinMethodType, types.MethodWrapperType, functools.partial, property,
    staticmethod, classmethod, super, MEMOIZED, operator.attrgetter,
    operator.itemgetter, operator.methodcaller, type(functools.cmp_to_key(max)),
    types.MappingProxyType, type({}.keys()),
    type({}.values()), type({}.items()), getattr(builtins, "frozendict", super),
)  # fmt: skip
DATA = (np.ndarray, np.void, bytearray, array.array, memoryview)
# Instances have nothing but their attributes.
_BARE = (object, types.SimpleNamespace, threading.local, typing.Generic)

# The functions of these modules depend on their arguments alone, except as listed below.
_PURE_MODULES = {
    "_abc", "_bisect", "_collections", "_contextvars", "_functools", "_heapq", "_operator", "_sre",
    "_string", "_struct", "_typing", "_warnings", "_weakref", "array", "builtins", "cmath",
    "collections", "functools", "itertools", "math", "numpy", "operator", "re", "types", "typing",
}  # fmt: skip
_IMPURE_NAMES = {
    "__subclasses__", "breakpoint", "copy_context", "eval", "exec", "fromfile", "globals", "input",
    "open", "print", "seed", "tofile",
}  # fmt: skip
_PURE_NAMES = {
    "sys": {
        "exc_info", "exception", "getrecursionlimit", "intern", "setprofile"
    },
    "posix": {"_path_normpath", "_path_splitroot_ex", "fspath"},
    "_thread": {"RLock", "__enter__", "__exit__", "acquire", "allocate_lock", "release"},
}  # fmt: skip


def holds_nothing(value: Any, base: type) -> bool:
    """Whether a value, whose `native_base` is given, has no state besides its attributes."""
    if base.__name__.endswith(("cython_function_or_method", "cython_function")):
        return str(value.__module__).startswith(("numpy.", "scipy."))
    is_abstract_file = base.__module__ == "_io" and base.__name__.endswith("Base")
    return base in _BARE or issubclass(base, INERT) or is_abstract_file


def is_pure(function: Any) -> bool:
    """Whether a built-in function or method depends on, and changes, only its arguments."""
    owner, module, name = function.__self__, function.__module__, function.__name__
    if module is None and owner is not None:
        # A method belongs to the class that defines it, which may be a base of its object's.
        bases = (owner if issubclass(type(owner), type) else type(owner)).__mro__
        module = next((base for base in bases if name in vars(base)), type).__module__
    top = (module or "builtins").partition(".")[0]
    return name not in _IMPURE_NAMES if top in _PURE_MODULES else name in _PURE_NAMES.get(top, ())
