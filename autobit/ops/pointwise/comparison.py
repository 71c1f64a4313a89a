"""Comparisons, and tests of what kind of number each element is."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.loaded_weights import widened_beside
from autobit.core.shapes import broadcast
from autobit.dispatch import read
from autobit.ops.copies.writes import in_place
from autobit.ops.pointwise.kind import ANY, ORDERED, Pointwise, binary, operator, unary

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "allclose",
    "eq",
    "equal",
    "ge",
    "greater",
    "greater_equal",
    "gt",
    "isclose",
    "isfinite",
    "isinf",
    "isnan",
    "isneginf",
    "isposinf",
    "isreal",
    "le",
    "less",
    "less_equal",
    "lt",
    "ne",
    "not_equal",
    "signbit",
]

PREDICATE = ANY._replace(result="bool")
_ORDER = ORDERED._replace(result="bool")

eq = binary("eq", "Where `input == other`.", np.equal, PREDICATE)
ne = not_equal = binary("ne", "Where `input != other`.", np.not_equal, PREDICATE)
lt = less = binary("lt", "Where `input < other`.", np.less, _ORDER)
le = less_equal = binary("le", "Where `input <= other`.", np.less_equal, _ORDER)
gt = greater = binary("gt", "Where `input > other`.", np.greater, _ORDER)
ge = greater_equal = binary("ge", "Where `input >= other`.", np.greater_equal, _ORDER)

isnan = unary("isnan", "Where some part is NaN.", np.isnan, PREDICATE)
isinf = unary("isinf", "Where some part is infinite.", np.isinf, PREDICATE)
isfinite = unary("isfinite", "Where all parts are finite.", np.isfinite, PREDICATE)
isposinf = unary("isposinf", "Where the element is +inf.", lambda x: np.isinf(x) & (x > 0), _ORDER)
isneginf = unary("isneginf", "Where the element is -inf.", lambda x: np.isinf(x) & (x < 0), _ORDER)
isreal = unary("isreal", "Where the imaginary part is zero.", lambda x: x.imag == 0, PREDICATE)
signbit = unary(
    "signbit",
    "Where the sign bit is set, as it is in -0.0.",
    lambda x: np.signbit(x) if dtypes.kind_of(x.dtype) == "f" else x < 0,
    _ORDER,
)


def _within_tolerance(x: Any, y: Any, rtol: Any, atol: Any) -> Any:
    distance = abs(x - y)
    return (x == y) | (np.isfinite(distance) & (distance <= atol.real + rtol.real * abs(y)))


ISCLOSE = Pointwise("isclose", _within_tolerance, PREDICATE)


def isclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> Tensor:
    """Where `|input - other| <= atol + rtol * |other|`. An infinity is close only to itself."""
    broadcast("isclose", [layout_of("isclose", x).shape for x in (input, other)])
    if input._dtype is not other._dtype:
        input, other = widened_beside(input, other)
    if input._dtype is not other._dtype:
        raise RuntimeError(
            f"isclose: {input._dtype} did not match {other._dtype}; convert one with .to(dtype)"
        )
    if not (rtol >= 0 and atol >= 0):
        raise RuntimeError(f"isclose: rtol is {rtol} and atol is {atol}; neither may be negative")
    if not dtypes.is_inexact(input._dtype):
        if not (rtol or atol):
            return eq(input, other)
        input, other = input.double(), other.double()
    elif input._dtype._is_narrow:
        input, other = input.float(), other.float()
    close = ISCLOSE(input, other, rtol, atol)
    return close | (isnan(input) & isnan(other)) if equal_nan else close


def allclose(
    input: Tensor, other: Tensor, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False
) -> bool:
    """Whether `isclose` holds everywhere."""
    return bool(read(isclose(input, other, rtol, atol, equal_nan).all(), "allclose"))


def equal(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes and all the elements are equal. NaN equals nothing."""
    if layout_of("equal", input).shape != layout_of("equal", other).shape:
        return False
    return bool(read(eq(input, other).all(), "equal"))


class Methods:
    allclose = allclose
    eq = eq
    eq_ = in_place(eq)
    equal = equal
    ge = greater_equal = ge
    ge_ = greater_equal_ = in_place(ge)
    gt = greater = gt
    gt_ = greater_ = in_place(gt)
    isclose = isclose
    isfinite = isfinite
    isinf = isinf
    isnan = isnan
    isneginf = isneginf
    isposinf = isposinf
    isreal = isreal
    le = less_equal = le
    le_ = less_equal_ = in_place(le)
    lt = less = lt
    lt_ = less_ = in_place(lt)
    ne = not_equal = ne
    ne_ = not_equal_ = in_place(ne)
    signbit = signbit

    __eq__ = operator(eq)  # type: ignore[assignment]
    __ne__ = operator(ne)  # type: ignore[assignment]
    __lt__ = operator(lt)
    __le__ = operator(le)
    __gt__ = operator(gt)
    __ge__ = operator(ge)
