"""From IR text to an address on this host, through the cache."""

from __future__ import annotations

import ctypes
import functools
import threading
from collections.abc import Sequence
from typing import Any

import llvmlite
from llvmlite import binding as llvm

from autobit.core.forking import hold_across_forks
from autobit.core.system import SYSTEM
from autobit.targets.llvm import cache, codegen
from autobit.targets.llvm.linking import digest, units_of
from autobit.targets.llvm.processor import HOST

# All that generated code calls. A processor without an instruction for rounding calls for that too.
_MATH = "acosh asinh ceil cos cosh floor fmod pow rint sin sinh tan trunc"
C_FUNCTIONS = ["sched_yield", *(name + size for name in _MATH.split() for size in ("", "f"))]
# And all that `builtins.py` may name of Python's.
PYTHON_FUNCTIONS = [
    "Py_DecRef",
    "Py_IncRef",
    "PyDict_Size",
    "PyErr_Occurred",
    "PyEval_RestoreThread",
    "PyEval_SaveThread",
    "PyIter_Next",
    "PyLong_AsLongLong",
    "PyLong_FromLongLong",
    "PyObject_GenericGetDict",
    "PyObject_GetIter",
    "PyTuple_Size",
]

lock = threading.Lock()
hold_across_forks(lambda: lock)
_addresses: dict[str, int] = {}


@functools.cache
def address_in_python(name: str) -> int:
    return ctypes.cast(ctypes.pythonapi[name], ctypes.c_void_p).value or 0


@functools.cache
def _engine() -> Any:
    pythons = {name: address_in_python(name) for name in PYTHON_FUNCTIONS}
    for name, address in (SYSTEM.c_symbols(C_FUNCTIONS) | pythons).items():
        llvm.add_symbol(name, address)
    # An engine owns the machine that it is given.
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), codegen.new_target_machine(HOST))


def _object_files(modules: list[str]) -> list[bytes]:
    host = llvmlite.__version__, HOST.triple, HOST.cpu, HOST.features
    shares = {digest(*host, *share): share for share in codegen.shares_of(modules)}
    cached = {key: code for key in shares if (code := cache.fetch(key)) is not None}
    missing = [key for key in shares if key not in cached]
    compiled = codegen.side_by_side([shares[key] for key in missing])
    for key, code in zip(missing, compiled):
        cache.keep(key, code)
    return [*cached.values(), *compiled]


def addresses_of(modules: Sequence[str], name: str = "kernel") -> list[int]:
    """The address of `@name` in each module, which is compiled or else fetched from the cache."""
    units = {module: units_of(module, name) for module in dict.fromkeys(modules)}
    with lock:
        missing = {x: each[x] for each in units.values() for x in each if x not in _addresses}
        if missing:
            engine = _engine()
            for code in _object_files([*missing.values()]):
                engine.add_object_file(llvm.ObjectFileRef.from_data(code))
            engine.finalize_object()
            _addresses.update({symbol: engine.get_function_address(symbol) for symbol in missing})
        return [_addresses[next(reversed(units[module]))] for module in modules]


def address_of(module: str, name: str = "kernel") -> int:
    return addresses_of([module], name)[0]
