"""Copies: to another dtype, to another memory order, or just to new memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.device import channels_last, contiguous_format
from autobit.core.layout import Array
from autobit.tensor import Tensor
from autobit.testing.opinfo import ALL, REAL, ErrorInput, Maker, OpInfo, Sample
from autobit.testing.pointwise import unary
from autobit.testing.tables import calls

_CASTS = {
    "bool": dtypes.bool,
    "byte": dtypes.uint8,
    "char": dtypes.int8,
    "short": dtypes.int16,
    "int": dtypes.int32,
    "long": dtypes.int64,
    "bfloat16": dtypes.bfloat16,
    "half": dtypes.float16,
    "float": dtypes.float32,
    "double": dtypes.float64,
    "cfloat": dtypes.complex64,
    "cdouble": dtypes.complex128,
}


def _same(x: Array, **options: Any) -> Array:
    return x


def _format_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((3, 4)).t())
    yield Sample(make((3, 4)).t(), memory_format=contiguous_format)
    yield Sample(make((2, 3, 2, 2)), memory_format=channels_last)
    yield Sample(make((1, 3)).expand(2, 3))


def _values_for(make: Maker, dtype: dtypes.dtype) -> Tensor:
    # What a negative float becomes in an unsigned dtype is not defined.
    return make((3, 7), low=None if dtype.is_signed else 0, high=9)


def _targets(source: dtypes.dtype) -> list[dtypes.dtype]:
    """The dtypes to which `source` converts without a warning, widest first."""
    return [d for d in reversed(ALL) if d.is_complex >= source.is_complex or d is dtypes.bool]


def _to_samples(make: Maker) -> Iterator[Sample]:
    for dtype in _targets(make.dtype):
        yield Sample(_values_for(make, dtype), dtype)


def _to_keyword_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), dtype=make.dtype, device="cpu", copy=True)


def _to_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3), "cuda"), RuntimeError, "CPU only")
    yield ErrorInput(Sample(make(3), dtype="float32"), TypeError, "autobit dtype")


def _format_errors(make: Maker) -> Iterator[ErrorInput]:
    sample = Sample(make((2, 3)), memory_format=channels_last)
    yield ErrorInput(sample, RuntimeError, "4 dimensions")


def _type_as_samples(make: Maker) -> Iterator[Sample]:
    for dtype in _targets(make.dtype)[:3]:
        yield Sample(make((2, 3)), make(1, dtype=dtype, constant=True))


def _cast(name: str, dtype: dtypes.dtype) -> OpInfo:
    return OpInfo(
        name,
        lambda make: [Sample(_values_for(make, dtype))],
        lambda x: x.astype(dtype._numpy),
        ALL if dtype in _targets(dtypes.complex64) else REAL,
        view="maybe",
        differentiable=dtypes.is_inexact(dtype),
        # A double-precision reference is taken to mean the precision of the input.
        check_dtype=dtype.to_real() is not dtypes.float64,
    )


OPINFOS = [
    unary("clone", _same, more=_format_samples, errors=_format_errors, signed_zeros=True),
    unary("contiguous", _same, more=_format_samples, errors=_format_errors, view="maybe"),
    OpInfo("cpu", calls([(2, 3)]), _same, view="always", needs_values=True),
    OpInfo(
        "to",
        _to_samples,
        np.ndarray.astype,
        view="maybe",
        aliases=("type",),
        errors=_to_errors,
    ),
    OpInfo("to", _to_keyword_samples, _same, variant="copy"),
    OpInfo(
        "type_as",
        _type_as_samples,
        lambda x, other: x.astype(other.dtype),
        view="maybe",
        widen=False,
    ),
    *(_cast(name, dtype) for name, dtype in _CASTS.items()),
    *(
        OpInfo(name, lambda make: [Sample(make(2))], lambda x: x, view="always")
        for name in ("pin_memory", "to_dense")
    ),
]
