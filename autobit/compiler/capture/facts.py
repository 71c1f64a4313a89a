"""Facts about Python objects, and a quick test that all of them still hold."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sized
from operator import is_
from typing import Any, NamedTuple

import numpy as np

VALUE_TYPES = (bool, int, float, complex, str, bytes, range, slice, np.generic)
_GONE = (AttributeError, KeyError, IndexError, ValueError)


def equivalent(old: Any, new: Any) -> bool:
    """The same object, or an immutable one that cannot be told from it."""
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(equivalent, old, new))
    return isinstance(old, VALUE_TYPES) and repr(old) == repr(new)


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
            return _GONE


@functools.cache
def _reader(expression: str) -> Callable[[Any, Any], Any]:
    return eval("lambda owner, key: " + expression.format(owner="owner", key="key"), _SCOPE)


def _same_items(items: Iterable[Any], expected: tuple[Any, ...]) -> bool:
    return all(map(is_, items, expected)) or all(map(equivalent, items, expected))


_SCOPE = {"same_items": _same_items, "equivalent": equivalent}
LENGTH = "len({owner})"
ITEM = "{owner}[{key}]"
# For a mapping whose look-up of a missing key might add it.
ITEM_OR_NONE = "{owner}.get({key})"
ITEMS = "same_items({owner}, {key})"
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
        value = _reader(expression)(owner, key)
        self._facts.append(Fact(expression, owner, key, value, path))
        self._count += 1
        vars(self).pop("hold", None)
        return value

    def add_items(self, items: Sized, path: str) -> tuple[Any, ...]:
        """Note what iterating gives now, and return that."""
        expected: tuple[Any, ...] = tuple(items)  # type: ignore[arg-type]
        self.add(LENGTH, items, None, path)
        if expected:
            self.add(ITEMS, items, expected, path)
        self._count += len(expected)
        return expected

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
            scope[found := names.setdefault(id(value), f"x{len(names)}")] = value
            return found

        tests = ["True"]
        for expression, owner, key, value, _ in self._facts:
            now = expression.format(owner=name(owner), key=name(key))
            test = f"{now} {'==' if expression is LENGTH else 'is'} {name(value)}"
            if isinstance(value, (*VALUE_TYPES, tuple)) and expression is not LENGTH:
                test = f"({test} or equivalent({now}, {name(value)}))"
            tests.append(test)
        body = " and ".join(tests)
        exec(f"def hold():\n try: return {body}\n except GONE: return False", scope)
        # Not a `cached_property`, whose lock in Python 3.11 a forked child may find shut.
        test = vars(self)["hold"] = scope.pop("hold")
        return test()

    def broken(self) -> list[Fact]:
        return [fact for fact in self._facts if not equivalent(fact.value, fact.now())]
