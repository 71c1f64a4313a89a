"""NumPy's name for `dim`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def takes_axis(function: Function) -> Function:
    """Let a function's `dim` also be passed as `axis=`."""

    @functools.wraps(function)
    def renaming(*args: Any, **kwargs: Any) -> Any:
        if "axis" in kwargs:
            if "dim" in kwargs:
                raise TypeError(f"{function.__name__}: got both dim and axis; pass one of them")
            kwargs["dim"] = kwargs.pop("axis")
        return function(*args, **kwargs)

    return cast(Function, renaming)
