"""Facts about Python objects, and a quick test that all of them still hold."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sized
from itertools import chain
from operator import call, is_
from typing import Any, NamedTuple

import numpy as np

VALUE_TYPES = (bool, int, float, complex, str, bytes, range, slice, np.generic)


def equivalent(old: Any, new: Any) -> bool:
    """The same object, or an immutable one that cannot be told from it."""
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, tuple):
        return len(old) == len(new) and all(map(equivalent, old, new))
    return isinstance(old, VALUE_TYPES) and repr(old) == repr(new)


class Change(NamedTuple):
    path: str
    old: Any
    new: Any


class Fact(NamedTuple):
    """`probe()` yields `values`. `path(n)` says in the user's terms where the n-th one lies."""

    probe: Callable[[], Iterable[Any]]
    values: list[Any]
    path: Callable[[int], str]

    def change(self) -> Change | None:
        try:
            now = list(self.probe())
        except (AttributeError, KeyError, ValueError):
            return Change(self.path(0), self.values, None)
        for n, (old, new) in enumerate(zip(self.values, now)):
            if not equivalent(old, new):
                return Change(self.path(n), old, new)
        return None


class Facts:
    def __init__(self) -> None:
        self._facts: list[Fact] = []
        self._probes: list[Callable[[], Iterable[Any]]] = []
        self._values: list[Any] = []
        self._sized: list[Sized] = []
        self._lengths: list[int] = []
        self._sized_paths: list[str] = []

    def __len__(self) -> int:
        return len(self._values)

    def add(self, probe: Callable[[], Iterable[Any]], path: Callable[[int], str]) -> list[Any]:
        """Note what `probe` yields now. A probe over a container needs `add_length` too."""
        values = list(probe())
        if values:
            self._facts.append(Fact(probe, values, path))
            self._probes.append(probe)
            self._values += values
        return values

    def add_length(self, sized: Sized, path: str) -> None:
        self._sized.append(sized)
        self._lengths.append(len(sized))
        self._sized_paths.append(path)

    def hold(self) -> bool:
        if list(map(len, self._sized)) != self._lengths:
            return False
        try:
            # One pass with no Python bytecode, as this runs on every call.
            if all(map(is_, chain.from_iterable(map(call, self._probes)), self._values)):
                return True
        except (AttributeError, KeyError, ValueError):
            return False
        return not any(fact.change() for fact in self._facts)

    def changes(self) -> list[Change]:
        """A container whose length differs is its own `old` and `new`."""
        entries = zip(self._sized, self._lengths, self._sized_paths)
        resized = [Change(path, sized, sized) for sized, n, path in entries if len(sized) != n]
        return resized + [change for fact in self._facts if (change := fact.change())]
