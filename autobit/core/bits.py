"""The two lazy bits, and what an op may declare about them."""

from __future__ import annotations

from enum import Enum

NEG = 1
CONJ = 2


class BitPolicy(Enum):
    """How an op treats the bits of its operands."""

    FALL_THROUGH = "hands the bits on and touches no data"
    NATIVE = "its kernel reads through the bits"
    FALLBACK = "its kernel sees plain values, which the fallback provides"
