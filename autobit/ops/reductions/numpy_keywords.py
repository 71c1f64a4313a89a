"""NumPy's names for `dim` and `keepdim`."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

from autobit.core.gates import meets_override

Function = TypeVar("Function", bound=Callable[..., Any])
_NUMPY_KEYWORDS = {"axis": "dim", "keepdims": "keepdim"}


def numpy_keywords(function: Function) -> Function:
    """Let a function take `axis=` for `dim=`, and `keepdims=` for `keepdim=`."""

    @functools.wraps(function)
    def translate(*args: Any, **kwargs: Any) -> Any:
        if "axis" in kwargs or "keepdims" in kwargs:
            for theirs, ours in _NUMPY_KEYWORDS.items():
                if theirs in kwargs:
                    if ours in kwargs:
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
