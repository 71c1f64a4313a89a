"""Copies: to another dtype, to another memory order, or just to new memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

import autobit
from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.testing.opinfo import ALL, REAL, ErrorInput, Maker, OpInfo, Sample

_CASTS = {
    "bool": np.bool_,
    "byte": np.uint8,
    "char": np.int8,
    "short": np.int16,
    "int": np.int32,
    "long": np.int64,
    "half": np.float16,
    "float": np.float32,
    "double": np.float64,
    "cfloat": np.complex64,
    "cdouble": np.complex128,
}


def _copy_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)))
    yield Sample(make((1, 2, 3, 2)), memory_format=autobit.channels_last)
    yield Sample(make(()))
    yield Sample(make((0, 2)))


def _format_errors(make: Maker) -> Iterator[ErrorInput]:
    sample = Sample(make((2, 3)), memory_format=autobit.channels_last)
    yield ErrorInput(sample, RuntimeError, "4 dimensions")


def _to_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(make((2, 3)), dtypes.complex128)
    yield Sample(make(3), make.dtype)
    yield Sample(make(()), dtype=make.dtype, device="cpu", copy=True)


def _to_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample(make(3), "cuda"), RuntimeError, "CPU only")
    yield ErrorInput(Sample(make(3), dtype="float32"), TypeError, "autobit dtype")


def _same(x: Array, **options: Any) -> Array:
    return x


def _cast(name: str, target: type) -> OpInfo:
    # Differences of a narrowed value are rounding noise, so only widening is differentiated here.
    def samples(make: Maker) -> Iterator[Sample]:
        sample = Sample(make((2, 3), low=0, high=5))
        yield sample if name in ("double", "cdouble") else sample.values_only()

    accepted = ALL if name in ("bool", "cfloat", "cdouble") else REAL
    return OpInfo(
        name, samples, lambda x: x.astype(target), accepted, view="maybe", check_dtype=False
    )


OPINFOS = [
    OpInfo("clone", _copy_samples, _same, errors=_format_errors, signed_zeros=True),
    OpInfo("contiguous", _copy_samples, _same, errors=_format_errors, view="maybe"),
    OpInfo("cpu", _copy_samples, _same, view="maybe"),
    OpInfo(
        "to",
        _to_samples,
        lambda x, dtype, **options: x.astype(dtype),
        errors=_to_errors,
        view="maybe",
        check_dtype=False,
    ),
    OpInfo(
        "type_as",
        lambda make: [Sample(make(3), make(1, dtype=dtypes.complex128, constant=True))],
        lambda x, other: x.astype(other.dtype),
        view="maybe",
        check_dtype=False,
    ),
    *(_cast(name, target) for name, target in _CASTS.items()),
]
