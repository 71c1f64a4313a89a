"""What an object can hold, told from its type without running any of the user's code.

`isinstance`, `getattr` and `vars` may all run such code, so the capture uses these instead.
"""

from __future__ import annotations

import struct
import threading
import types
from collections import defaultdict
from typing import Any

_WORD = struct.calcsize("P")
_IMMUTABLE_TYPE, _HEAP_TYPE = 1 << 8, 1 << 9
_IN_C = (types.WrapperDescriptorType, types.MethodDescriptorType)
_DICT_IN_C = (types.GetSetDescriptorType, types.MemberDescriptorType)

MISSING: Any = object()
# The slots, in C, of what a cell holds and of what fills a `defaultdict`.
CELL_CONTENTS = vars(types.CellType)["cell_contents"]
DEFAULT_FACTORY = vars(defaultdict)["default_factory"]


def is_a(value: Any, kinds: type | tuple[type, ...]) -> bool:
    return issubclass(type(value), kinds)


def member_of(kind: type, name: str) -> Any:
    """What a class or one of its bases defines under this name."""
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def overrides(kind: type, *names: str) -> bool:
    """Whether any of these special methods is there, and not written in C."""
    found = (member_of(kind, name) for name in names)
    return any(x is not MISSING and type(x) not in _IN_C for x in found)


def is_sealed_type(kind: type) -> bool:
    """Whether no attribute of the class can be set, as with most that are written in C."""
    return bool(kind.__flags__ & _IMMUTABLE_TYPE) or not kind.__flags__ & _HEAP_TYPE


def _own_slots(kind: type) -> list[types.MemberDescriptorType]:
    members = vars(kind).values() if "__slots__" in vars(kind) else ()
    return [x for x in members if type(x) is types.MemberDescriptorType]


def slots_of(kind: type) -> list[types.MemberDescriptorType]:
    return [slot for base in kind.__mro__ for slot in _own_slots(base)]


def slot_value(slot: Any, owner: Any) -> Any:
    try:
        return slot.__get__(owner)
    except (AttributeError, ValueError):  # the latter is from an empty cell
        return MISSING


def native_base(kind: type) -> type:
    """The class in C that lays out the instances. Below it they add only slots and a dict."""
    while not is_sealed_type(kind) and (base := kind.__base__):
        words = len(_own_slots(kind))
        words += kind.__dictoffset__ != base.__dictoffset__
        words += kind.__weakrefoffset__ != base.__weakrefoffset__
        if kind.__basicsize__ > base.__basicsize__ + words * _WORD:
            break
        kind = base
    return kind


def attributes_of(value: Any) -> dict[str, Any] | None:
    """The instance's own dict, if it has one. It is MISSING if the class hides it."""
    kind = type(value)
    if issubclass(kind, threading.local):
        return threading.local.__getattribute__(value, "__dict__")
    descriptor = member_of(kind, "__dict__")
    if descriptor is MISSING:
        return None
    return descriptor.__get__(value) if type(descriptor) in _DICT_IN_C else MISSING


def attribute_of(value: Any, name: str, default: Any) -> Any:
    """A plain attribute of a function or an instance, such as `__name__`."""
    if is_a(value, (types.FunctionType, types.BuiltinFunctionType, types.MethodType, type)):
        return getattr(value, name, default)
    members = attributes_of(value)
    return dict.get(members, name, default) if is_a(members, dict) else default  # type: ignore[arg-type]
