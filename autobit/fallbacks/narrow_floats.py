"""The one fallback for float16 and bfloat16: a kernel sees float32, and its result is rounded once.

See Note [Storage type and compute type].
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from autobit.core.dtypes import is_narrow
from autobit.core.layout import Array, allocate, order_of
from autobit.targets.numpy.pointwise import copy

_SINGLE = np.dtype(np.float32)


def _converted(array: Array, dtype: np.dtype[Any]) -> Array:
    return copy(allocate(array.shape, dtype, order_of(array)), 0, array, 0)


def run(kernel: Callable[..., Any], values: Sequence[Any], params: dict[str, Any]) -> Any:
    """Call a kernel. Its float32 results are rounded, unless an operand was float32 itself."""
    given = {x.dtype for x in values if isinstance(x, np.ndarray)}
    narrow = [*filter(is_narrow, given)]
    if not narrow:
        return kernel(*values, **params)
    wide = [
        _converted(x, _SINGLE) if isinstance(x, np.ndarray) and x.dtype in narrow else x
        for x in values
    ]
    result = kernel(*wide, **params)
    if len(narrow) > 1 or _SINGLE in given:
        return result

    def rounded(value: Any) -> Array:
        array = np.asarray(value)
        return _converted(array, narrow[0]) if array.dtype == _SINGLE else array

    return tuple(map(rounded, result)) if type(result) is tuple else rounded(result)
