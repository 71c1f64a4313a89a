"""Facts about Python objects, and a quick test that all of them still hold."""

from __future__ import annotations

import contextvars
import functools
import re
import sys
import types
from collections.abc import Callable, Iterable, Mapping
from operator import setitem
from typing import Any, NamedTuple

import numpy as np

from autobit.compiler.capture.kinds import (
    CELL_CONTENTS,
    MISSING,
    attributes_of,
    is_a,
    member_of,
    overrides,
    slot_value,
)
from autobit.core.base import TensorBase
from autobit.core.loading import load_module
from autobit.tape.nodes import Node

VALUE_TYPES = (bool, int, float, complex, str, bytes, range, slice)
_TESTS_TO_REPAY = 2
_ATTRIBUTE = re.compile(r"\{owner\}\.(\w+)")
_GONE = (AttributeError, KeyError, IndexError, ReferenceError, RuntimeError, ValueError)


def equivalent(old: Any, new: Any) -> bool:
    """The same object, or an immutable one that cannot be told from it."""
    if old is new or type(old) is not type(new):
        return old is new
    if type(old) in VALUE_TYPES:
        return repr(old) == repr(new)
    if is_a(old, tuple) and not (attributes_of(old) or attributes_of(new)):
        items, others = (tuple(tuple.__iter__(x)) for x in (old, new))
        return len(items) == len(others) and all(map(equivalent, items, others))
    return is_numpy_number(old) and old.tobytes() == new.tobytes()


def is_numpy_number(value: Any) -> bool:
    return is_a(value, (np.number, np.bool_, np.character)) and not is_a(value, np.timedelta64)


class Fact(NamedTuple):
    """`expression`, on `owner` and `key`, gives `value`. `path` is the user's name for it.

    An expression is always text of ours. The user's names are passed as `key`.
    """

    expression: str
    owner: Any
    key: Any
    value: Any
    path: str

    def now(self) -> Any:
        try:
            return _reader(self.expression)(self.owner, self.key)
        except _GONE:
            return MISSING

    def holds(self) -> bool:
        return equivalent(self.value, self.now())

    def setter(self, value: Any) -> Callable[[], object] | None:
        """How to make the expression give this value, if it is a variable, attribute or item."""
        if self.expression is ITEM and type(self.owner) is dict:
            return functools.partial(setitem, self.owner, self.key, value)
        return (
            functools.partial(CELL_CONTENTS.__set__, self.owner, value)
            if self.expression is CELL
            else None
        )


@functools.cache
def _reader(expression: str) -> Callable[[Any, Any], Any]:
    return eval("lambda owner, key: " + expression.format(owner="owner", key="key"), _SCOPE)


def _same_items(items: Iterable[Any], expected: Iterable[Any]) -> bool:
    return all(map(equivalent, items, expected))


def _same_list(items: Iterable[Any], expected: tuple[Any, ...]) -> bool:
    return equivalent(tuple(items), expected)


def _value_of(variable: contextvars.ContextVar[Any]) -> Any:
    try:
        return variable.get()
    except LookupError:
        return MISSING


_SCOPE = {
    "MISSING": MISSING,
    "attributes_of": attributes_of,
    "same_items": _same_items,
    "same_list": _same_list,
    "slot_value": slot_value,
    "value_of": _value_of,
}
LENGTH = "len({owner})"
ITEM = "{owner}[{key}]"
# For a key that may be missing, and a dict whose own look-up might add it, or run any code.
ITEM_OR_MISSING = "dict.get({owner}, {key}, MISSING)"
SLOT = "slot_value({key}, {owner})"
ITEMS = "same_items({owner}, {key})"  # beside a LENGTH
KEYS = "({key} == {owner})"
RESULT = "{owner}()"
CELL = "{owner}.cell_contents"
NODE = "{owner}._node"
TYPE = "type({owner})"


