"""New tensors of evenly spaced values. Their keywords are `creation.Options`."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING, Any, Unpack

import numpy as np

from autobit.core import dtypes
from autobit.core.base import Number, TensorBase
from autobit.core.layout import Array, Layout, allocate
from autobit.core.promotion import common_dtype
from autobit.core.shapes import as_int
from autobit.core.symbols import is_symbolic
from autobit.dispatch import Factory
from autobit.ops.copies.writes import check_fits
from autobit.ops.creation.options import Creation, Options, as_number, as_real

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["arange", "linspace", "logspace"]


def _arange(start: float, step: float, *, count: int, dtype: dtypes.dtype) -> Array:
    result = allocate((count,), dtype._numpy)
    result[:] = np.arange(count) * step + start
    return result


def _linspace(
    start: Any, end: Any, base: float | None, *, count: int, dtype: dtypes.dtype
) -> Array:
    result = allocate((count,), dtype._numpy)
    start, end = np.array([start, end], complex if dtype.is_complex else float)
    if not dtypes.is_inexact(dtype):
        start, end = np.trunc(start), np.trunc(end)
    # Each half is measured from its own end, so that both ends are exact.
    places, half = np.arange(count), (count + 1) // 2
    step = (end - start) / max(count - 1, 1)
    values = np.concatenate(
        [start + step * places[:half], end - step * places[: count - half][::-1]]
    )
    result[:] = values if base is None else base**values
    return result


def as_counted(*operands: Any, count: int, dtype: dtypes.dtype, **rest: Any) -> Layout:
    """The shape rule of a factory that makes a vector."""
    return Layout.dense(dtype._numpy, (count,))


ARANGE = Factory("arange", _arange, (), shape=as_counted, lowering="indexed.arange")
LINSPACE = Factory("linspace", _linspace, (), shape=as_counted)


def _check_numeric(new: Creation) -> None:
    if new.dtype is dtypes.bool:
        raise NotImplementedError(f"{new.op}: a range of bools has no meaning; pass another dtype")


def arange(
    start: float | Tensor = 0,
    end: float | Tensor | None = None,
    step: float | Tensor = 1,
    **options: Unpack[Options],
) -> Tensor:
    """The values from `start` up to but not including `end`; `arange(n)` starts at 0.

    By default the dtype is int64, unless an argument is a float.
    """
    if end is None:
        start, end = 0, start
    first, stop, stride = (as_real("arange", "a bound or step", x) for x in (start, end, step))
    whole = not any(isinstance(x, float) for x in (first, stop, stride))
    new = Creation("arange", options, dtypes.int64 if whole else None)
    _check_numeric(new)
    if whole or new.dtype is dtypes.int64:
        for number in (first, stop, stride):
            check_fits("arange", number, dtypes.int64)
        # Where int64 is asked for, PyTorch truncates the arguments and not the values.
        first, stop, stride = (
            x if is_symbolic(x) and whole else int(x) for x in (first, stop, stride)
        )
        whole = True
    steps = (stop - first) / stride if stride else math.nan
    if is_symbolic(steps) and whole:
        steps = 0 if (stop - first) * stride >= 0 else -1
    if not (0 <= steps < math.inf and math.isfinite(stride)):
        raise RuntimeError(
            f"arange: cannot go from {first} to {stop} in steps of {stride}; "
            "pass finite bounds and a nonzero step that leads from one to the other"
        )
    count = -((first - stop) // stride) if whole else math.ceil(steps)
    if not whole:
        first, stride = float(first), float(stride)
    return new.finish(ARANGE(first, stride, count=count, dtype=new.dtype, device=new.device))


def _spaced(
    op: str, start: Any, end: Any, steps: int, base: float | None, options: Options
) -> Tensor:
    ends = [x if isinstance(x, TensorBase) else as_number(op, "an end", x) for x in (start, end)]
    if any(isinstance(x, TensorBase) and x._layout.ndim for x in ends):
        raise RuntimeError(f"{op}: start or end has dimensions; pass numbers or 0-dim tensors")
    is_complex = common_dtype(op, ends).is_complex
    new = Creation(op, options, dtypes.default_of(dtypes.COMPLEX) if is_complex else None)
    _check_numeric(new)
    if is_complex and not new.dtype.is_complex:
        raise RuntimeError(f"{op}: {new.dtype} cannot hold complex ends; pass a complex dtype")
    for number in ends:
        if base is None and not isinstance(number, TensorBase):
            check_fits(op, number, new.dtype)
    count = as_int(op, "steps", steps)
    if count < 0:
        raise RuntimeError(f"{op}: the number of steps must be non-negative, got {count}")
    return new.finish(LINSPACE(*ends, base, count=count, dtype=new.dtype, device=new.device))


def linspace(
    start: Number | Tensor, end: Number | Tensor, steps: int, **options: Unpack[Options]
) -> Tensor:
    """`steps` evenly spaced values from `start` to `end`, both included."""
    return _spaced("linspace", start, end, steps, None, options)


def logspace(
    start: Number | Tensor,
    end: Number | Tensor,
    steps: int,
    base: float = 10.0,
    **options: Unpack[Options],
) -> Tensor:
    """`base ** linspace(start, end, steps)`."""
    return _spaced("logspace", start, end, steps, as_real("logspace", "base", base), options)
