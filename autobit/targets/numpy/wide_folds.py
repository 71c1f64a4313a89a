"""Means, sums of squares and products that are right wherever the result fits its dtype.

The total is kept in double precision. Where even that overflows or vanishes, which the result
shows, the work is done again on operands that are scaled by powers of two.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from autobit.bits import apply_bits
from autobit.core.dtypes import limits_of
from autobit.core.layout import Array, Shape
from autobit.ir.scalar.expression import identity, make_complex
from autobit.targets.numpy.pointwise import Formula
from autobit.targets.numpy.reduce import fold_of

# Below this a total may have lost digits to terms that were subnormal.
_LEAST_TOTAL = 2.0**-960
# Three times this power of two takes any double out of range.
_LONGEST_STRIDE = 1000


def _in_double(x: Any) -> Any:
    return x.astype(np.promote_types(x.dtype, np.float64))


def double_square(x: Any) -> Any:
    x = _in_double(x)
    return x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x


def is_suspect(total: Any) -> Any:
    """Whether a total in double precision may have overflowed or vanished on its way."""
    size = abs(total)
    return ~((size > _LEAST_TOTAL) & (size < np.inf))


def log_size(x: Any) -> Any:
    """`log2(abs(x))`, but 0 where that is not finite."""
    size = np.log2(abs(x))
    return np.where(np.isfinite(size), size, 0)


def times_power_of_two(x: Any, power: Any) -> Any:
    """`x * 2 ** power` for doubles and whole powers, of which `2 ** power` need not fit."""
    power = np.minimum(np.maximum(power.real, -3 * _LONGEST_STRIDE), 3 * _LONGEST_STRIDE)
    third = np.trunc(power / 3)
    stride, rest = np.exp2(third), np.exp2(power - 2 * third)

    def scaled(part: Any) -> Any:
        return part * stride * stride * rest

    return make_complex(scaled(x.real), scaled(x.imag)) if x.dtype.kind == "c" else scaled(x)


def _rescaled_squares(x: Array, dims: Shape) -> tuple[Array, Array]:
    power = np.rint(log_size(np.abs(x).max(dims, keepdims=True, initial=0)))
    return double_square(times_power_of_two(x, -power)).sum(dims, keepdims=True), power


def _rescaled_product(x: Array, dims: Shape) -> tuple[Array, Array]:
    """Each factor is scaled so that the running product stays near 1."""
    rows = np.moveaxis(x, dims, range(x.ndim - len(dims), x.ndim))
    rows = rows.reshape(*rows.shape[: x.ndim - len(dims)], math.prod([x.shape[d] for d in dims]))
    powers = np.diff(np.rint(log_size(rows).cumsum(-1)), prepend=0)
    return times_power_of_two(rows, -powers).prod(-1), powers.sum(-1)


class WideFold(NamedTuple):
    """`finish(fold of term(x), divisor)`.

    `rescaled(x, dims)` is the fold of operands that are scaled into range, and the power of two
    that undoes this, `degree` times over, once it is finished.
    """

    ufunc: np.ufunc
    term: Formula
    finish: Formula
    rescaled: Callable[[Array, Shape], tuple[Array, Array]] | None = None
    degree: int = 1

    @functools.cache  # noqa: B019 - there are four folds, and they last
    def dtypes(self, given: np.dtype[Any]) -> tuple[np.dtype[Any], np.dtype[Any]]:
        """Those of the total and of the result."""
        is_real = self.term is double_square and given.kind == "c"
        result = np.finfo(given).dtype if is_real else given
        return np.promote_types(result, np.float64), result

    def may_leave_range(self, given: np.dtype[Any], terms: int) -> bool:
        if self.rescaled is None or not terms:
            return False
        factors = terms if self.ufunc is np.multiply else 2
        return limits_of(given).bits == 64 or factors > 6

    def compute(self, x: Array, bits: int, dims: Shape, keepdim: bool, divisor: float) -> Array:
        wide, dtype = self.dtypes(x.dtype)
        total = fold_of(self.ufunc, x, bits, dims, keepdim, wide, self.term).fresh(x)
        result = self.finish(total[()], divisor)  # a scalar is quicker than a 0-dim array
        if self.rescaled and self.may_leave_range(x.dtype, x.size // (total.size or 1)):
            suspect = is_suspect(total)
            if suspect.any():
                scaled, power = self.rescaled(_in_double(apply_bits(x, bits)), dims)
                again = times_power_of_two(self.finish(scaled, divisor), self.degree * power)
                result = np.where(suspect, again.reshape(total.shape), result)
        return np.asarray(result, dtype)


def _quotient(total: Any, divisor: Any) -> Any:
    if total.dtype.kind == "c":
        return make_complex(total.real / divisor, total.imag / divisor)
    return total / divisor


def _root_of_quotient(total: Any, divisor: Any) -> Any:
    return np.sqrt(total / divisor)


MEAN = WideFold(np.add, identity, _quotient)
MEAN_SQUARE = WideFold(np.add, double_square, _quotient, _rescaled_squares, degree=2)
ROOT_MEAN_SQUARE = WideFold(np.add, double_square, _root_of_quotient, _rescaled_squares)
PRODUCT = WideFold(np.multiply, identity, _quotient, _rescaled_product)
