"""Checks of values: against the reference, across strides; and of errors."""

from __future__ import annotations

import re
import warnings
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.core.trees import leaves_of, mapped
from autobit.tensor import Tensor
from autobit.testing.checks.calls import (
    arrays_in,
    blaming,
    call,
    cast,
    compare,
    outcome,
    refused,
    require,
    typical_samples,
    written,
)
from autobit.testing.checks.disguises import (
    column_major,
    twin,
    with_gaps,
)
from autobit.testing.opinfo import OpInfo
from autobit.testing.samples import Maker, Sample, shown

_KINDS = {"b": "bool", "u": "integer", "i": "integer", "f": "float", "c": "complex"}


def check_reference(info: OpInfo) -> None:
    """Every sample in every dtype gives the reference's values, in the right dtype."""
    for dtype in info.dtypes:
        for sample in info.samples_in(dtype):
            with blaming(sample):
                reference = _reference(info, sample)
                result = call(info, sample)
                if result is None:
                    result = written(info, sample)
                    reference = reference if len(result) > 1 else [reference]
                several = isinstance(result, (tuple, list))
                actual = arrays_in(result)
                expected = arrays_in(reference) if several else [np.asarray(reference)]
                require(len(actual) == len(expected), f"there should be {len(expected)} results")
                if info.check_dtype:
                    for got, wanted in zip(actual, expected):
                        _check_dtype(sample, got.dtype, wanted.dtype)
                compare(info, actual, list(map(_rounded_like, actual, expected)))


def _reference(info: OpInfo, sample: Sample) -> Any:
    def evaluate(widened_kinds: str) -> Any:
        def to_numpy(value: Any) -> Any:
            if isinstance(value, Tensor):
                array = shown(value)
                wide = complex if value.is_complex() else float
                return array.astype(wide) if dtypes.kind_of(array.dtype) in widened_kinds else array
            return value._numpy if isinstance(value, dtypes.dtype) else value

        args, kwargs = mapped(to_numpy, (sample.args, sample.kwargs))
        assert info.reference is not None
        with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
            return info.reference(*args, **kwargs)

    result = evaluate("fc" if info.widen else "")
    # NumPy computes a function of small integers in half or single precision.
    is_narrow = getattr(result, "dtype", None) in (np.float16, np.float32)
    exact_inputs = not any(dtypes.is_inexact(x.dtype) for x in sample.tensors)
    if info.widen and is_narrow and exact_inputs and not _dtype_arguments(sample):
        return evaluate("bui")
    return result


def _dtype_arguments(sample: Sample) -> list[dtypes.dtype]:
    return [x for x in leaves_of((sample.args, sample.kwargs)) if isinstance(x, dtypes.dtype)]


def _check_dtype(sample: Sample, got: np.dtype[Any], reference: np.dtype[Any]) -> None:
    kind = _KINDS[dtypes.kind_of(reference)]
    require(
        _KINDS[dtypes.kind_of(got)] == kind,
        f"the result is {got}, and the reference's is {reference}",
    )
    given = _dtype_arguments(sample) or [x.dtype for x in sample.tensors]
    # NumPy totals narrower unsigned integers in uint64, and PyTorch in int64.
    is_comparable = reference != np.uint64 or dtypes.uint64 in given
    if kind == "integer" and len(set(given)) == 1 and is_comparable:
        require(got == reference, f"the result is {got}, and the reference's is {reference}")
    elif kind in ("float", "complex") and reference in (np.float64, np.complex128):
        inexact = [d for d in given if dtypes.is_inexact(d)] or [dtypes.get_default_dtype()]
        allowed = {(d.to_complex() if kind == "complex" else d.to_real())._numpy for d in inexact}
        require(got in allowed, f"the result is {got}, which is not the precision of the inputs")
    elif kind in ("float", "complex"):
        require(got == reference, f"the result is {got}, and the reference's is {reference}")


def _rounded_like(got: Array, wanted: Array) -> Array:
    """`wanted` in the dtype of `got`, unless that would drop a fraction or an imaginary part."""
    if (
        _KINDS[dtypes.kind_of(got.dtype)] == _KINDS[dtypes.kind_of(wanted.dtype)]
        or dtypes.kind_of(got.dtype) == "c"
    ):
        return cast(wanted, got.dtype)
    converted = cast(wanted.real, got.dtype)
    is_real_to_float = dtypes.kind_of(got.dtype) == "f" and not np.any(wanted.imag)
    return converted if is_real_to_float or np.array_equal(converted, wanted) else wanted


def check_noncontiguous(info: OpInfo) -> None:
    """Gaps between the elements, and another order of the dimensions, change no value."""
    for sample in typical_samples(info):
        with blaming(sample):
            expected = outcome(info, sample.map(twin))
        for disguise in with_gaps, column_major:
            with blaming(sample, disguise.__name__):
                compare(info, outcome(info, sample.map(disguise)), expected)


def check_errors(info: OpInfo) -> None:
    """Each error input raises what it should, and no tensor changes."""
    assert info.errors is not None
    dtype = dtypes.float32 if dtypes.float32 in info.dtypes else info.dtypes[-1]
    for sample, kind, pattern in info.errors(Maker(dtype)):
        with blaming(sample):
            with refused(kind, sample.tensors) as caught:
                call(info, sample)
            require(re.search(pattern, str(caught[0])), f"{pattern!r} is not in: {caught[0]}")
