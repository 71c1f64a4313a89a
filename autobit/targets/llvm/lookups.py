"""Many looks at Python objects in one native loop, which takes less than half of bytecode's time.

It holds the GIL, and calls only functions of Python's stable C interface.
"""

from __future__ import annotations

import array
import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any

from autobit.targets.llvm import machine
from autobit.targets.llvm.builder import Function, Index

# For each way to look: its function, and whether that returns a new reference. A slot is just read.
_WAYS = {
    "attribute": ("PyObject_GenericGetAttr", True),
    "entry": ("PyDict_GetItemWithError", False),
    "item": ("PyObject_GetItem", True),
    "length": ("PyObject_Size", False),
    "type": ("PyObject_Type", True),
}
_ROW_BYTES = 40


def emit_lookups() -> str:
    """A function of one argument ignores a second, in every calling convention of 64 bits."""
    function = Function("look", "ptr %rows, i64 %start, i64 %stop, ptr %release", returns="i64")
    let = function.let

    def look(n: Index, _: list[str]) -> None:
        row = function.advance("%rows", n, _ROW_BYTES)
        get, owner, key, expected = (function.field(row, k, "ptr") for k in range(4))
        is_call = let(f"icmp ne ptr {get}, null")
        word = let(f"load ptr, ptr {owner}, align 8")
        call = functools.partial(let, f"call ptr {get}(ptr {owner}, ptr {key})")
        found = function.when(is_call, call, ("ptr", word))
        is_owned = let(f"icmp ne i64 {function.field(row, 4)}, 0")
        function.only_if(is_owned, lambda: function.do(f"call void %release(ptr {found})"))
        function.return_if(let(f"icmp ne ptr {found}, {expected}"), let(f"add i64 {n}, 1"))

    function.loop("%start", "%stop", 1, look)
    return function.module()


@functools.cache
def _look() -> Callable[[bytes, int, int, int], int]:
    word = ctypes.c_int64
    prototype = ctypes.PYFUNCTYPE(word, ctypes.c_char_p, word, word, ctypes.c_void_p)
    return prototype(machine.address_of(emit_lookups(), "look"))


@functools.cache
def _address(name: str) -> int:
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


@functools.cache
def _offset_of(slot: Any) -> int:
    """Where in an instance one of its class's `__slots__` lies."""
    probe = object.__new__(slot.__objclass__)
    slot.__set__(probe, slot)
    words = ctypes.c_void_p * (type(probe).__basicsize__ // 8)
    return 8 * [*words.from_address(id(probe))].index(id(slot))


def first_difference(looks: Sequence[tuple[str, Any, Any, Any]]) -> Callable[[int], int]:
    """Each look is a way, an owner, a key, and the very object or the length that it should give.

    The result takes a count of looks to skip. It returns the count up to and including the first
    that differs, or 0, and raises what a look raises. The caller keeps all the objects alive.
    """
    words = array.array("Q")
    for way, owner, key, expected in looks:
        if way == "slot":
            words.extend((0, id(owner) + _offset_of(key), 0, id(expected), False))
            continue
        name, is_owned = _WAYS[way]
        found = expected if way == "length" else id(expected)
        words.extend((_address(name), id(owner), id(key), found, is_owned))
    look, rows, count, release = _look(), words.tobytes(), len(looks), _address("Py_DecRef")
    return lambda start: look(rows, start, count, release)
