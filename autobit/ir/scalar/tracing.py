"""Turn a NumPy formula into symbols, with every lowering registered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.bits import CONJ, NEG
from autobit.ir.scalar import arithmetic, division, elementary  # noqa: F401
from autobit.ir.scalar.expression import Value, convert, from_parts


def through_bits(symbol: Any, bits: int) -> Any:
    """What a stored value reads as, and equally what must be stored to read as `symbol`."""
    if bits & NEG:
        symbol = -symbol
    return type(symbol)(symbol.real, -symbol.imag) if bits & CONJ else symbol


def load(access: int, dtype: Any, bits: int = 0) -> Any:
    """The current element of a loop nest's operand."""
    stored = from_parts(dtype, lambda part, at: Value("load", part, detail=(access, at)))
    return through_bits(stored, bits)


def trace(formula: Callable[..., Any], operands: Sequence[Any], dtypes: Sequence[Any]) -> Any:
    """The formula on `operands`, each first converted to its dtype. May raise `NotLowered`."""
    return formula(*map(convert, operands, dtypes))
