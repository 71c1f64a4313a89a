"""TorchScript's marks, which change nothing: the code runs as Python. See `compile` for speed."""

from __future__ import annotations

import builtins
import typing
from collections.abc import Callable
from types import UnionType
from typing import Any, Final as Final, NamedTuple, TypeVar

from autobit.compat.futures import fork as fork, wait as wait
from autobit.nn import Module

T = TypeVar("T")


class ScriptModule(Module):
    """A plain Module, for classes that derive from it."""


class Attribute(NamedTuple):
    """A value and its type."""

    value: Any
    type: Any


def script(obj: T, *args: Any, **kwargs: Any) -> T:
    """The function, module or class itself."""
    return obj


def trace(func: T, example_inputs: Any = None, *args: Any, **kwargs: Any) -> T:
    """The function or module itself, which then follows its branches on every input."""
    return func


trace_module = trace


def ignore(drop: Any = False, **kwargs: Any) -> Callable[..., Any]:
    """A decorator, with or without arguments, that gives the function itself."""
    return drop if callable(drop) else script


def annotate(the_type: object, the_value: T) -> T:
    """The value itself."""
    return the_value


def isinstance(obj: Any, target_type: Any) -> bool:
    """The built-in, which also looks into lists, tuples and dicts, as for `list[Tensor]`."""
    origin, parts = typing.get_origin(target_type), typing.get_args(target_type)
    if origin in (typing.Union, UnionType) or type(target_type) is tuple:
        return any(isinstance(obj, part) for part in parts or target_type)
    if target_type is Any or not builtins.isinstance(obj, origin or target_type):
        return target_type is Any
    if not parts:
        return True
    if origin is dict:
        return all(all(map(isinstance, item, parts)) for item in obj.items())
    kinds = parts if origin is tuple and ... not in parts else parts[:1] * len(obj)
    return len(obj) == len(kinds) and all(map(isinstance, obj, kinds))
