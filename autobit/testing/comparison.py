"""`assert_close`."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.layout import Array
from autobit.dispatch import read
from autobit.tensor import Tensor

# (rtol, atol). Other dtypes must be equal.
TOLERANCES = {
    dtypes.float16: (1e-3, 1e-5),
    dtypes.bfloat16: (1.6e-2, 1e-5),
    dtypes.float32: (1.3e-6, 1e-5),
    dtypes.float64: (1e-7, 1e-7),
    dtypes.complex64: (1.3e-6, 1e-5),
    dtypes.complex128: (1e-7, 1e-7),
}

_NUMBERS = (int, float, complex, np.number, np.bool_)


def difference(
    actual: Array, expected: Array, rtol: float, atol: float, equal_nan: bool = True
) -> str | None:
    """Where two arrays of one shape lie further apart than `atol + rtol * |expected|`, in words."""
    close = actual == expected
    if close.all():
        return None
    with np.errstate(all="ignore"):
        wide = np.result_type(actual, expected, float)
        error = np.abs(actual.astype(wide) - expected.astype(wide))
        if actual.dtype.kind in "iu" and expected.dtype.kind in "iu":
            error = np.maximum(error, ~close)  # a float cannot tell large neighbours apart
        close |= np.isfinite(error) & (error <= atol + rtol * np.abs(expected.astype(wide)))
    if equal_nan:
        close |= np.isnan(actual) & np.isnan(expected)
    if close.all():
        return None
    worst = tuple(map(int, np.unravel_index(np.argmax(np.where(close, -1, error)), close.shape)))
    return (
        f"{np.count_nonzero(~close)} of {close.size} elements differ (rtol={rtol:g}, "
        f"atol={atol:g}); the worst, at {worst}, is {actual[worst]} and should be {expected[worst]}"
    )


def assert_close(
    actual: Any,
    expected: Any,
    *,
    allow_subclasses: bool = True,
    rtol: float | None = None,
    atol: float | None = None,
    equal_nan: bool = False,
    check_device: bool = True,
    check_dtype: bool = True,
    check_layout: bool = True,
    check_stride: bool = False,
    msg: str | Callable[[str], str] | None = None,
) -> None:
    """Raise AssertionError unless `|actual - expected| <= atol + rtol * |expected|` everywhere.

    It compares tensors, arrays, numbers, and sequences and mappings of them, by the values that
    they show. Those on the meta device show none. The default tolerances follow the dtype.
    """
    if (rtol is None) != (atol is None):
        raise ValueError(f"assert_close: got rtol={rtol} and atol={atol}; pass both or neither")
    for place, *pair in _pairs(actual, expected, ""):
        _check_related(place, *pair, allow_subclasses=allow_subclasses)
        if pair[0] is None:
            continue
        got, wanted = map(_as_tensor, pair)
        problem: str | None
        if got.shape != wanted.shape:
            problem = f"the shape is {list(got.shape)} and should be {list(wanted.shape)}"
        elif check_device and got.device is not wanted.device:
            problem = f"the device is {got.device} and should be {wanted.device}"
        elif check_dtype and got.dtype is not wanted.dtype:
            problem = f"the dtype is {got.dtype} and should be {wanted.dtype}"
        elif check_stride and got.stride() != wanted.stride():
            problem = f"the strides are {got.stride()} and should be {wanted.stride()}"
        elif got.is_meta and wanted.is_meta:
            problem = None
        else:
            loosest = max(TOLERANCES.get(x.dtype, (0, 0)) for x in (got, wanted))
            tolerance = loosest if rtol is None or atol is None else (rtol, atol)
            values = read(got, "assert_close"), read(wanted, "assert_close")
            problem = difference(*values, *tolerance, equal_nan)
        if problem:
            message = f"not close{place and ' in item ' + place}: {problem}"
            raise AssertionError(msg(message) if callable(msg) else msg or message)


def _pairs(actual: Any, expected: Any, place: str) -> Iterator[tuple[str, Any, Any]]:
    both = actual, expected
    keys: list[Any]
    if all(isinstance(x, Mapping) for x in both):
        if odd := actual.keys() ^ expected.keys():
            raise AssertionError(f"only one of the mappings{place} has the keys {odd}")
        keys = list(actual)
    elif all(isinstance(x, Sequence) and not isinstance(x, str) for x in both):
        if len(actual) != len(expected):
            raise AssertionError(f"the length{place} is {len(actual)}, not {len(expected)}")
        keys = list(range(len(actual)))
    else:
        yield place, actual, expected
        return
    for key in keys:
        yield from _pairs(actual[key], expected[key], f"{place}[{key!r}]")


def _check_related(place: str, *pair: Any, allow_subclasses: bool) -> None:
    first, second = map(type, pair)
    families = (Tensor, np.ndarray, _NUMBERS, type(None))
    related = any(all(isinstance(x, family) for x in pair) for family in families)
    if not related or not (allow_subclasses or first is second or isinstance(pair[0], _NUMBERS)):
        raise TypeError(
            f"assert_close: cannot compare {first.__name__} with {second.__name__}"
            f"{place and ' in item ' + place}; pass two tensors, two arrays or two numbers"
        )


def _as_tensor(value: Any) -> Tensor:
    if isinstance(value, Tensor):
        return value
    array = np.asarray(value)
    if dtypes.of_numpy(array.dtype) is None:
        raise TypeError(f"assert_close: autobit has no dtype {array.dtype}; convert the values")
    return wrap(array)
