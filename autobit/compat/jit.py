"""TorchScript's marks, which change nothing: the code runs as Python. See `compile` for speed."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Final as Final, TypeVar

from autobit.compat.refusals import refusing
from autobit.nn import Module

T = TypeVar("T")

_NO_FILES = "autobit has no TorchScript files; use save and load on the model's state_dict()"

load = refusing("jit.load", _NO_FILES, NotImplementedError)
save = refusing("jit.save", _NO_FILES, NotImplementedError)


class ScriptModule(Module):
    """A plain Module, for classes that derive from it."""


def script(obj: T, *args: Any, **kwargs: Any) -> T:
    """The function, module or class itself."""
    return obj


def trace(func: T, example_inputs: Any = None, *args: Any, **kwargs: Any) -> T:
    """The function or module itself, which then follows its branches on every input."""
    return func


def export(fn: T) -> T:
    """The function itself."""
    return fn


unused = script_method = script_if_tracing = interface = export


def ignore(drop: Any = False, **kwargs: Any) -> Callable[..., Any]:
    """A decorator, with or without arguments, that gives the function itself."""
    return drop if callable(drop) else export


def annotate(the_type: object, the_value: T) -> T:
    """The value itself."""
    return the_value


def is_scripting() -> bool:
    """Always false."""
    return False


def is_tracing() -> bool:
    """Always false."""
    return False
