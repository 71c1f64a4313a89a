"""One step of the walk through the state: what a value holds, by its kind."""

from __future__ import annotations

import contextvars
import functools
import gc
import sys
import types
import weakref
from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from autobit.compiler.capture import known
from autobit.compiler.capture.facts import (
    CELL,
    ITEM,
    ITEM_OR_MISSING,
    NODE,
    RESULT,
    SLOT,
    VALUE_TYPES,
)
from autobit.compiler.capture.kinds import (
    DEFAULT_FACTORY,
    MISSING,
    is_a,
    member_of,
    native_base,
    overrides,
)
from autobit.compiler.capture.names import COMPUTES_NAMES
from autobit.compiler.capture.namespaces import (
    visit_all_modules,
    visit_attributes,
    visit_class,
    visit_function,
    visit_module,
)
from autobit.compiler.capture.origins import Origin, origin_of_class
from autobit.compiler.capture.snapshot import ANY_NAME, Snapshot
from autobit.tape.nodes import Watchers
from autobit.tape.views import node_of
from autobit.tensor import Tensor

MOST_ARRAY_BYTES = 1 << 20


def visit(snapshot: Snapshot, value: Any, path: str) -> None:
    base = native_base(type(value))
    is_stream = snapshot.streams.meet(value, base, path)
    if is_a(value, Tensor):
        _visit_tensor(snapshot, value, path)
    elif base is types.FunctionType:
        visit_function(snapshot, value, path)
    elif issubclass(base, types.ModuleType):
        visit_module(snapshot, value, path)
    elif issubclass(base, type):
        visit_class(snapshot, value, path)
    elif issubclass(base, weakref.ProxyTypes):
        snapshot.note(RESULT, lambda: value.__sizeof__.__self__, None, path)
    elif value is sys.modules:
        visit_all_modules(snapshot)
    else:
        if not is_stream:
            _visit_contents(snapshot, value, base, path)
        visit_attributes(snapshot, value, path)


def _visit_contents(snapshot: Snapshot, value: Any, base: Any, path: str) -> None:
    """What the value holds in the part of it that is written in C."""
    if issubclass(base, (tuple, frozenset)):
        snapshot.queue += [(x, f"{path}[{n}]") for n, x in enumerate(base.__iter__(value))]
    elif base in (dict, OrderedDict, defaultdict):
        _visit_dict(snapshot, value, base, path)
    elif base in (list, set, deque):
        items = snapshot.facts.add_items(value, base, path)
        snapshot.queue += [(item, f"{path}[{n}]") for n, item in enumerate(items)]
    elif issubclass(base, known.DATA):
        _visit_data(snapshot, value, path)
    elif issubclass(base, known.HOLDERS):
        _visit_holder(snapshot, value, path)
    elif base is weakref.ref:
        snapshot.note(RESULT, functools.partial(weakref.ref.__call__, value), None, path)
    elif base is contextvars.ContextVar:
        snapshot.note("value_of({owner})", value, None, path)
    elif base is types.CellType:
        snapshot.note(CELL, value, None, path)
    elif issubclass(base, BaseException):
        snapshot.note(SLOT, value, vars(BaseException)["args"], path)
    elif type(value) is Watchers:
        snapshot.queue += [(value.hooks, path), (value.after_accumulation, path)]
    elif member_of(base, "__next__") is not MISSING and base.__module__ != "_io":
        remedy = "advance it outside, and pass its item as an argument"
        snapshot.give_up(f"the iterator `{path}`", remedy, path)
    elif not known.holds_nothing(value, base):
        what = f"`{path}`, a {base.__name__} whose state cannot be checked"
        snapshot.give_up(what, "use it outside, and pass in the values", path)


def _visit_dict(snapshot: Snapshot, value: Any, base: type, path: str) -> None:
    is_plain = not overrides(type(value), "__getitem__", "__missing__")
    expression = ITEM if is_plain and base is not defaultdict else ITEM_OR_MISSING
    for key in snapshot.facts.add_items(value, base, path):
        shown = repr(key) if type(key) in VALUE_TYPES else "..."
        if type(key) is str and "{" not in key:
            snapshot.triggers.fire(("word", key))
        else:
            snapshot.queue.append((key, f"a key of {path}"))
        snapshot.note(expression, value, key, f"{path}[{shown}]")
    if base is defaultdict:
        _check_called_in_c(snapshot, DEFAULT_FACTORY.__get__(value), path)
        snapshot.note(SLOT, value, DEFAULT_FACTORY, path)


def _visit_data(snapshot: Snapshot, data: Any, path: str) -> None:
    def contents() -> tuple[Any, ...]:
        seen = np.asarray(data)
        return seen.shape, seen.dtype, seen.tobytes()

    if np.asarray(data).nbytes > MOST_ARRAY_BYTES or np.asarray(data).dtype.hasobject:
        what = f"`{path}`, an array that is too large to check on each call"
        snapshot.give_up(what, "convert it outside with from_numpy", path)
    else:
        before = contents()
        snapshot.arrays.append((data, path))
        snapshot.facts.add(RESULT, lambda: contents() == before, None, path)


def _visit_holder(snapshot: Snapshot, value: Any, path: str) -> None:
    if is_a(value, types.BuiltinMethodType):
        if value.__name__ in COMPUTES_NAMES and not path.endswith(value.__name__):
            snapshot.triggers.fire(ANY_NAME)  # under its own name, the code that uses it tells more
        elif value.__name__ == "__import__":
            snapshot.queue.append((sys.modules, "sys.modules"))
        if not is_a(value.__self__, types.ModuleType):
            snapshot.queue.append((value.__self__, path))
        return
    if type(value) is known.MEMOIZED:  # a full cache puts a new result in an old entry
        snapshot.facts.add("({owner}.cache_info().misses,)", value, None, f"the cache of {path}")
    for held in gc.get_referents(value):
        _check_called_in_c(snapshot, held, path)
        snapshot.queue.append((held, path))


def _check_called_in_c(snapshot: Snapshot, function: Any, path: str) -> None:
    """No hook hears of a call that one piece of C makes to another."""
    if is_a(function, types.BuiltinMethodType) and not known.is_pure(function):
        what = f"`{path}`, which calls `{function.__qualname__}`"
        snapshot.give_up(what, "call it outside, and pass in what it returns", path)


def _visit_tensor(snapshot: Snapshot, tensor: Tensor, path: str) -> None:
    snapshot.tensors[id(tensor)] = tensor
    node = node_of(tensor)
    for expression in ("{owner}._array", "{owner}._layout", NODE):
        snapshot.facts.add(expression, tensor, None, path)
    if tensor._base is not None:
        snapshot.facts.add(NODE, tensor._base, None, path)
    if node is not None:
        snapshot.note("{owner}.watchers", node, None, f"the hooks of {path}")
    if vars(tensor) or origin_of_class(type(tensor)) is Origin.USER:
        visit_attributes(snapshot, tensor, path)
    else:
        snapshot.note_keys(vars(tensor), path, at_once=False)
    snapshot.on_tensor(tensor)
