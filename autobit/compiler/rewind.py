"""The effects of a replay, noted so that its forward pass can be run again just as it was."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, TypeVar

from autobit.compiler.graph import Call
from autobit.core.storage import Storage
from autobit.ops.generator import Generator

Result = TypeVar("Result")

# Each replay copies the state that it writes. Running statistics are far smaller than this.
MOST_BYTES = 1 << 20


class Effects(NamedTuple):
    """What a function draws from, and the state that it writes to."""

    generators: list[Generator]
    storages: list[Storage]

    @classmethod
    def of(cls, calls: Iterable[Call], written: Sequence[Storage]) -> Effects | None:
        """None if there are others, or too many to keep."""
        sources = [call.params.get("generator") for call in calls if not call.op.repeatable]
        generators = [x for x in sources if isinstance(x, Generator)]
        if len(generators) < len(sources) or sum(x.root.nbytes for x in written) > MOST_BYTES:
            return None
        return cls(list(dict.fromkeys(generators)), list(dict.fromkeys(written)))


class Rewind:
    """Make one before a replay, and call `finish` after it."""

    def __init__(self, effects: Effects) -> None:
        self._generators, self._storages = effects
        self._starts = [x.__getstate__() for x in self._generators]
        self._values = [x.root.copy() for x in self._storages]

    def finish(self) -> None:
        self._ends = [x.__getstate__() for x in self._generators]
        self._versions = [x.version for x in self._storages]

    def run(self, function: Callable[[], Result]) -> Result:
        """Call a function with the draws and the state of that time, and undo its effects."""
        for generator, start, end in zip(self._generators, self._starts, self._ends):
            function = functools.partial(_drawing_again, generator, start, end, function)
        present = [(x.root.copy(), x.version) for x in self._storages]
        try:
            for storage, values in zip(self._storages, self._values):
                storage.root[...] = values
            return function()
        finally:
            for storage, (values, version), then in zip(self._storages, present, self._versions):
                storage.root[...] = values
                # What the function saved of it is still right, unless it has been written since.
                storage.version += version != then


def _drawing_again(
    generator: Generator, start: bytes, end: bytes, function: Callable[[], Result]
) -> Result:
    result, reached = generator._aside(start, function)
    if reached != end:
        raise RuntimeError(
            "compile: create_graph=True runs a compiled forward pass again, but another thread "
            "drew from its generator meanwhile; compile the function that calls grad or backward"
        )
    return result
