"""Draws from NumPy's generators are silent, so they are found from the state."""

from __future__ import annotations

import functools
import inspect
import pickle
from typing import Any

import numpy as np

from autobit.compiler.capture.cues import Cues

_REACHED = "a module or a function of numpy.random"


@functools.cache
def _ways_to_the_global_one() -> set[int]:
    members = (np.random, *vars(np.random).values())
    return {id(x) for x in members if callable(x) or inspect.ismodule(x)}


class NumPyDraws:
    """The global generator counts only if the code can reach it, as other threads may draw too."""

    def __init__(self, cues: Cues, any_name: str) -> None:
        self._cues = cues
        self._generators: list[tuple[Any, bytes, str]] = []
        watch = functools.partial(self._watch, np.random.mtrand._rand, "np.random")
        cues.on_first([("attribute", "random"), _REACHED, any_name], watch)

    def _watch(self, generator: Any, path: str) -> None:
        self._generators.append((generator, pickle.dumps(generator), path))

    def meet(self, value: Any, path: str) -> bool:
        """Hear of a value in the state, and tell whether it is a generator."""
        if id(value) in _ways_to_the_global_one():
            self._cues.give(_REACHED)
        if is_generator := isinstance(value, (np.random.Generator, np.random.RandomState)):
            self._watch(value, path)
        return is_generator

    def used(self) -> str | None:
        """The path of a generator that has been drawn from."""
        used = (path for x, state, path in self._generators if pickle.dumps(x) != state)
        return next(used, None)
