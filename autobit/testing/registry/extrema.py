"""The largest and smallest elements, and where they are."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes as dt
from autobit.testing.opinfo import REAL, ErrorInput, Function, Maker, OpInfo, Sample
from autobit.testing.registry.reductions import dim_errors, dims_samples, one_dim_samples, over_dims


def _ties(make: Maker) -> Iterator[Sample]:
    yield Sample(make.of([[1, 0, 1, 0]]), 1).values_only()
    if make.dtype.is_floating_point:
        yield Sample(make.of([[1, np.nan, np.inf, np.nan]]), 1).values_only()


def _value_samples(make: Maker) -> Iterator[Sample]:
    yield from dims_samples(make)
    yield from _ties(make)


def _index_samples(make: Maker) -> Iterator[Sample]:
    yield from one_dim_samples(make)
    yield from _ties(make)


def _all_forms(make: Maker) -> Iterator[Sample]:
    yield from _index_samples(make)
    yield Sample(make((2, 3)), make((3,)))


def _errors(make: Maker) -> Iterator[ErrorInput]:
    yield from dim_errors(make)
    yield ErrorInput(Sample(make((0, 3)), 0), IndexError, "non-zero size")
    yield ErrorInput(Sample(make((2,), dtype=dt.complex64)), match="no order")


def _form_errors(make: Maker) -> Iterator[ErrorInput]:
    yield from _errors(make)
    yield ErrorInput(Sample(make((0,))), match="non-zero size")
    yield ErrorInput(Sample(make((2,)), keepdim=True), TypeError, "pass a dim")
    yield ErrorInput(Sample(make((2,)), 0.5), TypeError, "pass an integer")


def _by_form(value: Function, position: Function, pairwise: Function) -> Function:
    def reference(x: Any, dim: Any = None, keepdim: bool = False) -> Any:
        if isinstance(dim, np.ndarray):
            return pairwise(x, dim)
        if dim is None:
            return value(x)
        return over_dims(value)(x, dim, keepdim), over_dims(position)(x, dim, keepdim)

    return reference


def _aminmax_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make.distinct((2, 3)), dim=-1, keepdim=True)
    yield Sample(make.distinct((2, 3)))


def _aminmax(x: Any, **options: Any) -> Any:
    return over_dims(np.min)(x, **options), over_dims(np.max)(x, **options)


OPINFOS = [
    OpInfo("amax", _value_samples, over_dims(np.max), REAL, errors=_errors),
    OpInfo("amin", _value_samples, over_dims(np.min), REAL),
    OpInfo("argmax", _index_samples, over_dims(np.argmax), REAL, errors=_errors),
    OpInfo("argmin", _index_samples, over_dims(np.argmin), REAL),
    OpInfo("max", _all_forms, _by_form(np.max, np.argmax, np.maximum), REAL, errors=_form_errors),
    OpInfo("min", _all_forms, _by_form(np.min, np.argmin, np.minimum), REAL),
    OpInfo("aminmax", _aminmax_samples, _aminmax, REAL),
]
