"""Straight-line Python, written at run time for the paths where a loop costs more than the work."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping, Sequence
from types import CodeType
from typing import Any


@functools.lru_cache(maxsize=4096)
def _compiled(text: str) -> CodeType:
    return compile(text, __file__ + "/generated", "exec")


class Source:
    """A function under construction. Objects enter it through `name`, and never as text."""

    def __init__(self, parameters: Sequence[str], names: Mapping[str, Any] = {}) -> None:
        self.lines: list[str] = []
        self._head = f"def generated({', '.join(parameters)}):"
        self._objects: dict[str, Any] = {"__name__": __name__, **names}

    def name(self, value: object) -> str:
        name = f"c{len(self._objects)}"
        self._objects[name] = value
        return name

    def call(self, function: Callable[..., Any], *arguments: str) -> str:
        return f"{self.name(function)}({', '.join(arguments)})"

    def function(self) -> Callable[..., Any]:
        exec(_compiled("\n ".join([self._head, *self.lines])), self._objects)
        # Taken out, or it and its globals would be a reference cycle.
        return self._objects.pop("generated")
