"""The names of users' ops. They are apart from autobit's own, so a new release breaks none."""

from __future__ import annotations

import importlib
import sys
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any, NamedTuple


class _Entry(NamedTuple):
    op: Any
    kernel_name: str
    # The top-level code that was running: a module, or a statement of a notebook.
    scope: dict[str, Any]
    code: CodeType


_ENTRIES: dict[str, _Entry] = {}
# What was registered for an op ahead of it. That of a C++ extension never comes.
_WAITING: dict[str, list[Callable[[Any], object]]] = {}


def enter(name: str, op: Any, kernel: Any, replace: bool) -> None:
    """Give `op` its name. Running a cell again or reloading a module replaces it, as `def` does."""
    frame: FrameType = sys._getframe()
    while frame.f_back and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    new = _Entry(op, getattr(kernel, "__qualname__", ""), frame.f_globals, frame.f_code)
    old = _ENTRIES.get(name)
    if old and not replace:
        is_later_run = old.scope is new.scope and old.code is not new.code
        if not (is_later_run and old.kernel_name == new.kernel_name):
            raise ValueError(
                f"register_op: an op named {name!r} is already registered; "
                "pass another name=, or replace=True"
            )
    _ENTRIES[name] = new
    for change in _WAITING.pop(name, ()):
        change(op)


def remove(name: str) -> None:
    _ENTRIES.pop(name, None)


def is_taken(name: str) -> bool:
    return name in _ENTRIES


def starting_with(prefix: str) -> list[str]:
    """The rest of each name that starts so."""
    return [name.removeprefix(prefix) for name in _ENTRIES if name.startswith(prefix)]


def when_defined(name: str, change: Callable[[Any], object]) -> None:
    """Call `change` on the op of this name. For a name with a namespace, that may be later."""
    if name in _ENTRIES or "::" not in name:
        change(look_up(name))
    else:
        _WAITING.setdefault(name, []).append(change)


def look_up(name: str, module: str | None = None) -> Any:
    """The op of this name. Unpickling passes the module that registers it."""
    if name not in _ENTRIES and module:
        importlib.import_module(module)
    if name not in _ENTRIES:
        raise LookupError(f"no op named {name!r} is registered; import the module that defines it")
    return _ENTRIES[name].op
