"""How a public function follows `autocast`: it casts its operands, on the tape, before its checks.

A function that is called often, and multiplies no matrices but those it is given, casts for itself:

    if autocasting and out is None:
        input, other = in_lower_precision(input, other)

Any other declares `@under_autocast(policy)`, which also keeps autocast from the steps inside it.
Ops themselves, their rules and the transforms never see it.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.device import CPU
from autobit.core.modes import autocasting, call_switched, current

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

SWITCHED_OFF = {"autocast": False}
_ELIGIBLE = dtypes.float32, dtypes.bfloat16, dtypes.float16


def present_modes() -> dict[str, Any]:
    """How autocast stands in this thread, for `call_switched` to repeat."""
    return {"autocast": current.autocast, "autocast_dtype": current.autocast_dtype}


def cast(value: Any, dtype: dtypes.dtype) -> Any:
    """A tensor that autocast may convert, in `dtype`. Anything else is returned as it is."""
    tensor: Any = value
    is_eligible = isinstance(value, TensorBase) and value._dtype in _ELIGIBLE
    return tensor.to(dtype) if is_eligible and value._layout.device is CPU else value


def _all_in(dtype: dtypes.dtype, values: tuple[Any, ...]) -> tuple[Any, ...]:
    return tuple([cast(x, dtype) for x in values]) if current.autocast else values


def in_lower_precision(*values: Any) -> tuple[Any, ...]:
    """For products. A real factor of a complex one is left alone, having to join it."""
    if any(isinstance(x, TensorBase) and x._dtype.is_complex for x in values):
        return values
    return _all_in(current.autocast_dtype, values)


def in_float32(*values: Any) -> tuple[Any, ...]:
    """For what needs the range or the digits, or takes no narrow float."""
    return _all_in(dtypes.float32, values)


def as_given(*values: Any) -> tuple[Any, ...]:
    """For what keeps its operands' dtype, though it has products among its steps."""
    return values


def under_autocast(
    policy: Callable[..., tuple[Any, ...]], *, only_result: bool = False
) -> Callable[[Callable[Arguments, Result]], Callable[Arguments, Result]]:
    """Have a function's arguments cast by `policy`, unless it is given `out`.

    `only_result` is for one that ends in a product in PyTorch, and has more digits to work in here.
    """

    def decorate(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
        @functools.wraps(function)
        def following(*args: Any, **kwargs: Any) -> Result:
            if not (autocasting and current.autocast):
                return function(*args, **kwargs)
            casts = kwargs.get("out") is None
            if casts and not only_result:
                values = policy(*args, *kwargs.values())
                args, kwargs = values[: len(args)], dict(zip(kwargs, values[len(args) :]))
            result = call_switched(SWITCHED_OFF, functools.partial(function, *args, **kwargs))
            return policy(result)[0] if casts and only_result else result

        return following

    return decorate
