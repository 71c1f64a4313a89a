"""Turn a NumPy formula into symbols, with every lowering registered."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autobit.bits import apply_bits
from autobit.ir.scalar import arithmetic, division, elementary  # noqa: F401
from autobit.ir.scalar.expression import Value, convert, from_parts


def load(access: int, dtype: Any, bits: int = 0) -> Any:
    """The current element of a loop nest's operand."""
    stored = from_parts(dtype, lambda part, at: Value("load", part, detail=(access, at)))
    return apply_bits(stored, bits)


def trace(formula: Callable[..., Any], operands: Sequence[Any], dtypes: Sequence[Any]) -> Any:
    """The formula on `operands`, each first converted to its dtype. May raise `NotLowered`."""
    return formula(*map(convert, operands, dtypes))
