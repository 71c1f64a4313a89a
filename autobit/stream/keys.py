"""All that a call's work depends on, as a flat key.

A tensor that the trace knows is its place: from 0 up for results, and from -1 down for inputs. A
new input is its layout and its kind. Anything else is its type, and then its value.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.deferring import Frozen
from autobit.core.device import device, memory_format
from autobit.core.layout import Layout
from autobit.core.shapes import Size
from autobit.core.trees import leaves_of
from autobit.dispatch import Op
from autobit.ops.random.generator import Generator
from autobit.programs.carriers import INEXACT
from autobit.stream.causes import Cause
from autobit.stream.tree import Key
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.stream.trace import Trace

UNKNOWN = object()  # no step has a key with this in it
# In place of a result: the call is not the one expected; it fails on its values.
MISSED, FAILED = object(), object()
DTYPES = (dtypes.dtype, type(dtypes.bfloat16))


_BY_VALUE = frozenset(
    [
        *(int, bool, str, type(None), type(...), type, Size, Frozen, Layout, np.ufunc),
        *(*DTYPES, device, memory_format, Generator),
        *(np.bool_, np.int32, np.int64),
    ]
)
_BOUNDS = frozenset([int, type(None)])


def describe(x: Any, key: list[Any], trace: Trace) -> None:
    kind = type(x)
    if isinstance(x, TensorBase):
        if x._trace is trace:
            key.append(x._place)
        else:
            trace.enter(x, key)
    elif kind is tuple or kind is list:
        key += kind, len(x)
        for item in x:
            describe(item, key, trace)
    else:
        key += key_of_constant(x)


def key_of_constant(x: Any) -> tuple[Any, ...]:
    kind = type(x)
    if kind in _BY_VALUE or (kind is float and x):
        return kind, x
    if kind in INEXACT:
        return kind, repr(x)  # which tells -0.0 from 0.0
    if kind is slice and _BOUNDS.issuperset(map(type, bounds := (x.start, x.stop, x.step))):
        return kind, bounds
    if _is_all_integers(x):
        return kind, x  # a named tuple of sizes
    return (Op, x) if isinstance(x, Op) else (UNKNOWN,)


def _is_all_integers(x: Any) -> bool:
    return isinstance(x, tuple) and all(type(item) is int or _is_all_integers(item) for item in x)


def is_by_value(kind: type, item: Any) -> bool:
    """Whether the item that follows a type in a key is the constant itself."""
    return kind in _BY_VALUE or (kind is float and type(item) is float)


def tensors_in(*trees: Any) -> list[Tensor]:
    return [x for x in leaves_of(trees) if isinstance(x, Tensor)]


def difference(key: Key, others: list[Key]) -> Cause:
    """How a call differs from the latest one of its function at the same place."""
    other = next((x for x in reversed(others) if x[0] is key[0]), None)
    if other is None:
        return Cause.BRANCH
    first = next((x for x, y in zip(key, other) if x != y), None)
    return Cause.SHAPE if type(first) is Layout else Cause.ARGUMENT
