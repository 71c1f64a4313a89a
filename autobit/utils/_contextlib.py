"""Context managers as decorators, which libraries build their own modes on."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, Self

from autobit.core.grad_mode import decorated


def context_decorator(ctx: Any, func: Callable[..., Any]) -> Callable[..., Any]:
    """`func`, run inside a context manager, or inside a new one from a function that makes them."""
    if inspect.isclass(func):
        raise RuntimeError(f"{func.__name__} is a class; decorate its methods one by one")

    def run(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with ctx() if callable(ctx) else ctx:
            return function(*args, **kwargs)

    return decorated(func, run)


class _DecoratorContextManager:
    """The base of a context manager that is also a decorator. Each call enters a `clone()`."""

    def __call__(self, orig_func: Callable[..., Any]) -> Callable[..., Any]:
        return context_decorator(self.clone, orig_func)

    def __enter__(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no __enter__; define one")

    def __exit__(self, *exception: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no __exit__; define one")

    def clone(self) -> Self:
        """Another like it. A class that takes arguments overrides this."""
        return type(self)()


class _NoParamDecoratorContextManager(_DecoratorContextManager):
    """The same, and it decorates without parentheses too."""

    def __new__(cls, orig_func: Any = None) -> Any:
        return super().__new__(cls) if orig_func is None else cls()(orig_func)
