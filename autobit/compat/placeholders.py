"""Making the modules, classes and functions that `absent.py` lists."""

from __future__ import annotations

import ast
import builtins
import contextlib
import functools
import sys
from collections.abc import Callable
from types import ModuleType
from typing import Any, NamedTuple, NoReturn

from autobit.compat.absent import NAMES, REASONS
from autobit.core.loading import load_module

_MARKS = "?#!@^%*+"
_ANSWERS = {"?": False, "#": 0, "!": None}


def _refusal(full: str) -> NotImplementedError:
    reason = next(why for start, why in REASONS.items() if f"{full}.".startswith(start))
    return NotImplementedError(f"{full} is missing from autobit: {reason}")


class _Placeholder:
    """Code may derive from it, and name it in `isinstance` or a type. Nothing can be made of it."""

    _full_name = ""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        raise _refusal(self._full_name)

    def __class_getitem__(cls, item: object) -> type:
        return cls


class _Member(NamedTuple):
    owner: str
    name: str


class _WithMembers(type):
    def __getattr__(cls, name: str) -> _Member:
        if name.startswith("_"):
            raise AttributeError(f"{cls.__name__} has no attribute {name!r}")
        return _Member(cls.__name__, name)


def _class(full: str, name: str, mark: str) -> type:
    if name.endswith(("Error", "Warning")):
        return type(name, (UserWarning if name.endswith("Warning") else RuntimeError,), {})
    bases = (_Placeholder, load_module("autobit.nn").Module) if mark == "+" else (_Placeholder,)
    return (_WithMembers if mark == "*" else type)(name, bases, {"_full_name": full})


def _function(full: str, mark: str) -> Callable[..., Any]:
    def refuse(*args: Any, **kwargs: Any) -> NoReturn:
        raise _refusal(full)

    def answer(*args: Any, **kwargs: Any) -> Any:
        return _ANSWERS[mark]

    def decorate(*args: Any, **kwargs: Any) -> Any:
        is_bare = mark == "@" and args and callable(args[0])
        return args[0] if is_bare else lambda function: function

    @contextlib.contextmanager
    def block(*args: Any, **kwargs: Any) -> Any:
        yield

    return {"": refuse, "@": decorate, "^": decorate, "%": block}.get(mark, answer)


def _real(path: str) -> Any:
    """What comes before a colon is a module: by its full name, or that in `compat`."""
    with contextlib.suppress(ValueError, SyntaxError):
        return ast.literal_eval(path)
    module, has_module, attribute = path.rpartition(":")
    if not has_module and isinstance(getattr(builtins, path, None), (type, type(repr))):
        return getattr(builtins, path)
    home = load_module(module.replace("compat.", "autobit.compat.") or "autobit")
    return functools.reduce(getattr, filter(None, attribute.split(".")), home)


def _made(module: ModuleType, path: str, name: str, entry: str) -> Any:
    if entry.startswith("="):
        return _real(entry[1:])
    full = f"{path}.{name}".lstrip(".")
    is_class = name.lstrip("_")[0].isupper() and entry in ("", "*", "+")
    made: Any = _class(full, name, entry) if is_class else _function(full, entry)
    made.__name__ = made.__qualname__ = name
    made.__module__, made.__doc__ = module.__name__, f"A placeholder: {_refusal(full)}."
    return made


@functools.cache
def entries_of(path: str) -> dict[str, str]:
    """What follows each name in the table."""
    names = {x: x.partition("=")[0].rstrip(_MARKS) or "*" for x in NAMES.get(path, "").split()}
    return {name: entry[len(name) :] for entry, name in names.items()}


def top_level_names() -> set[str]:
    return {*NAMES, *entries_of("")}


def look_up(module: ModuleType, path: str, name: str) -> Any:
    """The end of a `__getattr__`, for the module at `path` below the package."""
    child, entries = f"{path}.{name}".lstrip("."), entries_of(path)
    if name in entries:
        return vars(module).setdefault(name, _made(module, path, name, entries[name]))
    if child in NAMES:
        return load_module(f"autobit.{child}")
    if "*" in entries and not name.startswith("__"):
        with contextlib.suppress(AttributeError):
            return getattr(_real(entries["*"][1:]), name)
    lack = "; autobit stands in for PyTorch here" * (sys.modules["autobit"].__name__ == "torch")
    raise AttributeError(f"module {module.__name__!r} has no attribute {name!r}{lack}")
