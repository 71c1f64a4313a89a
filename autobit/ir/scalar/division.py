"""Quotients that are whole numbers, and their remainders, with NumPy's results in every corner."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.ir.scalar.expression import Value, lowers


def _truncated(x: Any, y: Any) -> tuple[Any, Any]:
    """The quotient of integers, rounded toward zero, and the remainder. Both are 0 if `y` is."""
    # The machine traps on a divisor of zero, and on the one quotient that overflows.
    is_minus_one = (y < 0) & (y + 1 == 0)
    divisor: Any = np.where((y == 0) | is_minus_one, 1, y)
    quotient: Any = Value("divide", x.dtype, x, divisor)
    rest = x - quotient * divisor
    return np.where(y == 0, 0, np.where(is_minus_one, -x, quotient)), rest


def _falls_short(rest: Any, y: Any) -> Any:
    """Whether rounding toward zero went up."""
    return (rest != 0) & ((rest < 0) != (y < 0))


@lowers("fmod", "iu")
def _fmod(x: Any, y: Any) -> Any:
    return _truncated(x, y)[1]


@lowers("remainder", "iuf")
def _remainder(x: Any, y: Any) -> Any:
    rest = np.fmod(x, y)
    rest = np.where(_falls_short(rest, y), rest + y, rest)
    return np.where(rest == 0, np.copysign(0, y), rest) if x.dtype.kind == "f" else rest


@lowers("floor_divide", "iu")
def _floor_divide_integers(x: Any, y: Any) -> Any:
    quotient, rest = _truncated(x, y)
    return np.where(_falls_short(rest, y), quotient - 1, quotient)


@lowers("floor_divide", "f")
def _floor_divide(x: Any, y: Any) -> Any:
    rest = np.fmod(x, y)
    near = (x - rest) / y - _falls_short(rest, y).astype(x.dtype)
    whole = np.floor(near)
    whole = np.where(near - whole > 0.5, whole + 1, whole)
    return np.where(y == 0, x / y, np.where(near == 0, np.copysign(0, x / y), whole))
