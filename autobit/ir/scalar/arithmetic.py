"""The ufuncs that are one machine operation, or a few exact ones."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from autobit.ir.scalar.expression import BOOL, Complex, Value, constant, lowers


def _same_dtype(opcode: str, *operands: Value) -> Any:
    return Value(opcode, operands[0].dtype, *operands)


for _ufunc, _kinds, _opcode in [
    ("add", "iuf", "add"),
    ("subtract", "iuf", "subtract"),
    ("multiply", "iuf", "multiply"),
    ("divide", "f", "divide"),
    ("negative", "f", "negate"),
    ("absolute", "f", "fabs"),
    ("sqrt", "f", "sqrt"),
    ("floor", "f", "floor"),
    ("ceil", "f", "ceil"),
    ("trunc", "f", "trunc"),
    ("rint", "f", "rint"),
    ("copysign", "f", "copysign"),
    ("bitwise_and", "biu", "and"),
    ("bitwise_or", "biu", "or"),
    ("bitwise_xor", "biu", "xor"),
    ("add", "b", "or"),
    ("multiply", "b", "and"),
]:
    lowers(_ufunc, _kinds)(partial(_same_dtype, _opcode))

_COMPOSITES: list[tuple[str, str, Any]] = [
    ("less", "biuf", lambda x, y: Value("less", BOOL, x, y)),
    ("less_equal", "biuf", lambda x, y: Value("less_equal", BOOL, x, y)),
    ("equal", "biuf", lambda x, y: Value("equal", BOOL, x, y)),
    ("greater", "biuf", lambda x, y: y < x),
    ("greater_equal", "biuf", lambda x, y: y <= x),
    ("not_equal", "biufc", lambda x, y: ~(x == y)),
    ("invert", "biu", lambda x: x ^ constant(-1, x.dtype)),
    ("logical_not", "biufc", lambda x: ~x.astype(BOOL)),
    ("logical_and", "biufc", lambda x, y: x.astype(BOOL) & y.astype(BOOL)),
    ("logical_or", "biufc", lambda x, y: x.astype(BOOL) | y.astype(BOOL)),
    ("logical_xor", "biufc", lambda x, y: x.astype(BOOL) ^ y.astype(BOOL)),
    ("positive", "iufc", lambda x: x),
    ("conjugate", "iuf", lambda x: x),
    ("negative", "iu", lambda x: 0 - x),
    ("absolute", "bu", lambda x: x),
    ("absolute", "i", lambda x: np.where(x < 0, -x, x)),
    ("square", "iufc", lambda x: x * x),
    ("reciprocal", "f", lambda x: 1 / x),
    ("maximum", "biuf", lambda x, y: np.where(np.isnan(x), x, np.where(x > y, x, y))),
    ("minimum", "biuf", lambda x, y: np.where(np.isnan(x), x, np.where(x < y, x, y))),
    ("isnan", "biufc", lambda x: x != x),
    ("isinf", "f", lambda x: abs(x) == np.inf),
    ("isfinite", "f", lambda x: abs(x) < np.inf),
    ("signbit", "f", lambda x: x.view(f"i{x.dtype.itemsize}") < 0),
    ("equal", "c", lambda z, w: (z.real == w.real) & (z.imag == w.imag)),
    ("isinf", "c", lambda z: np.isinf(z.real) | np.isinf(z.imag)),
    ("isfinite", "c", lambda z: np.isfinite(z.real) & np.isfinite(z.imag)),
    ("negative", "c", lambda z: Complex(-z.real, -z.imag)),
    ("conjugate", "c", lambda z: Complex(z.real, -z.imag)),
    ("add", "c", lambda z, w: Complex(z.real + w.real, z.imag + w.imag)),
    ("subtract", "c", lambda z, w: Complex(z.real - w.real, z.imag - w.imag)),
]
for _ufunc, _kinds, _build in _COMPOSITES:
    lowers(_ufunc, _kinds)(_build)


@lowers("multiply", "c")
def _complex_product(z: Any, w: Any) -> Complex:
    return Complex(z.real * w.real - z.imag * w.imag, z.real * w.imag + z.imag * w.real)


def _fits(count: Any) -> Any:
    return (count >= 0) & (count < 8 * count.dtype.itemsize)


# LLVM leaves a shift by the width or more undefined; NumPy shifts everything out.
@lowers("left_shift", "iu")
def _left_shift(x: Any, count: Any) -> Any:
    return np.where(_fits(count), _same_dtype("left_shift", x, count), 0)


@lowers("right_shift", "iu")
def _right_shift(x: Any, count: Any) -> Any:
    sign = -(x < 0).astype(x.dtype)
    return np.where(_fits(count), _same_dtype("right_shift", x, count), sign)
