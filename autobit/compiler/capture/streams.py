"""Generators and files can move on with no call that a hook sees, so their places are compared."""

from __future__ import annotations

import _random
import functools
import inspect
import io
import pickle
import types
from collections.abc import Callable
from typing import Any

from numpy import random

from autobit.compiler.capture.facts import RESULT, Facts
from autobit.ops.random.generator import follows_pytorch

_NUMPY_GENERATORS = (random.Generator, random.RandomState, random.BitGenerator, random.SeedSequence)
_FILES = (
    io.TextIOWrapper, io.BufferedReader, io.BufferedWriter, io.BufferedRandom, io.FileIO,
    io.BytesIO, io.StringIO,
)  # fmt: skip
RESTARTS = ("get_state", "seed", "set_state")  # with which code may put a generator back
_DRAWS = "draws from the generator `{}`", "draw with autobit, or outside"
_READS = "reads from the file `{}`", "read it outside, and pass the values as a tensor"
_ADVANCES = "uses the iterator `{}`", "advance it outside, and pass its item as an argument"


@functools.cache
def _ways_to_the_global_one() -> set[int]:
    members = (random, *vars(random).values())
    return {id(x) for x in members if callable(x) or inspect.ismodule(x)}


def _position(base: Any, file: Any) -> object:
    """For a file that cannot tell, it is never the same twice."""
    try:
        return base.readable(file) and base.tell(file)
    except OSError:
        return object()
    except ValueError:  # it is closed
        return None


def _is_unstarted(generator: Any) -> bool:
    return inspect.getgeneratorstate(generator) == inspect.GEN_CREATED


def _default_is_pytorchs() -> bool:
    return follows_pytorch("compile", None)


class Streams:
    """NumPy's global generator counts only if the code can reach it, as threads may draw too."""

    def __init__(self) -> None:
        self._places: dict[int, tuple[Callable[[], Any], Any, str, tuple[str, str]]] = {}
        self._may_restart = False

    def expect_a_restart(self) -> None:
        """After one, a generator may end where it began."""
        self._may_restart = True

    def _watch(self, stream: Any, place: Any, path: str, use: tuple[str, str]) -> None:
        if id(stream) not in self._places:
            read = functools.partial(place, stream)
            self._places[id(stream)] = read, read(), path, use

    def watch_the_global_one(self, path: str = "np.random") -> None:
        self._watch(random.mtrand._rand, pickle.dumps, path, _DRAWS)

    def meet(self, value: Any, base: type, path: str) -> bool:
        """Hear of a value in the state and its `native_base`, and tell whether it is a stream."""
        if id(value) in _ways_to_the_global_one():
            self.watch_the_global_one(path)
            self._may_restart |= path in RESTARTS
        if issubclass(base, _NUMPY_GENERATORS):
            self._watch(value, pickle.dumps, path, _DRAWS)
        elif base is _random.Random:
            self._watch(value, _random.Random.getstate, path, _DRAWS)
        elif base in _FILES:
            self._watch(value, functools.partial(_position, base), path, _READS)
        elif base is types.GeneratorType and _is_unstarted(value):
            # A `contextmanager` that decorates a function holds one, and never runs it.
            self._watch(value, _is_unstarted, path, _ADVANCES)
        return id(value) in self._places

    def used(self) -> tuple[str, str, str] | None:
        """The path of one that has moved on, what the function does with it, and the remedy."""
        for read, before, path, (use, remedy) in self._places.values():
            if read() != before:
                return path, use.format(path), remedy
        return None

    def guard(self, facts: Facts, *, draws: bool) -> None:
        """A generator that was perhaps put back must start from the same place in a replay."""
        # A program is made for one kind of generator, and a saved state can bring the other.
        if draws:
            facts.add(RESULT, _default_is_pytorchs, None, "the kind of the default generator")
        for read, _, path, use in self._places.values():
            if self._may_restart and use is _DRAWS:
                facts.add(RESULT, read, None, path)
