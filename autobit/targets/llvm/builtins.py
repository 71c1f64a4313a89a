"""Generated code as a built-in function, which Python calls in a tenth of the time of ctypes.

Such code starts with the GIL, and uses only Python's stable C interface. It trusts its arguments.
"""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from autobit.core.layout import ARRAY_DATA
from autobit.targets.llvm import machine
from autobit.targets.llvm.builder import Function, Index

TYPE = object.__basicsize__ - 8  # where an object has its class
_METH_FASTCALL = 0x80
_TUPLE_ITEMS = tuple.__basicsize__

_new_function = ctypes.PYFUNCTYPE(
    ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
)(("PyCFunction_NewEx", ctypes.pythonapi))
_keep = ctypes.PYFUNCTYPE(None, ctypes.py_object)(("Py_IncRef", ctypes.pythonapi))


class _MethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("code", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


class Builtin(Function):
    """One under construction. `%self` is the object that it is bound to."""

    def __init__(self, name: str) -> None:
        super().__init__(name, "ptr %self, ptr %arguments, i64 %count", returns="i64")

    def argument(self, position: int) -> str:
        return self.field("%arguments", position, "ptr")

    def returning(self, integer: str) -> str:
        """The finished module."""
        return self.module(self.boxed(integer))

    def boxed(self, integer: str) -> str:
        return self.let(self.call_text("i64", "PyLong_FromLongLong", [("i64", integer)]))


def data_of(function: Function, array: str) -> str:
    return function.field(function.advance(array, ARRAY_DATA), 0, "ptr")


def item_of(function: Function, items: str, position: Index) -> str:
    """Of a tuple."""
    return function.field(function.advance(items, _TUPLE_ITEMS), position, "ptr")


@functools.cache
def offset_of(slot: Any) -> int:
    """Where in an instance one of its class's `__slots__` lies."""
    probe = object.__new__(slot.__objclass__)
    slot.__set__(probe, slot)
    words = ctypes.c_void_p * (type(probe).__basicsize__ // 8)
    return 8 * [*words.from_address(id(probe))].index(id(slot))


@functools.cache
def _definition(module: str, name: str) -> int:
    definition = _MethodDef(name.encode(), machine.address_of(module, name), _METH_FASTCALL, None)
    _keep(definition)  # a function reads it until it is freed, which may be after this module is
    return ctypes.addressof(definition)


def builtin(module: str, name: str, bound_to: object = None) -> Callable[..., Any]:
    return _new_function(_definition(module, name), bound_to, None)
