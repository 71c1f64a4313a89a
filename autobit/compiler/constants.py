"""Which arguments and results a variant knows by their value."""

from __future__ import annotations

from collections import OrderedDict
from enum import Enum
from typing import Any

from autobit.compiler.capture.facts import VALUE_TYPES, is_numpy_number
from autobit.compiler.capture.kinds import MISSING, attributes_of, is_a, member_of
from autobit.core.device import device
from autobit.core.dtypes import bfloat16, dtype
from autobit.core.shapes import Size

_CONTAINERS = frozenset([tuple, list, dict, OrderedDict])
_CONSTANT_TYPES = frozenset(
    [*VALUE_TYPES, type(None), type(...), dtype, type(bfloat16), device, Size]
)


def essence_of(value: Any) -> Any:
    """All that tells an immutable value from others of its type, or else None."""
    if type(value) in _CONSTANT_TYPES:
        return repr(value)
    if is_numpy_number(value):
        return value.tobytes()
    if is_a(value, Enum):
        return id(value)
    base = next((x for x in VALUE_TYPES if is_a(value, x)), None)
    return None if base is None or attributes_of(value) else base.__repr__(value)


def is_constant(value: Any) -> bool:
    return essence_of(value) is not None


def is_plain_container(value: Any) -> bool:
    """Whether its items are all there is to it. Any other container is an object, with state."""
    kind = type(value)
    if kind in _CONTAINERS:
        return True
    is_named_tuple = issubclass(kind, tuple) and member_of(kind, "_make") is not MISSING
    return is_named_tuple and not attributes_of(value)
