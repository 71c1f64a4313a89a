"""Tensors from data, and their values as Python numbers and NumPy arrays."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

import autobit
from autobit.core import dtypes
from autobit.testing.opinfo import ALL, ErrorInput, Maker, OpInfo, Sample


def _tensor_samples(make: Maker) -> Iterator[Sample]:
    for shape in (2, 3), (), (0, 2):
        yield Sample(make(shape))


def _data_samples(make: Maker) -> Iterator[Sample]:
    yield from _tensor_samples(make)
    yield Sample([[1, 0.0], (True, np.int8(3))], dtype=make.dtype)
    yield Sample(np.arange(4)[::-1], dtype=make.dtype)


def _copy_samples(make: Maker) -> Iterator[Sample]:
    yield from _data_samples(make)
    yield Sample([make(()), make(())])


def _data_errors(make: Maker) -> Iterator[ErrorInput]:
    yield ErrorInput(Sample([[1], [2, 3]]), ValueError, "length 1 at dim 1")
    yield ErrorInput(Sample([np.ones(2), np.ones(3)]), ValueError, "at dim 1")
    yield ErrorInput(Sample([[1], 2]), TypeError, "mixed at dim 1")
    yield ErrorInput(Sample([make(2), make(2)]), ValueError, "use autobit.stack")
    yield ErrorInput(Sample("12"), TypeError, "dtype of str")
    yield ErrorInput(Sample([1, None]), RuntimeError, "dtype of NoneType")
    yield ErrorInput(Sample(np.array(["1"]), dtype=dtypes.int64), TypeError, "no dtype")
    yield ErrorInput(Sample([2**63]), ValueError, "overflow")
    yield ErrorInput(Sample(np.array([2**63], np.uint64)), RuntimeError, "overflow")
    yield ErrorInput(Sample([1, 256], dtype=dtypes.uint8), RuntimeError, "overflow")
    yield ErrorInput(Sample([math.nan], dtype=dtypes.int32), RuntimeError, "overflow")
    yield ErrorInput(Sample([1j], dtype=dtypes.float32), TypeError, "complex dtype")
    yield ErrorInput(Sample([1], device="cuda"), RuntimeError, "CPU only")


def _array_samples(make: Maker) -> Iterator[Sample]:
    yield Sample(np.arange(6).astype(make.dtype._numpy).reshape(2, 3).T)


def _through_numpy(x: Any) -> Any:
    return autobit.from_numpy(x.numpy(force=True).copy())


def _through_list(x: Any) -> Any:
    return x.new_tensor(x.tolist()).view(x.shape)


OPINFOS = [
    OpInfo(
        "tensor",
        _copy_samples,
        np.array,
        differentiable=False,
        errors=_data_errors,
        follows_default_device=True,
    ),
    OpInfo(
        "as_tensor",
        _data_samples,
        np.asarray,
        view="maybe",
        errors=_data_errors,
        follows_default_device=True,
    ),
    OpInfo(
        "asarray",
        _data_samples,
        np.asarray,
        view="maybe",
        errors=_data_errors,
        follows_default_device=True,
    ),
    OpInfo(
        "new_tensor",
        lambda make: [Sample(make(2), [[1, 0]]), Sample(make(2), make.mask(3))],
        lambda x, data: np.array(data, x.dtype),
        differentiable=False,
    ),
    OpInfo(
        "new",
        lambda make: [Sample(make(2), [[1, 0]])],
        lambda x, data: np.array(data, x.dtype),
        differentiable=False,
    ),
    OpInfo(
        "from_numpy",
        _array_samples,
        np.asarray,
        follows_default_device=False,
        differentiable=False,
        check_dtype=False,
        breaks_capture=True,
    ),
    OpInfo(
        "from_dlpack",
        _array_samples,
        np.asarray,
        tuple(x for x in ALL if x is not dtypes.bfloat16),  # NumPy cannot export it
        follows_default_device=False,
        differentiable=False,
        check_dtype=False,
        breaks_capture=True,
    ),
    OpInfo(
        "frombuffer",
        lambda make: [Sample(bytearray([1, 0] * 24), dtype=make.dtype, count=2, offset=16)],
        np.frombuffer,
        follows_default_device=False,
        differentiable=False,
        breaks_capture=True,
    ),
    OpInfo(
        "numpy",
        _tensor_samples,
        np.asarray,
        function=_through_numpy,
        needs_values=True,
        differentiable=False,
        breaks_capture=True,
    ),
    OpInfo(
        "tolist",
        _tensor_samples,
        np.asarray,
        function=_through_list,
        needs_values=True,
        differentiable=False,
        breaks_capture=True,
    ),
    OpInfo(
        "item",
        lambda make: [Sample(make(())), Sample(make((1, 1)))],
        lambda x: x.item(),
        differentiable=False,
        check_dtype=False,
        errors=lambda make: [ErrorInput(Sample(make(2)), RuntimeError, "2 elements")],
        needs_values=True,
        breaks_capture=True,
    ),
]
