"""Reading the pickle inside a checkpoint.

This extends the standard library's Python implementation, since the C one cannot be stopped before
it calls an object or sets its state.
"""

from __future__ import annotations

import collections
import pickle
from collections.abc import Callable, Sequence
from typing import IO, Any

import numpy as np

from autobit.serialization.allowed import AllowList
from autobit.serialization.errors import CheckpointError, expect
from autobit.serialization.limits import Budget
from autobit.serialization.plain_data import fill_array, finish_dtype
from autobit.tensor import Tensor

_STANDARD = pickle._Unpickler.dispatch


class _Instructions(dict[int, Any]):
    def __missing__(self, code: int) -> Any:
        raise CheckpointError(f"its pickle has the instruction {code:#04x}, which is not allowed")


def _guarded(code: bytes, check: Callable[[Any, list[Any]], None]) -> Callable[[Any], None]:
    def run(unpickler: Any) -> None:
        check(unpickler, unpickler.stack)
        _STANDARD[code[0]](unpickler)

    return run


def _refusal(action: str, target: Any) -> CheckpointError:
    name = repr(target) if isinstance(target, type) else f"a {type(target).__name__}"
    return CheckpointError(f"it asks to {action} {name}, which is not allowed")


def _pay_for_call(unpickler: Unpickler, function: Any, args: Any, keywords: Any = None) -> None:
    arguments = [*expect(args, tuple, "the arguments of a call")]
    if keywords is not None:
        arguments += dict.values(expect(keywords, dict, "the keywords of a call"))
    if unpickler.allowed.makes_plain_data(function):
        unpickler.budget.construct(function, arguments)
    else:
        # A tensor copies its table of attributes.
        unpickler.budget.spend(sum(len(x) if isinstance(x, dict) else 1 for x in arguments))


def _check_call(unpickler: Unpickler, function: Any, args: Any) -> None:
    if not unpickler.allowed.can_call(function):
        raise _refusal("call", function)
    _pay_for_call(unpickler, function, args)


def _check_new(unpickler: Unpickler, cls: Any, args: Any, keywords: Any = None) -> None:
    allowed = unpickler.allowed
    if not (isinstance(cls, type) and (allowed.can_call(cls) or allowed.can_fill(cls))):
        raise _refusal("make", cls)
    _pay_for_call(unpickler, cls, args, keywords)


def _check_items(unpickler: Unpickler, target: Any, kind: Any, items: Sequence[Any]) -> None:
    """The standard instructions call a method of any target, even one that the file has set."""
    allowed, cls = unpickler.allowed, type(target)
    if not (
        isinstance(target, kind) or (allowed.can_fill(cls) and not allowed.makes_plain_data(cls))
    ):
        raise _refusal("change", target)
    unpickler.budget.walk(items[::2] if kind is dict else items if kind is set else ())
    unpickler.budget.nest(target, items)


def _set_state(unpickler: Any) -> None:
    target, state = unpickler.stack[-2], unpickler.stack[-1]
    allowed, budget, cls = unpickler.allowed, unpickler.budget, type(target)
    is_array = getattr(cls, "__setstate__", None) is np.ndarray.__setstate__
    if is_array or isinstance(target, np.dtype):
        budget.walk([expect(unpickler.stack.pop(), tuple, "the state of a NumPy object")])
        (fill_array if is_array else finish_dtype)(target, state)
        return
    if not allowed.can_fill(cls) or "__setstate__" in getattr(target, "__dict__", ()):
        raise _refusal("change", target)
    if allowed.makes_plain_data(cls):
        if hasattr(cls, "__setstate__"):
            budget.walk([state])
        else:
            budget.spend(len(expect(state, dict, "the attributes of an object")))
    _STANDARD[pickle.BUILD[0]](unpickler)


def _read_bytearray(unpickler: Any) -> None:
    # The standard one allocates whatever size the file claims, before it reads.
    _STANDARD[pickle.BINBYTES8[0]](unpickler)
    unpickler.stack[-1] = bytearray(unpickler.stack[-1])


def _instructions() -> _Instructions:
    table = _Instructions(_STANDARD)
    # These call or import by other routes, and no checkpoint needs them.
    for code in pickle.INST, pickle.OBJ, pickle.EXT1, pickle.EXT2, pickle.EXT4:
        del table[code[0]]
    # After a mark, the stack holds the items alone, and their target tops the one below.
    lists = list, collections.deque
    checks: dict[bytes, Callable[[Any, list[Any]], None]] = {
        pickle.REDUCE: lambda u, stack: _check_call(u, stack[-2], stack[-1]),
        pickle.NEWOBJ: lambda u, stack: _check_new(u, stack[-2], stack[-1]),
        pickle.NEWOBJ_EX: lambda u, stack: _check_new(u, stack[-3], stack[-2], stack[-1]),
        pickle.APPEND: lambda u, stack: _check_items(u, stack[-2], lists, stack[-1:]),
        pickle.APPENDS: lambda u, stack: _check_items(u, u.metastack[-1][-1], lists, stack),
        pickle.SETITEM: lambda u, stack: _check_items(u, stack[-3], dict, stack[-2:]),
        pickle.SETITEMS: lambda u, stack: _check_items(u, u.metastack[-1][-1], dict, stack),
        pickle.ADDITEMS: lambda u, stack: _check_items(u, u.metastack[-1][-1], set, stack),
        pickle.DICT: lambda u, stack: u.budget.walk(stack[::2]),
        pickle.FROZENSET: lambda u, stack: u.budget.walk(stack),
        pickle.BINPERSID: lambda u, stack: u.budget.walk(stack[-1:]),
    }
    table.update({code[0]: _guarded(code, check) for code, check in checks.items()})
    table[pickle.BUILD[0]] = _set_state
    table[pickle.BYTEARRAY8[0]] = _read_bytearray
    return table


class Unpickler(pickle._Unpickler):
    """Names, calls and changes only what `allowed` admits. `storage` opens a storage's id."""

    dispatch = _instructions()

    def __init__(
        self, file: IO[bytes], allowed: AllowList, storage: Callable[[Any], Tensor], **options: Any
    ) -> None:
        super().__init__(file, **options)
        self.allowed, self.budget, self._storage = allowed, Budget(file), storage

    def find_class(self, module: str, name: str) -> Any:
        """Look a name up, without importing anything."""
        return self.allowed.find(module, name)

    def persistent_load(self, pid: Any) -> Tensor:
        """A storage, as a flat tensor."""
        return self._storage(pid)
