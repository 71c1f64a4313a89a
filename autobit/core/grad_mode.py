"""Switch recording off and on, for the current thread."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Generator
from typing import Any, Self, TypeVar

from autobit.core.modes import call_switched, current, grad_modes

__all__ = [
    "enable_grad",
    "inference_mode",
    "is_grad_enabled",
    "is_inference_mode_enabled",
    "no_grad",
    "set_grad_enabled",
]

Function = TypeVar("Function", bound=Callable[..., Any])
_Modes = tuple[bool, bool]


def is_grad_enabled() -> bool:
    """Whether this thread is in grad mode."""
    return current.grad_enabled


def is_inference_mode_enabled() -> bool:
    """Whether this thread is in inference mode."""
    return current.inference


def _checked(op: str, mode: object) -> bool:
    if not isinstance(mode, bool):
        raise TypeError(f"{op}: mode is {mode!r}; pass True or False")
    return mode


def _run_steps(
    run: Callable[..., Any], steps: Generator[Any, Any, Any]
) -> Generator[Any, Any, Any]:
    """Drive a generator, with the mode in force only while it runs."""
    resume: Callable[[Any], Any] = steps.send
    message = None
    while True:
        try:
            produced = run(resume, message)
        except StopIteration as stop:
            return stop.value
        try:
            resume, message = steps.send, (yield produced)
        except BaseException as error:
            resume, message = steps.throw, error


def decorated(function: Function, run: Callable[..., Any]) -> Function:
    """The function, with each call made by `run`; or each step, if it is a generator."""

    def stepwise(*args: Any, **kwargs: Any) -> Any:
        return (yield from _run_steps(run, function(*args, **kwargs)))

    def whole(*args: Any, **kwargs: Any) -> Any:
        return run(function, *args, **kwargs)

    wrapper = stepwise if inspect.isgeneratorfunction(function) else whole
    return functools.wraps(function)(wrapper)  # type: ignore[return-value]


class _GradMode:
    """A context manager that is also a decorator, with or without parentheses."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and callable(args[0]):
            return cls()(args[0])
        return super().__new__(cls)

    def __init__(self) -> None:
        self._before: list[dict[str, bool]] = []

    def _modes(self) -> _Modes:
        raise NotImplementedError

    def __enter__(self) -> None:
        modes = grad_modes(*self._modes()).values()
        self._before.append(grad_modes(current.grad_enabled, current.inference))
        # Plain stores, last: Ctrl-C arrives only at calls, so the block is sure to start.
        current.grad_enabled, current.inference, current.recording = modes

    def __exit__(self, *exception: object) -> None:
        current.__dict__.update(self._before[-1])
        self._before.pop()

    def _run(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        # Nothing is kept in `self`, since threads may share a decorated function.
        return call_switched(grad_modes(*self._modes()), lambda: function(*args, **kwargs))

    def __call__(self, function: Function) -> Function:
        return decorated(function, self._run)


class no_grad(_GradMode):
    """Record nothing inside this block or function."""

    def _modes(self) -> _Modes:
        return False, current.inference


class enable_grad(_GradMode):
    """Record again inside `no_grad`."""

    def _modes(self) -> _Modes:
        return True, current.inference


class inference_mode(_GradMode):
    """Like `no_grad`, but `enable_grad` does not undo it."""

    def __init__(self, mode: bool = True) -> None:
        super().__init__()
        self._mode = _checked("inference_mode", mode)

    def _modes(self) -> _Modes:
        return not self._mode, self._mode


class set_grad_enabled(_GradMode):
    """Set grad mode: from now on if merely called, or else for a block or function."""

    def __init__(self, mode: bool) -> None:
        super().__init__()
        self._mode = _checked("set_grad_enabled", mode)
        self._entered_early = True
        super().__enter__()

    def _modes(self) -> _Modes:
        return self._mode, current.inference

    def _undo_early_entry(self) -> Self:
        if self._entered_early:
            self._entered_early = False
            self.__exit__()
        return self

    def __enter__(self) -> None:
        _GradMode.__enter__(self._undo_early_entry())

    def __call__(self, function: Function) -> Function:
        return _GradMode.__call__(self._undo_early_entry(), function)
