"""NumPy's functions, called on a tensor.

Most convert it to an array. Some call the method of their own name instead, which keeps the tape,
but which means something else in PyTorch's API: `max` along an axis gives indices too, `axis=()`
stands for all dimensions, and integers promote to float32.
"""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.ops.creation.from_data import on_host

_EXTREMES = {np.amax, np.amin, np.max, np.min}
_SPREADS = {np.std, np.var}
# The second argument of each is `axis`.
_ALONG_AN_AXIS = {
    *(*_EXTREMES, *_SPREADS, np.all, np.any, np.argmax, np.argmin),
    *(np.cumprod, np.cumsum, np.mean, np.prod, np.squeeze, np.sum),
}
_CALL_A_METHOD = {*_ALONG_AN_AXIS, np.around, np.clip, np.round}
# These always get arrays. The comparisons would take a refusal to convert for "not equal".
_NEED_ARRAYS = {np.argwhere, np.array_equal, np.array_equiv, np.nonzero}


def _method_agrees(function: Callable[..., Any], input: Any, axis: Any) -> bool:
    if function in _SPREADS or not dtypes.is_inexact(input._dtype):
        return False
    if axis is None:
        return True
    if not input._layout.ndim:
        return False
    if function is np.squeeze:
        return bool(np.all(np.take(input.shape, axis) == 1))
    return function not in _EXTREMES and np.size(axis) > 0


def _with_arrays(
    function: Callable[..., Any], args: Any, kwargs: Any, convert: Callable[[Any], Any]
) -> Any:
    def plain(value: Any) -> Any:
        return convert(value) if isinstance(value, TensorBase) else value

    return function(*map(plain, args), **{name: plain(x) for name, x in kwargs.items()})


class Methods:
    def __array_function__(
        self, function: Any, types: Collection[type], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        ours = Methods.__array_function__, np.ndarray.__array_function__
        if not hasattr(function, "_implementation") or any(
            cls.__array_function__ not in ours  # type: ignore[attr-defined]
            for cls in types
        ):
            return NotImplemented
        if function is np.size:
            return _with_arrays(function, args, kwargs, lambda x: np.broadcast_to(False, x.shape))
        if function in _NEED_ARRAYS:
            return _with_arrays(function, args, kwargs, np.asarray)
        input = args[0] if args else kwargs.get("a")
        if function in _CALL_A_METHOD and isinstance(input, TensorBase):
            axis = args[1] if len(args) > 1 else kwargs.get("axis")
            if not _method_agrees(function, input, axis if function in _ALONG_AN_AXIS else None):
                return on_host(np.asarray(_with_arrays(function, args, kwargs, np.asarray)))
        # What NumPy does for an object that has no `__array_function__`.
        return function._implementation(*args, **kwargs)