class Facts:
    """What must be as it was for a variant to apply."""

    def __init__(self) -> None:
        self._facts: list[Fact] = []
        self._count = self._tests = 0

    def __len__(self) -> int:
        return self._count

    def add(self, expression: str, owner: Any, key: Any, path: str) -> Any:
        """Note what an expression gives now, and return that."""
        fact = Fact(expression, owner, key, None, path)
        value = fact.now()
        if value is MISSING and expression is CELL:
            fact = fact._replace(expression=SLOT, key=CELL_CONTENTS)
        self._facts.append(fact._replace(value=value))
        self._count += 1
        vars(self).pop("hold", None)
        return value

    def add_items(self, items: Any, base: Any, path: str) -> tuple[Any, ...]:
        """Note what a container holds in its built-in `base`, and return that."""
        expected = tuple(base.__iter__(items))
        if overrides(type(items), "__iter__", "__len__"):
            self.add(
                "same_list({key}[0]({owner}), {key}[1])", items, (base.__iter__, expected), path
            )
        else:
            self.add(LENGTH, items, None, path)
            if expected:
                self.add(ITEMS, items, expected, path)
        self._count += len(expected)
        return expected

    def add_keys(self, members: Mapping[str, Any], path: str) -> None:
        keys = dict.keys(members) if is_a(members, dict) else members.keys()  # type: ignore[arg-type]
        self.add(KEYS, keys, frozenset(keys), path)

    def loosen(self, fact: Fact, test: Callable[[], bool]) -> None:
        """Ask no more than this test in place of a fact."""
        self._facts = [x for x in self._facts if x is not fact]
        self._facts.append(Fact(RESULT, test, None, True, fact.path))
        vars(self).pop("hold", None)

    def hold(self) -> bool:
        """The test. Once it has run a few times, it is replaced by a quicker one."""
        self._tests += 1
        if self._tests < _TESTS_TO_REPAY:
            return all(fact.holds() for fact in self._facts)
        # Not a `cached_property`, whose lock in Python 3.11 a forked child may find shut.
        test = vars(self)["hold"] = _quick_test([*self._facts])
        return test()

    def broken(self) -> list[Fact]:
        return [fact for fact in self._facts if not fact.holds()]


def _as_look(fact: Fact) -> tuple[str, Any, Any, Any] | None:
    """See `targets/llvm/lookups.py`."""
    expression, owner, key, value, _ = fact
    if value is MISSING:
        return None
    if attribute := _ATTRIBUTE.fullmatch(expression):
        slot = member_of(type(owner), attribute[1])
        if is_a(owner, (TensorBase, Node)) and type(slot) is types.MemberDescriptorType:
            return "slot", owner, slot, value
        return "attribute", owner, sys.intern(attribute[1]), value
    is_dict = is_a(owner, dict) and not overrides(type(owner), "__getitem__", "__len__")
    if expression is ITEM_OR_MISSING or (expression is ITEM and is_dict):
        return "entry", owner, key, value
    if expression is LENGTH and is_dict:
        return "entries", owner, key, value
    if expression is ITEMS:
        return "items", owner, None, key
    way = {ITEM: "item", LENGTH: "length", TYPE: "type"}.get(expression)
    return (way, owner, key, value) if way else None


def _quick_test(facts: list[Fact]) -> Callable[[], bool]:
    """Native code passes over what gives the very same object, and Python judges the rest."""
    pairs = [(fact, _as_look(fact)) for fact in facts]
    native = [pair for pair in pairs if pair[1]]
    differing = load_module("autobit.targets.llvm.lookups").first_difference([x for _, x in native])
    others = [(_reader(x.expression), x.owner, x.key, x.value) for x, look in pairs if not look]

    def hold() -> bool:
        done = 0
        try:
            while done := differing(done):
                if not native[done - 1][0].holds():
                    return False
            for read, owner, key, value in others:
                if (now := read(owner, key)) is not value and not equivalent(value, now):
                    return False
            return True
        except _GONE:
            return all(fact.holds() for fact in facts)  # a tensor may only be owed its fields

    return hold
