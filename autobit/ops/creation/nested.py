"""Python data as a NumPy array: a number, an array, or nested sequences of those and tensors."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from itertools import chain
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.base import TensorBase
from autobit.core.device import META, device
from autobit.core.layout import Array, Shape
from autobit.core.promotion import NUMBER_TYPES, WIDE_UNSIGNED, category_of_number, promote_types
from autobit.core.quiet import quiet
from autobit.core.shapes import MAX_DIMS
from autobit.dispatch import read
from autobit.ir.scalar.expression import cast
from autobit.ops.copies.writes import check_fits, warn_of_lost_imaginary_part

# Few dtypes meet these, and their differences wrap around, so they have to be asked for.
WIDENED = {np.dtype("u2"): dtypes.int32, np.dtype("u4"): dtypes.int64, np.dtype("u8"): dtypes.int64}
_INT64 = np.dtype(np.int64)


def plain_array(data: Any, dtype: Any) -> Array | None:
    """A new one, for the usual data: a number or a flat list, all floats or all integers."""
    kinds = {*map(type, data)} if type(data) is list else {type(data)}
    if kinds == {float} and (dtype := dtype or dtypes._default) in (dtypes.float32, dtypes.float64):
        return quiet().run(np.array, data, dtype._numpy)
    if kinds == {int} and (dtype is None or dtype is dtypes.int64):
        array = np.array(data)
        return array if array.dtype == _INT64 else None
    return None


def array_from(op: str, data: Any, dtype: dtypes.dtype | None, where: device) -> Array:
    """`data` in this dtype, or in the one that it suggests. It may be `data` itself."""
    if type(data) in (bool, int, float, complex):
        dtype = dtype or dtypes.default_of(category_of_number(op, data))
        return _cast_numbers(op, [data], {type(data)}, dtype).reshape(())
    if hasattr(data, "__array__"):
        return _cast_array(op, np.asarray(data), dtype)
    _check_depth(op, data)
    shape: Shape = ()
    level, kinds = [data], {type(data)}
    while level and not all(map(_is_number_type, kinds)):
        if kinds == {np.ndarray} and len({(x.shape, x.dtype) for x in level}) == 1:
            return _cast_array(op, np.array(level), dtype).reshape(shape + level[0].shape)
        if not kinds <= {list, tuple}:
            dtype = dtype or _unsigned_dtype_of(level)
            level = [_opened(op, x, where) for x in level]
        lengths = {len(x) if isinstance(x, (list, tuple)) else None for x in level}
        if len(lengths) > 1:
            raise _ragged_error(op, lengths, len(shape))
        if (length := lengths.pop()) is not None:
            shape += (length,)
            level = list(chain.from_iterable(level))
        kinds = set(map(type, level))
    return _cast_numbers(op, level, kinds, dtype).reshape(shape)


def _is_number_type(kind: type) -> bool:
    # A bfloat16 scalar is no `np.number`.
    return issubclass(kind, NUMBER_TYPES) or (
        issubclass(kind, np.generic) and dtypes.is_narrow(np.dtype(kind))
    )


def _unsigned_dtype_of(items: list[Any]) -> dtypes.dtype | None:
    """That of tensors which all have one wide unsigned dtype, for they have asked for it."""
    found = {x._dtype if isinstance(x, TensorBase) else None for x in items}
    return found.pop() if len(found) == 1 and found.issubset(WIDE_UNSIGNED) else None


def _is_sequence(item: object) -> bool:
    return isinstance(item, Sequence) and not isinstance(item, (str, bytes))


def _check_depth(op: str, data: Any) -> None:
    for _ in range(MAX_DIMS + 1):
        if not (_is_sequence(data) and data):
            return
        data = data[0]
    raise ValueError(f"{op}: the data has too many dimensions; nest it at most {MAX_DIMS} deep")


def _opened(op: str, item: Any, where: device) -> Any:
    """An item as a number or a list. A tensor counts as a number, as in PyTorch."""
    if isinstance(item, NUMBER_TYPES):
        return item
    if isinstance(item, TensorBase):
        if item._layout.size != 1:
            raise ValueError(
                f"{op}: only one element tensors can be converted to Python scalars, but the data "
                f"holds one of shape {list(item._layout.shape)}; use autobit.stack"
            )
        if where is META:
            return item._layout.dtype.type(0)  # only its dtype matters
        return read(item, f"{op}()").flat[0]  # type: ignore[arg-type]
    if hasattr(item, "__array__") and dtypes.kind_of((array := np.asarray(item)).dtype) in "buifc":
        return list(array) if array.ndim else array[()]
    if _is_sequence(item):
        return list(item)
    error = TypeError if isinstance(item, (str, bytes, np.ndarray)) else RuntimeError
    raise error(
        f"{op}: could not infer the dtype of {type(item).__name__}; "
        "pass numbers, arrays of numbers, or nested lists of them"
    )


def _ragged_error(op: str, lengths: set[int | None], dim: int) -> Exception:
    if None in lengths:
        return TypeError(f"{op}: numbers and sequences are mixed at dim {dim}; nest them alike")
    first, second, *_ = lengths
    return ValueError(
        f"{op}: expected sequence of length {first} at dim {dim} (got {second}); "
        "pad the rows to one length"
    )


def _dtype_for(op: str, given: np.dtype[Any]) -> dtypes.dtype:
    """The dtype that data of NumPy's gets when none is asked for."""
    native = given.newbyteorder("=")
    found = WIDENED.get(native) or dtypes.of_numpy(native)
    if found is None:
        raise TypeError(f"{op}: autobit has no dtype for NumPy's {given}; convert it with .astype")
    return found


