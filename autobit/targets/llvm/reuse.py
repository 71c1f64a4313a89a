"""Whether a gradient that is about to be replaced may be overwritten instead, told natively.

That spares making and freeing a tensor, its storage and its array, which costs a small step more
than its guards do. Nobody can tell, if nothing but `.grad` leads to any of them.
"""

from __future__ import annotations

import functools

import numpy as np

from autobit.core.base import TensorBase
from autobit.core.layout import ARRAY_DATA
from autobit.core.storage import Storage
from autobit.targets.interface import GradFinder
from autobit.targets.llvm.builtins import TYPE, Builtin, builtin, item_of, offset_of

# In every object; and in an array, by `PyArrayObject_fields` of NumPy's C interface.
_REFERENCES = 0
_BASE, _FLAGS = ARRAY_DATA + 32, ARRAY_DATA + 48
_OWNS_DATA, _WRITABLE = 0x4, 0x400
_UNSET_IN_A_NEW_TENSOR = "_base", "_dual", "_grad", "_node", "_trace"


def emit_test(tensor_class: type) -> str:
    """It is bound to the objects that it compares with."""
    function = Builtin("unshared_grad")
    let, call = function.let, function.call_text
    none, false, zero, *classes = (item_of(function, "%self", n) for n in range(6))

    def word(owner: str, offset: int, type: str = "ptr") -> str:
        return let(f"load {type}, ptr {function.advance(owner, offset)}")

    def slot(owner: str, kind: type, name: str) -> str:
        return word(owner, offset_of(vars(kind)[name]))

    def new_reference(value: str) -> str:
        function.do(call("void", "Py_IncRef", [("ptr", value)]))
        return let(f"ptrtoint ptr {value} to i64")

    def give_up_if(test: str) -> None:
        function.only_if(let(test), lambda: function.return_if("true", new_reference(none)))

    def require(found: str, expected: object, type: str = "ptr") -> None:
        give_up_if(f"icmp ne {type} {found}, {expected}")

    def require_held(value: str, kind: type, its_class: str, holders: int) -> None:
        give_up_if(f"icmp eq ptr {value}, null")
        require(word(value, TYPE), its_class)
        require(word(value, _REFERENCES, "i64"), holders, "i64")
        if kind.__weakrefoffset__:  # NumPy and other libraries can reach what is lent
            require(word(value, kind.__weakrefoffset__), "null")

    def require_flag(array: str, flag: int) -> None:
        require(let(f"and i32 {word(array, _FLAGS, 'i32')}, {flag}"), flag, "i32")

    grad = slot(function.argument(0), TensorBase, "_grad")
    require_held(grad, tensor_class, classes[0], 1)
    require(slot(grad, TensorBase, "_layout"), function.argument(1))
    for name in _UNSET_IN_A_NEW_TENSOR:
        require(slot(grad, TensorBase, name), none)
    storage, array = (slot(grad, TensorBase, name) for name in ("_storage", "_array"))
    require_held(storage, Storage, classes[1], 1)
    for name, expected in ("root", array), ("version", zero), ("inference", false):
        require(slot(storage, Storage, name), expected)
    require_held(array, np.ndarray, classes[2], 2)
    require_flag(array, _WRITABLE)
    base = word(array, _BASE)

    def lone_base() -> str:
        require_held(base, np.ndarray, classes[2], 1)
        return base

    owner = function.when(let(f"icmp ne ptr {base}, null"), lone_base, ("ptr", array))
    require_flag(owner, _OWNS_DATA)
    members = let(call("ptr", "PyObject_GenericGetDict", [("ptr", grad), ("ptr", "null")]))
    function.return_if(let(f"icmp eq ptr {members}, null"), 0)
    count = let(call("i64", "PyDict_Size", [("ptr", members)]))
    function.do(call("void", "Py_DecRef", [("ptr", members)]))
    require(count, 0, "i64")
    return function.module(new_reference(grad))


@functools.cache
def unshared_grad(tensor_class: type) -> GradFinder:
    known = None, False, 0, tensor_class, Storage, np.ndarray
    return builtin(emit_test(tensor_class), "unshared_grad", known)
