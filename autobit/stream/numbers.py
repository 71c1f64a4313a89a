"""Python numbers that are seen to change, and so become inputs of a program."""

from __future__ import annotations

from itertools import islice
from typing import Any

from autobit.core.base import layouts_of
from autobit.core.listeners import users_line
from autobit.ops.copies.writes import write_in_place
from autobit.ops.pointwise.kind import Pointwise
from autobit.programs.carriers import INEXACT, NUMBERS, Carriers, carriers_of
from autobit.stream.tree import Key, Step

# Integers are often sizes and places, so a function may be given this many sets of them.
_MOST_SIZES = 3


def _without_numbers(key: Key) -> Key:
    kinds = (None, *key)
    return tuple([None if type(k) is type and k in NUMBERS else x for k, x in zip(kinds, key)])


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
    op, start = (args[1], 3) if function is write_in_place else (function, 0)
    return carriers_of(op, layouts_of(args[start:]), start) if isinstance(op, Pointwise) else {}