def _cast_array(op: str, array: Array, dtype: dtypes.dtype | None) -> Array:
    if dtype is None or dtypes.kind_of(array.dtype) not in "buifc":
        dtype = _dtype_for(op, array.dtype)
        if array.dtype.kind == "u" and array.itemsize == 8:
            check_fits(op, int(array.max(initial=0)), dtype)
    if array.dtype.kind == "c" and not (dtype.is_complex or dtype is dtypes.bool):
        warn_of_lost_imaginary_part(op, dtypes.complex128, dtype)
        array = array.real
    return quiet().run(cast, array, dtype._numpy)


def _cast_numbers(
    op: str, numbers: list[Any], kinds: set[type], dtype: dtypes.dtype | None
) -> Array:
    if dtype is None:
        suggested = [_suggested_by(op, kind) for kind in kinds]
        dtype = reduce(promote_types, suggested or [dtypes.get_default_dtype()])
    elif not (dtype.is_complex or dtype is dtypes.bool) and any(
        issubclass(kind, (complex, np.complexfloating)) for kind in kinds
    ):
        raise TypeError(f"{op}: {dtype} cannot hold complex numbers; pass a complex dtype")
    integral = dtype._category == dtypes.INTEGER and dtype is not dtypes.uint64
    try:
        array = quiet().run(np.array, numbers, np.int64 if integral else dtype._numpy)
    except (OverflowError, ValueError) as error:
        raise (ValueError if kinds == {int} else RuntimeError)(
            f"{op}: a value cannot be converted to {dtype} without overflow ({error}); "
            "use a dtype that holds it"
        ) from None
    if integral and dtype is not dtypes.int64 and numbers:
        check_fits(op, array.min(), dtype)
        check_fits(op, array.max(), dtype)
    return array.astype(dtype._numpy, copy=False)


def _suggested_by(op: str, kind: type) -> dtypes.dtype:
    if issubclass(kind, np.generic):
        return _dtype_for(op, np.dtype(kind))
    builtin = next(base for base in (bool, int, float, complex) if issubclass(kind, base))
    return dtypes.default_of(category_of_number(op, builtin()))
