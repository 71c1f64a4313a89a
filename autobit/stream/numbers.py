"""Python numbers that are seen to change, and so become inputs of a program."""

from __future__ import annotations

from itertools import islice
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layouts_of, wrap
from autobit.core.listeners import users_line
from autobit.core.promotion import common_dtype
from autobit.ops.copies.writes import write_in_place
from autobit.ops.pointwise.kind import Pointwise
from autobit.stream.keys import INEXACT
from autobit.stream.tree import Key, Step
from autobit.tensor import Tensor

_NUMBERS = INEXACT | {int, np.int32, np.int64}
_CARRIERS = (dtypes.int64, dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)
# Integers are often sizes and places, so a function may be given this many sets of them.
_MOST_SIZES = 3

# By position among a call's arguments: the type of a number, and the dtype that carries it.
Carriers = dict[int, tuple[type, np.dtype[Any]]]


def _without_numbers(key: Key) -> Key:
    kinds = (None, *key)
    return tuple([None if type(k) is type and k in _NUMBERS else x for k, x in zip(kinds, key)])


def _differ_in_fractions(first: Key, second: Key) -> bool:
    return any(x != y and kind in INEXACT for kind, x, y in zip(first, first[1:], second[1:]))


def are_changing(at: Step, key: Key, sites: set[Any], *, may_be_sizes: bool) -> bool:
    """Whether calls after this step have had this key but for its numbers.

    `sites` are the user's lines where that has happened, so that one lesson serves a whole loop.
    """
    blank = _without_numbers(key)
    if blank in at.changing or blank == key:
        return blank != key
    latest = islice(reversed(at.children), 2 * _MOST_SIZES)
    alike = [x for x in latest if x[0] is key[0] and _without_numbers(x) == blank]
    is_patient = may_be_sizes and len(alike) < _MOST_SIZES
    if alike and (not is_patient or _differ_in_fractions(alike[0], key)):
        sites.add((users_line(), key[0]))
    elif not sites or (users_line(), key[0]) not in sites:
        return False
    at.changing |= {blank}
    return True


def is_pointwise(function: Any, args: Any) -> bool:
    return isinstance(args[1] if function is write_in_place else function, Pointwise)


def carriers_for(function: Any, args: Any) -> Carriers:
    """A pointwise op cannot tell a number from a 0-dim tensor of the dtype that it works in."""
    op, start = (args[1], 3) if function is write_in_place else (function, 0)
    if not isinstance(op, Pointwise):
        return {}
    operands = layouts_of(args[start:])
    try:
        op.typing.apply(op.name, operands)
    except (RuntimeError, TypeError):
        return {}  # the call is to raise, with its own numbers in the message
    common = common_dtype(op.name, operands[op.typing.masks :])
    if common not in _CARRIERS:
        return {}
    return {
        n: (type(x), (common if np.iscomplexobj(x) else common.to_real())._numpy)
        for n, x in enumerate(args)
        if type(x) in _NUMBERS
    }


def carried(number: Any, dtype: np.dtype[Any]) -> Tensor | None:
    """None for a number near the ends of a range, where the op may treat it with more care."""
    return wrap(np.array(number, dtype)) if number == 0 or 1e-30 < abs(number) < 1e18 else None


def with_tensors(args: Any, carriers: Carriers) -> list[Any] | None:
    tensors = {n: carried(args[n], dtype) for n, (_, dtype) in carriers.items()}
    if not tensors or any(x is None for x in tensors.values()):
        return None
    return [tensors.get(n, x) for n, x in enumerate(args)]
