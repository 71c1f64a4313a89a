"""The two lazy bits: their algebra, their names, and what an op may declare about them.

Bits are an int, 0 if there are none. Each is its own inverse and the two commute, so `^` composes
them, and to store a value through bits is the same as to read it through them. Only this module
knows which bit is which.
"""

from __future__ import annotations

from collections.abc import Callable
from enum import Enum
from typing import Any, NamedTuple

import numpy as np

NEG = 1
CONJ = 2
BOTH = NEG | CONJ

BIT_NAMED = {"neg": NEG, "conj": CONJ}

# Lookups, since these are asked often, and a function would cost a Python call.
is_negated: Callable[[int], bool] = (False, True, False, True).__getitem__
is_conjugated: Callable[[int], bool] = (False, False, True, True).__getitem__


class BitPolicy(Enum):
    """How an op treats the bits of its operands."""

    FALL_THROUGH = "hands the bits on and touches no data"
    NATIVE = "its kernel reads through the bits"
    FALLBACK = "its kernel sees plain values, which the fallback provides"


def bit_names(bits: int) -> list[str]:
    return [name for name, bit in BIT_NAMED.items() if bits & bit]


def bits_carried_by(dtype: np.dtype[Any]) -> int:
    return 0 if dtype.kind == "b" else BOTH if dtype.kind == "c" else NEG


def bits_of_negation(bits: int) -> int:
    return bits ^ NEG


def bits_of_conjugate(bits: int) -> int:
    return bits ^ CONJ


def bits_of_real_part(bits: int) -> int:
    return bits & NEG


def bits_of_imaginary_part(bits: int) -> int:
    return NEG if bits in (NEG, CONJ) else 0


class ProductBits(NamedTuple):
    """The bits of a product's result and factors, or of a sum of such products."""

    result: int
    left: int
    right: int

    @property
    def signs(self) -> tuple[int, ...]:
        """Of the result, and of each factor's imaginary part."""
        return tuple([-1 if bits else 1 for bits in self])


def bits_of_product(left: int, right: int) -> ProductBits:
    """The neg bits leave the factors and meet in the result. Each factor keeps its conj bit."""
    return ProductBits((left ^ right) & NEG, left & CONJ, right & CONJ)


def apply_bits(stored: Any, bits: int) -> Any:
    """What an array or a symbol reads as through `bits`. With none, it is returned as it is."""
    if bits & NEG:
        stored = np.negative(stored)
    return np.conjugate(stored) if bits & CONJ else stored


def ufuncs_of_bits(bits: int) -> list[np.ufunc]:
    """What `apply_bits` calls, in order."""
    return [ufunc for bit, ufunc in ((NEG, np.negative), (CONJ, np.conjugate)) if bits & bit]


def apply_bits_to_sums(sums: Any, bits: int) -> Any:
    """Make an array of sums of stored values, in place, the sums of what those read as."""
    # Subtracted from zero, so that a sum that cancels is +0, as it is without the bits.
    if bits & NEG:
        np.subtract(0, sums, sums)
    if bits & CONJ:
        np.subtract(0, sums.imag, sums.imag)
    return sums
