"""Facts about Python objects, and a quick test that all of them still hold."""

from __future__ import annotations

import contextvars
import functools
import types
from collections.abc import Callable, Iterable, Mapping
from itertools import chain
from operator import is_, setitem
from typing import Any, NamedTuple

import numpy as np

from autobit.compiler.capture.kinds import (
    CELL_CONTENTS,
    MISSING,
    attributes_of,
    is_a,
    overrides,
    slot_value,
)

VALUE_TYPES = (bool, int, float, complex, str, bytes, range, slice)
_COMPARED = (*VALUE_TYPES, np.generic, tuple)
_LAZY_IMPORT = getattr(types, "LazyImportType", None)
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


def _same_items(containers: list[Iterable[Any]], expected: Iterable[Any]) -> bool:
    items = chain.from_iterable
    return all(map(is_, items(containers), expected)) or all(
        map(equivalent, items(containers), expected)
    )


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
    "equivalent": equivalent,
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
ITEMS = "same_items([{owner}], {key})"
KEYS = "({key} == {owner})"
RESULT = "{owner}()"
CELL = "{owner}.cell_contents"
NODE = "{owner}._node"


class Facts:
    """What must be as it was for a variant to apply."""

    def __init__(self) -> None:
        self._facts: list[Fact] = []
        self._count = 0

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
        """The test. It runs on every call, so it is replaced by one straight line of bytecode."""
        scope: dict[str, Any] = {**_SCOPE, "GONE": _GONE}
        names: dict[int, str] = {}

        def name(value: Any) -> str:
            is_lazy = type(value) is _LAZY_IMPORT  # which would be carried out if it were a global
            scope[found := names.setdefault(id(value), f"x{len(names)}")] = (
                (value,) if is_lazy else value
            )
            return found + "[0]" * is_lazy

        # The lengths, and then the items, of all containers are each compared in one loop in C.
        sized, listed = ([x for x in self._facts if x.expression is e] for e in (LENGTH, ITEMS))
        lengths = name([x.owner for x in sized]), name([x.value for x in sized])
        items = name([x.owner for x in listed]), name([y for x in listed for y in x.key])
        tests = ["[*map(len, {})] == {}".format(*lengths), "same_items({}, {})".format(*items)]
        for expression, owner, key, value, _ in self._facts:
            if expression is not LENGTH and expression is not ITEMS:
                now = expression.format(owner=name(owner), key=name(key))
                test = f"{now} is {name(value)}"
                if is_a(value, _COMPARED) and type(value) is not bool:
                    test = f"({test} or equivalent({now}, {name(value)}))"
                tests.append(test)
        body = " and ".join(tests)
        exec(f"def hold():\n try: return {body}\n except GONE: return False", scope)
        # Not a `cached_property`, whose lock in Python 3.11 a forked child may find shut.
        test = vars(self)["hold"] = scope.pop("hold")
        return test()

    def broken(self) -> list[Fact]:
        return [fact for fact in self._facts if not equivalent(fact.value, fact.now())]
