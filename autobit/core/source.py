"""Straight-line Python, written at run time for the paths where a loop costs more than the work."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

_NO_GLOBALS = {"__name__": __name__}


@functools.lru_cache(maxsize=4096)
def _maker(text: str, space: int) -> Callable[..., Any]:
    made: dict[str, Any] = {}
    exec(compile(text, __file__ + "/generated", "exec"), _spaces[space], made)
    return made["make"]


_spaces: dict[int, dict[str, Any]] = {}


class Source:
    """A function under construction. Objects enter it through `name`, and never as text.

    They become cells, so that all functions of one text share their code, and what Python has
    learnt in running it. `names` is a lasting table of its globals.
    """

    def __init__(self, parameters: Sequence[str], names: dict[str, Any] = _NO_GLOBALS) -> None:
        self.lines: list[str] = []
        self._head = f" def generated({', '.join(parameters)}):"
        self._objects: list[Any] = []
        self._space = id(_spaces.setdefault(id(names), names))

    def name(self, value: object) -> str:
        self._objects.append(value)
        return f"c{len(self._objects) - 1}"

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.name(function)}({', '.join(arguments)})"

    def function(self) -> Callable[..., Any]:
        cells = ", ".join([f"c{n}" for n in range(len(self._objects))])
        body = "\n  ".join([self._head, *self.lines])
        return _maker(f"def make({cells}):\n{body}\n return generated", self._space)(*self._objects)
