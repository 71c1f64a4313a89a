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
from autobit.core.promotion import common_dtype
from autobit.core.shapes import Size
from autobit.dispatch import Op
from autobit.ops.random.generator import Generator
from autobit.stream.tree import Key
from autobit.tensor import Tensor

if TYPE_CHECKING:
    from autobit.stream.trace import Trace

UNKNOWN = object()  # no step has a key with this in it


_BY_VALUE = frozenset(
    [
        *(int, bool, str, type(None), type(...), type, Size, Frozen, Layout, np.ufunc),
        *(dtypes.dtype, type(dtypes.bfloat16), device, memory_format, Generator),
        *(np.bool_, np.int32, np.int64),
    ]
)
_INEXACT = frozenset([float, complex, np.float32, np.float64, np.complex64, np.complex128])
_NUMBERS = _INEXACT | {int, np.int32, np.int64}
_BOUNDS = frozenset([int, type(None)])
_CARRIERS = (dtypes.int64, dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)


def describe(x: Any, key: list[Any], trace: Trace) -> None:
    kind = type(x)
    if kind in _BY_VALUE or (kind is float and x):
        key += kind, x
    elif isinstance(x, TensorBase):
        if x._trace is trace:
            key.append(x._place)
        else:
            trace.enter(x, key)
    elif kind is tuple or kind is list:
        key += kind, len(x)
        for item in x:
            if type(item) is Tensor and item._trace is trace:
                key.append(item._place)
            else:
                describe(item, key, trace)
    elif kind in _INEXACT:
        key += kind, repr(x)  # which tells -0.0 from 0.0
    elif kind is slice and _BOUNDS.issuperset(map(type, bounds := (x.start, x.stop, x.step))):
        key += kind, bounds
    elif isinstance(x, Op):
        key += Op, x
    else:
        key.append(UNKNOWN)


def is_number(x: Any) -> bool:
    return type(x) in _NUMBERS


def without_numbers(key: Key) -> Key:
    kinds = (None, *key)
    return tuple([None if type(k) is type and k in _NUMBERS else x for k, x in zip(kinds, key)])


def differ_in_fractions(first: Key, second: Key) -> bool:
    """For keys that are equal without their numbers. Integers are more often sizes and places."""
    return any(x != y and kind in _INEXACT for kind, x, y in zip(first, first[1:], second[1:]))


def carrier_of(operands: list[Any]) -> dtypes.dtype | None:
    """The dtype of a 0-dim tensor that can stand for a number among a pointwise op's operands."""
    common = common_dtype("", [x._layout if isinstance(x, TensorBase) else x for x in operands])
    return common if common in _CARRIERS else None
