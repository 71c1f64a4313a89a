"""Bringing the calls of public functions to `__torch_function__`, at no cost until one is wanted.

Note [Arming]
Libraries keep our functions in tables, so each must stay the object that it is. When a tensor of an
overriding class is first made, or a mode is entered, `arm` gives every public function other code,
which looks at the arguments and then calls a copy of the old one.

Nothing announces an overriding class that is no tensor. A call with an instance fails, and `try`
costs nothing: so a function that names `meets_override` calls it on failing, and tries again armed.
`overridable` puts such a gate before the other functions of a namespace.
"""

from __future__ import annotations

import functools
import sys
import threading
from collections.abc import Callable, Iterable
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple

from autobit.core.events import PACKAGE
from autobit.core.forking import hold_across_forks
from autobit.core.overriding import (
    ALL,
    MODES,
    NOBODY,
    Function,
    asked,
    has_mode,
    overriders,
    passing_types,
    take_over,
    without_subclasses,
)


class Entry(NamedTuple):
    """A function to arm."""

    function: Any
    shown: Any  # what `__torch_function__` is told was called
    asks: int = ALL  # with less, its arguments count as plain tensors
    is_operator: bool = False  # a TypeError leaves the call to the other operand


armed: list[None] = []
entries: list[Callable[[], Iterable[Entry]]] = []
_plain_of: dict[Function, Function] = {}
_old_code: dict[Function, CodeType] = {}
_lock = threading.Lock()
hold_across_forks(lambda: _lock)

# The function's own globals stay, so all that the code needs is among its constants.
_ARMED = """
def make({cells}):
    def armed(*args, **kwargs):
        if False: ({cells})
        are_plain, each, kind, plain, look_closer = "constants"
        if are_plain(each(kind, args)) and (not kwargs or are_plain(each(kind, kwargs.values()))):
            return plain(*args, **kwargs)
        return look_closer(args, kwargs)
    return armed.__code__
"""


@functools.cache
def _armed_code(cell_count: int) -> CodeType:
    """A function takes only code with as many free variables as its own."""
    made: dict[str, Any] = {}
    cells = "".join([f"cell{n}, " for n in range(cell_count)])
    exec(compile(_ARMED.format(cells=cells), __file__, "exec"), made)
    return made["make"](*[None] * cell_count)


def _look_closer(entry: Entry, plain: Function, args: Any, kwargs: dict[str, Any]) -> Any:
    found = overriders((*args, *kwargs.values()) if kwargs else args)
    if found and entry.asks == ALL:
        found = asked(found)
    elif found:
        found, plain = [], functools.partial(without_subclasses, plain)
    if not (found or (entry.asks != NOBODY and has_mode())):
        return plain(*args, **kwargs)
    try:
        return take_over(entry.shown, found, args, kwargs)
    except TypeError:
        if entry.is_operator:
            return NotImplemented
        raise


def _copy_of(function: Any) -> Function:
    fields = function.__globals__, function.__name__, function.__defaults__, function.__closure__
    copy = FunctionType(function.__code__, *fields)
    copy.__kwdefaults__, copy.__qualname__ = function.__kwdefaults__, function.__qualname__
    copy.__annotations__, copy.__doc__ = function.__annotations__, function.__doc__
    return copy


def _arm(entry: Entry) -> None:
    function, old = entry.function, entry.function.__code__
    if function in _plain_of:
        return
    if old is _GATE:
        _arm(entry._replace(function=function.__wrapped__))  # which the layers call
        plain = _plain_of[function.__wrapped__]
    else:
        plain = _copy_of(function)
        vars(function).setdefault("__wrapped__", plain)  # for `inspect.signature`
    look_closer = functools.partial(_look_closer, entry, plain)
    own = passing_types.issuperset, map, type, plain, look_closer
    code = _armed_code(len(old.co_freevars))
    constants = tuple([own if x == "constants" else x for x in code.co_consts])
    _plain_of[function], _old_code[function] = plain, old
    function.__code__ = code.replace(co_consts=constants, co_name=function.__name__)


def arm() -> None:
    """See Note [Arming]."""
    done = 0
    while not armed:
        # Listing may load modules, which add to the entries.
        sources = entries[done:]
        listed, done = [entry for source in sources for entry in source()], done + len(sources)
        with _lock:
            for entry in listed:
                _arm(entry)
            if done == len(entries):
                armed.append(None)


def meets_override(args: Iterable[Any], kwargs: dict[str, Any]) -> bool:
    """Whether a call that has failed is to be made again, now that its function is armed."""
    if armed or not overriders((*args, *kwargs.values())):
        return False
    frame: FrameType | None = sys._getframe(1)
    while frame and (frame := frame.f_back) and frame.f_code.co_filename.startswith(PACKAGE):
        if "meets_override" in frame.f_code.co_names:
            return False  # the user has called that one
    arm()
    return True


def with_gate(function: Function) -> Any:
    @functools.wraps(function)
    def gate(*args: Any, **kwargs: Any) -> Any:
        try:
            return function(*args, **kwargs)
        except Exception:
            if not meets_override(args, kwargs):
                raise
        return gate(*args, **kwargs)

    return gate


_GATE = with_gate(arm).__code__
_gate_of: dict[Function, Function] = {}


def _gated(function: Function, module: str, name: str) -> Function:
    if "meets_override" in _old_code.get(function, function.__code__).co_names:
        return function
    if function not in _gate_of:
        gate = _gate_of[function] = with_gate(function)
        gate.__module__, gate.__qualname__ = module, name  # where pickles look for it
    return _gate_of[function]


def overridable(namespace: dict[str, Any], names: Iterable[str]) -> None:
    """Let `__torch_function__` take over those functions of a module that take or make tensors."""
    listed = []
    for name in names:
        if type(function := namespace[name]) is not FunctionType:
            continue
        hints = function.__annotations__
        if "input" not in hints and ("requires_grad" in hints or "copy" in hints):
            listed.append(Entry(function, function, MODES))  # a factory
        elif "input" in hints or "Tensor" in str(hints):
            gate = namespace[name] = _gated(function, namespace["__name__"], name)
            listed.append(Entry(gate, gate))
    with _lock:
        entries.append(lambda: listed)
        for entry in listed if armed else ():
            _arm(entry)
