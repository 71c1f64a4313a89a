"""A pointwise op cannot tell a number from a 0-dim tensor of the dtype that it works in.

So one program serves all the values of a number, which such a tensor carries.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.promotion import common_dtype
from autobit.ops.pointwise.kind import Pointwise
from autobit.tensor import Tensor

INEXACT = frozenset({float, complex, np.float32, np.float64, np.complex64, np.complex128})
NUMBERS = INEXACT | {int, np.int32, np.int64}
_CARRIERS = (dtypes.int64, dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)

# By position among a call's arguments: the type of a number, and the dtype that carries it.
Carriers = dict[int, tuple[type, np.dtype[Any]]]


def carriers_of(op: Pointwise, operands: Sequence[Any], first: int = 0) -> Carriers:
    """The operands are layouts and numbers, of which the `first` is at that position."""
    try:
        op.typing.apply(op.name, operands)
    except (RuntimeError, TypeError):
        return {}  # the call is to raise, with its own numbers in the message
    common = common_dtype(op.name, operands[op.typing.masks :])
    if common not in _CARRIERS:
        return {}
    return {
        n: (type(x), (common if np.iscomplexobj(x) else common.to_real())._numpy)
        for n, x in enumerate(operands, first)
        if type(x) in NUMBERS
    }


def carried(number: Any, dtype: np.dtype[Any]) -> Tensor | None:
    """None for a number near the ends of a range, where the op may treat it with more care."""
    return wrap(np.array(number, dtype)) if number == 0 or 1e-30 < abs(number) < 1e18 else None


def with_tensors(args: Any, carriers: Carriers) -> list[Any] | None:
    given = [*args]
    for n, (_, dtype) in carriers.items():
        if (tensor := carried(args[n], dtype)) is None:
            return None
        given[n] = tensor
    return given if carriers else None
