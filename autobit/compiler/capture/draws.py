"""Draws from NumPy's generators are silent, so they are found from the state."""

from __future__ import annotations

import functools
import inspect
import pickle
from typing import Any

import numpy as np


@functools.cache
def _ways_to_the_global_one() -> set[int]:
    members = (np.random, *vars(np.random).values())
    return {id(x) for x in members if callable(x) or inspect.ismodule(x)}


class NumPyDraws:
    """The global generator counts only if the code can reach it, as other threads may draw too."""

    def __init__(self) -> None:
        self._generators: dict[int, tuple[Any, bytes, str]] = {}

    def watch_the_global_one(self, path: str = "np.random") -> None:
        self._watch(np.random.mtrand._rand, path)

    def _watch(self, generator: Any, path: str) -> None:
        if id(generator) not in self._generators:
            self._generators[id(generator)] = generator, pickle.dumps(generator), path

    def meet(self, value: Any, path: str) -> bool:
        """Hear of a value in the state, and tell whether it is a generator."""
        if id(value) in _ways_to_the_global_one():
            self.watch_the_global_one(path)
        if is_generator := isinstance(value, (np.random.Generator, np.random.RandomState)):
            self._watch(value, path)
        return is_generator

    def used(self) -> str | None:
        """The path of a generator that has been drawn from."""
        used = (path for x, state, path in self._generators.values() if pickle.dumps(x) != state)
        return next(used, None)
