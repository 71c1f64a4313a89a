"""The one fallback for both bits, which makes a kernel that knows nothing of them right.

Operands are one flat sequence, so the members of a tensor list are treated like any other operand.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from autobit.core.base import TensorBase
from autobit.core.layout import Array
from autobit.core.listeners import with_listeners
from autobit.targets.numpy.pointwise import copy, resolved


def plain_values(operands: Sequence[Any]) -> list[Any]:
    """For each tensor, an array of what it shows. A tensor that is given twice is resolved once."""
    values = []
    made: dict[int, Array] = {}
    for operand in operands:
        if not isinstance(operand, TensorBase):
            values.append(operand)
        elif not operand._bits:
            values.append(operand._array)
        else:
            if id(operand) not in made:
                resolve = partial(resolved, operand._array, operand._bits)
                made[id(operand)] = with_listeners("materialise", resolve, operand)
            values.append(made[id(operand)])
    return values


def update(
    kernel: Callable[..., None],
    target: TensorBase,
    operands: Sequence[Any],
    params: Mapping[str, Any],
) -> None:
    """Run a kernel that changes its first argument, so that `target` shows the change.

    The other operands are seen as they were before the call, even if they share its memory.
    """
    (written,) = plain_values([target])
    others = [
        x.copy() if isinstance(x, np.ndarray) and np.may_share_memory(x, written) else x
        for x in plain_values(operands)
    ]
    kernel(written, *others, **params)
    if target._bits:
        write_through(target, written)


def write_through(target: TensorBase, array: Array, bits: int = 0) -> None:
    """Store a result in an in-place or `out=` argument, which keeps its own bits."""
    copy(target._array, target._bits, array, bits)
