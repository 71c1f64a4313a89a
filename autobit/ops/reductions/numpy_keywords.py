"""Second names for parameters, such as NumPy's for `dim` and `keepdim`."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from autobit.core.gates import meets_override

Function = TypeVar("Function", bound=Callable[..., Any])


def second_names(**meanings: str) -> Callable[[Function], Function]:
    """Let a function take each of these keywords for the one that it means, unless it has both."""

    def decorate(function: Function) -> Function:
        code = inspect.unwrap(function).__code__
        foreign = meanings.keys() - code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]

        @functools.wraps(function)
        def translate(*args: Any, **kwargs: Any) -> Any:
            if kwargs and not foreign.isdisjoint(kwargs):
                for theirs in foreign.intersection(kwargs):
                    if (ours := meanings[theirs]) in kwargs:
                        raise TypeError(
                            f"{function.__name__}: got both {ours} and {theirs}; pass one"
                        )
                    kwargs[ours] = kwargs.pop(theirs)
            try:
                return function(*args, **kwargs)
            except Exception:
                if not meets_override(args, kwargs):
                    raise
            return translate(*args, **kwargs)

        return cast(Function, translate)

    return decorate


numpy_keywords = second_names(axis="dim", keepdims="keepdim", a="input", x="input")
