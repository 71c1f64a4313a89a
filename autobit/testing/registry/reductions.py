"""Sums and their relatives."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import ErrorInput, Function, Maker, OpInfo, Sample


def over_dims(function: Function) -> Function:
    """A NumPy reduction with PyTorch's keywords. A 0-dim array has a dimension 0 and -1."""

    def reference(x: Any, dim: Any = None, keepdim: bool = False, **options: Any) -> Any:
        return function(x, axis=dim if x.ndim else None, keepdims=keepdim, **options)

    return reference


def one_dim_samples(make: Maker) -> Iterator[Sample]:
    """Reductions of one dimension, or all, with no ties and never of no elements."""
    yield Sample(make.distinct((2, 3, 2)), 1)
    yield Sample(make.distinct((2, 3)))
    yield Sample(make.distinct((2, 3)), dim=-1, keepdim=True)
    yield Sample(make.distinct(()), 0)
    yield Sample(make((0, 3)), 1)


def dims_samples(make: Maker) -> Iterator[Sample]:
    """`one_dim_samples`, and several dimensions at once."""
    yield Sample(make.distinct((2, 3, 2)), (-1, 0))
    yield from one_dim_samples(make)


def dim_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2, 3)), dim=2), IndexError, "out of range")
    yield ErrorInput(Sample(make((2, 3)), dim=0, axis=0), TypeError, "pass one")


def _dims_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from dim_errors(make)
    yield ErrorInput(Sample(make((2, 3)), (0, -2)), match="repeat")


def _sum_samples(make: Maker) -> Iterator[Sample]:
    yield from dims_samples(make)
    yield Sample(make((0, 3)), 0)


def _converting_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), 1, dtype=dt.complex128)


def _nansum_samples(make: Maker) -> Iterator[Sample]:
    yield from _sum_samples(make)
    if dt.is_inexact(make.dtype):
        yield Sample(make.of([[1, np.nan], [np.nan, np.nan]]), 1).values_only()


def _sparse_samples(make: Maker) -> Iterator[Sample]:
    for dim in (None, 1, (0, 1)):
        yield Sample(make.of([[0, 0, 0], [0, 2, 0], [1, 2, 3]]), dim)
    yield Sample(make((0, 3)), 0)
    yield Sample(make(()))


def _truth_samples(make: Maker) -> Iterator[Sample]:
    yield from _sparse_samples(make)
    yield Sample(make.of([[0, 1]]), ())
    yield Sample(make.of([[0, 1]]), 1, keepdim=True)


def _truth(function: Function) -> Function:
    def reference(x: Any, *args: Any, **kwargs: Any) -> Any:
        result = over_dims(function)(x, *args, **kwargs)
        return result.astype(x.dtype) if x.dtype == np.uint8 else result

    return reference


def _to_size_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3, 2)), (3, 1))
    yield Sample(make((2, 3)), ())
    yield Sample(make((0, 3)), (1, 3))


def _sum_to_size(x: Any, size: tuple[int, ...]) -> Any:
    padded = (1,) * (x.ndim - len(size)) + size
    return x.sum(tuple(dim for dim, n in enumerate(padded) if n == 1)).reshape(size)


def _to_size_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make((2, 3)), (2,)), match="not expandable")


OPINFOS = [
    OpInfo("sum", _sum_samples, over_dims(np.sum), errors=_dims_errors),
    OpInfo("sum", _converting_samples, over_dims(np.sum), variant="dtype", check_dtype=False),
    OpInfo("nansum", _nansum_samples, over_dims(np.nansum)),
    OpInfo("count_nonzero", _sparse_samples, over_dims(np.count_nonzero)),
    OpInfo("all", _truth_samples, _truth(np.all), errors=_dims_errors),
    OpInfo("any", _truth_samples, _truth(np.any)),
    OpInfo("sum_to_size", _to_size_samples, _sum_to_size, errors=_to_size_errors),
]
