"""`__torch_function__`: who takes over a call of a public function, and in which order.

`core/gates.py` brings calls here, and only once some object or mode could want them.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from autobit.core.events import announce
from autobit.core.modes import call_switched, current, intercepted

Function = Callable[..., Any]
Result = TypeVar("Result")

# The values of `current.overriding`: who is asked.
NOBODY, MODES, ALL = range(3)

plain_types: set[type] = set()  # those that have been found to take over nothing
# The same while no thread has a mode, and otherwise empty. A call with only these goes straight on.
passing_types: set[type] = set()
_open_modes: list[None] = []


def disabled(func: Function, types: Any, args: Any = (), kwargs: Any = None) -> Any:
    """As the `__torch_function__` of a subclass, it has ops treat the instances as plain."""
    return without_subclasses(func, *args, **kwargs or {})


def without_subclasses(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Call a function while no argument takes over a call. Modes still do."""
    call = functools.partial(function, *args, **kwargs)
    return call_switched({"overriding": min(current.overriding, MODES)}, call)


def overrides(kind: type) -> bool:
    if kind in plain_types:
        return False
    if getattr(kind, "__torch_function__", disabled) is not disabled:
        return True
    if not issubclass(kind, (tuple, list)):
        plain_types.add(kind)
    return False


def _collect(values: Iterable[Any], found: list[Any], is_outer: bool) -> None:
    for x in values:
        kind = type(x)
        if kind in passing_types:
            continue
        if overrides(kind):
            kinds = [*map(type, found)]
            if kind not in kinds:
                bases = (n for n, other in enumerate(kinds) if issubclass(kind, other))
                found.insert(next(bases, len(found)), x)
        elif kind not in plain_types:
            if is_outer and not plain_types.issuperset(map(type, x)):
                _collect(x, found, False)
        elif not _open_modes:
            passing_types.add(kind)
            if _open_modes:  # another thread has just entered one
                passing_types.clear()


def overriders(values: Iterable[Any]) -> list[Any]:
    """One of each class that would take over: from left to right, a subclass before its base.

    Lists and tuples are looked into, one deep.
    """
    found: list[Any] = []
    _collect(values, found, True)
    return found


def asked(found: list[Any]) -> list[Any]:
    """Those that are not switched off. One that has no plain values cannot be."""
    if current.overriding == ALL:
        return found
    return [x for x in found if getattr(type(x), "_must_override", False)]


def has_mode() -> bool:
    return bool(current.function_modes) and current.overriding != NOBODY


def take_over(func: Function, found: list[Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """What the newest mode returns, or else the first of `found` that does not decline."""
    announce("unrepeatable", "the function goes through `__torch_function__`", "pass plain tensors")
    types = tuple(map(type, found))
    if has_mode():
        *outer, mode = current.function_modes
        arguments = mode.__torch_function__, func, types, args, kwargs
        result = call_switched({"function_modes": tuple(outer)}, *arguments)
        if result is not NotImplemented:
            return result
    for x in found:
        result = x.__torch_function__(func, types, args, kwargs)
        if result is not NotImplemented:
            return result
    name = getattr(func, "__name__", repr(func))
    takers = ", ".join([x.__name__ for x in types]) or "the mode"
    raise TypeError(
        f"{name}: no implementation found, since __torch_function__ of {takers} returned "
        "NotImplemented; handle this function there, or pass plain tensors"
    )


def push_mode(mode: Any) -> None:
    _open_modes.append(None)
    intercepted.append(None)  # which has the stream and `compile` look at the modes
    passing_types.clear()
    current.function_modes += (mode,)


def pop_mode() -> Any:
    if not current.function_modes:
        raise RuntimeError("there is no __torch_function__ mode to leave; enter one first")
    mode, current.function_modes = current.function_modes[-1], current.function_modes[:-1]
    intercepted.pop()
    _open_modes.pop()
    return mode
