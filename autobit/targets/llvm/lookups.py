"""Many looks at Python objects in one native loop, in less than half of bytecode's time."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.targets.llvm import machine
from autobit.targets.llvm.builder import Function, Index
from autobit.targets.llvm.builtins import TYPE, Builtin, builtin, data_of, item_of, offset_of

# For a way to look: its function, and whether that returns a new reference. The rest read a word.
_WAYS = {
    "attribute": ("PyObject_GenericGetAttr", True),
    "entry": ("PyDict_GetItemWithError", False),
    "entries": ("PyDict_Size", False),
    "item": ("PyObject_GetItem", True),
    "length": ("PyObject_Size", False),
}
_ROW_WORDS = 5
# In place of a function: the owner's first items are to be those of the tuple that is expected.
_ITERATE = 1


def _release(function: Function, value: str) -> None:
    function.do(function.call_text("void", "Py_DecRef", [("ptr", value)]))


def _iterated(function: Function, owner: str, expected: str) -> str:
    """`expected` if the owner gives its items, and else null."""
    let, call = function.let, function.call_text
    iterator = let(call("ptr", "PyObject_GetIter", [("ptr", owner)]))
    count = let(call("i64", "PyTuple_Size", [("ptr", expected)]))

    def compare(n: Index, carried: list[str]) -> list[str]:
        def is_same() -> str:
            found = let(call("ptr", "PyIter_Next", [("ptr", iterator)]))
            _release(function, found)
            return let(f"icmp eq ptr {found}, {item_of(function, expected, n)}")

        return [function.when(carried[0], is_same, ("i1", "false"))]

    (are_same,) = function.loop(
        0, count, 1, compare, [("i1", let(f"icmp ne ptr {iterator}, null"))]
    )
    _release(function, iterator)
    return let(f"select i1 {are_same}, ptr {expected}, ptr null")


@functools.cache
def emit_lookups() -> str:
    """A function of one argument ignores a second, in every calling convention of 64 bits."""
    function = Builtin("look")
    let, call, words = function.let, function.call_text, data_of(function, "%self")

    def look(n: Index, _: list[str]) -> None:
        row = function.advance(function.advance(words, 8), n, 8 * _ROW_WORDS)
        get, owner, key, expected = (function.field(row, k, "ptr") for k in range(4))
        way, found = function.field(row, 0), let(f"load ptr, ptr {owner}, align 8")
        called = functools.partial(let, f"call ptr {get}(ptr {owner}, ptr {key})")
        iterated = functools.partial(_iterated, function, owner, expected)
        for test, body in ("ugt", called), ("eq", iterated):
            found = function.when(let(f"icmp {test} i64 {way}, {_ITERATE}"), body, ("ptr", found))
        is_owned = let(f"icmp ne i64 {function.field(row, 4)}, 0")
        function.only_if(is_owned, lambda: _release(function, found))

        def report() -> None:
            function.return_if(
                let(f"icmp ne ptr {let(call('ptr', 'PyErr_Occurred', []))}, null"), 0
            )
            function.return_if("true", function.boxed(let(f"add i64 {n}, 1")))

        function.only_if(let(f"icmp ne ptr {found}, {expected}"), report)

    start = let(call("i64", "PyLong_AsLongLong", [("ptr", function.argument(0))]))
    function.loop(start, function.field(words, 0), 1, look)
    return function.returning("0")


def first_difference(looks: Sequence[tuple[str, Any, Any, Any]]) -> Callable[[int], int]:
    """Each look is a way, an owner, a key, and the very object, length or items to be found.

    The result takes a count of looks to skip. It returns the count up to and including the first
    that differs, or 0, and raises what a look raises. The caller keeps all the objects alive.
    """
    words = [len(looks)]
    for way, owner, key, expected in looks:
        if way in ("slot", "type"):
            words += 0, id(owner) + (offset_of(key) if key else TYPE), 0, id(expected), False
        elif way == "items":
            words += _ITERATE, id(owner), 0, id(expected), False
        else:
            name, is_owned = _WAYS[way]
            found = expected if way in ("length", "entries") else id(expected)
            words += machine.address_in_python(name), id(owner), id(key), found, is_owned
    return builtin(emit_lookups(), "look", np.array(words, np.uint64))
