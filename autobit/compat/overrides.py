"""`__torch_function__`: letting a class, or a mode, take over calls of public functions."""

from __future__ import annotations

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Self

from autobit.core import gates, overriding
from autobit.core.deferring import catch_up
from autobit.core.loading import load_module
from autobit.core.modes import current, switched
from autobit.core.overriding import Function
from autobit.tensor import Tensor

__all__ = [
    "BaseTorchFunctionMode",
    "TorchFunctionMode",
    "get_default_nowrap_functions",
    "get_overridable_functions",
    "handle_torch_function",
    "has_torch_function",
    "has_torch_function_unary",
    "has_torch_function_variadic",
    "is_tensor_like",
    "is_tensor_method_or_property",
    "resolve_name",
    "wrap_torch_function",
]

_NAMESPACES = ("", ".fft", ".linalg", ".special", ".nn.functional")

_get_overloaded_args = overriding.overriders
_disabled_torch_function_impl = overriding.disabled
_pop_mode = overriding.pop_mode


def has_torch_function(relevant_args: Iterable[object]) -> bool:
    """Whether one of these, or a mode, would take over a call."""
    return overriding.has_mode() or bool(overriding.asked(overriding.overriders(relevant_args)))


def has_torch_function_variadic(*relevant_args: object) -> bool:
    """`has_torch_function`, with each as an argument."""
    return has_torch_function(relevant_args)


has_torch_function_unary = has_torch_function_variadic


def handle_torch_function(
    public_api: Function, relevant_args: Iterable[object], *args: Any, **kwargs: Any
) -> Any:
    """Hand a call of your own function to the mode, or to the overriding `relevant_args`."""
    found = overriding.asked(overriding.overriders(relevant_args))
    return overriding.take_over(public_api, found, args, kwargs)


def wrap_torch_function(dispatcher: Function) -> Callable[[Function], Function]:
    """A decorator that makes a function overridable by the arguments that `dispatcher` picks."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def overridable(*args: Any, **kwargs: Any) -> Any:
            relevant = tuple(dispatcher(*args, **kwargs))
            if has_torch_function(relevant):
                return handle_torch_function(overridable, relevant, *args, **kwargs)
            return function(*args, **kwargs)

        return overridable

    return decorate


def is_tensor_like(inp: object) -> bool:
    """Whether this is a tensor, or has `__torch_function__`."""
    return hasattr(type(inp), "__torch_function__")


def get_overridable_functions() -> dict[Any, list[Function]]:
    """The functions that reach `__torch_function__`, by their module or class."""
    return {owner: [*named.values()] for owner, named in _overridable().items()}


@functools.cache
def _overridable() -> dict[Any, dict[str, Function]]:
    owners = [*(load_module(f"autobit{path}") for path in _NAMESPACES), Tensor]
    members = {owner: {x: getattr(owner, x, None) for x in dir(owner)} for owner in owners}
    known = {id(x.function) for source in gates.entries for x in source() if x.asks}
    return {
        owner: {name: x for name, x in named.items() if x and id(x) in known}
        for owner, named in members.items()
    }


def resolve_name(f: object) -> str | None:
    """The full name of an overridable function. One with several gets that of its first module."""
    for owner, named in _overridable().items():
        if names := [name for name, x in named.items() if x is f]:
            own = getattr(f, "__name__", "")
            home = f"{Tensor.__module__}.Tensor" if owner is Tensor else owner.__name__
            return f"{home}.{own if own in names else names[0]}"
    return None


def is_tensor_method_or_property(func: Function) -> bool:
    """Whether this is a method of `Tensor`. It may be a function of the package as well."""
    name = getattr(func, "__name__", "")
    return name == "__get__" or any(func is x for x in _overridable()[Tensor].values())


def get_default_nowrap_functions() -> set[Function]:
    """The functions whose results keep their own class under the default `__torch_function__`."""
    return {Tensor.grad.__get__}


def _push_mode(mode: Any) -> None:
    catch_up()
    gates.arm()
    overriding.push_mode(mode)


class TorchFunctionMode:
    """In its `with` block, its `__torch_function__` gets each call that this thread makes.

    Inside that method the mode is off, so calling `func` goes on to the next one.
    """

    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no __torch_function__; define one")

    def __enter__(self) -> Self:
        _push_mode(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _pop_mode()


class BaseTorchFunctionMode(TorchFunctionMode):
    """A mode that passes each call on."""

    def __torch_function__(
        self, func: Function, types: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        return func(*args, **kwargs or {})


def _get_current_function_mode_stack() -> list[Any]:
    return list(current.function_modes)


def _get_current_function_mode() -> Any:
    return current.function_modes[-1] if current.function_modes else None


def _len_torch_function_stack() -> int:
    return len(current.function_modes)


def _is_torch_function_enabled() -> bool:
    return current.overriding == overriding.ALL


_is_torch_function_mode_enabled = overriding.has_mode


@contextlib.contextmanager
def _pop_mode_temporarily() -> Iterator[Any]:
    mode = _pop_mode()
    try:
        yield mode
    finally:
        _push_mode(mode)


class DisableTorchFunction(switched):
    """A block in which neither arguments nor modes take over calls."""

    def __init__(self) -> None:
        super().__init__(overriding=overriding.NOBODY)


class DisableTorchFunctionSubclass(switched):
    """A block in which no argument takes over a call."""

    def __init__(self) -> None:
        super().__init__(overriding=min(current.overriding, overriding.MODES))
