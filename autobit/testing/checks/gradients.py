"""Checks of gradients: against finite differences, and then against those that passed."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.autograd.gradcheck import gradcheck, gradgradcheck
from autobit.bits import BIT_NAMED, BOTH
from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.deferring import before_change
from autobit.tensor import Tensor
from autobit.testing.checks.backward import (
    DOUBLES,
    Forward,
    as_function,
    leaf,
    smooth_samples,
    variables_of,
)
from autobit.testing.checks.calls import blaming, compare, require, typical_dtypes
from autobit.testing.checks.disguises import (
    Pattern,
    bit_patterns,
    column_major,
    expanded,
    twin,
    with_gaps,
)
from autobit.testing.checks.forms import fits, in_place_samples
from autobit.testing.comparison import difference
from autobit.testing.opinfo import Function, OpInfo
from autobit.testing.samples import Sample, shown

_SETTINGS: dict[str, Any] = {"fast_mode": True, "atol": 1e-7, "rtol": 1e-5, "nondet_tol": 1e-12}
_SETTINGS["check_bit_views"] = False  # they have a test of their own
# The error of a narrow gradient, as a share of its largest element.
_ROUNDING = {
    dtypes.float16: 2e-2,
    dtypes.bfloat16: 1.6e-1,
    dtypes.float32: 2e-5,
    dtypes.complex64: 2e-5,
}


def _check_numerically(info: OpInfo, check: Callable[..., bool]) -> None:
    for sample in smooth_samples(info):
        # Finite differences need double precision at both ends.
        variables = [x for x in variables_of(sample) if x.dtype in DOUBLES]
        function = as_function(info, sample, variables)

        def in_double(*values: Tensor, function: Function = function) -> list[Tensor]:
            return [x for x in function(*values) if x.dtype in DOUBLES]

        if variables:
            with blaming(sample):
                check(in_double, [leaf(x) for x in variables], **_SETTINGS)


def check_gradcheck(info: OpInfo) -> None:
    """The gradients agree with finite differences."""
    _check_numerically(info, gradcheck)


def check_gradgradcheck(info: OpInfo) -> None:
    """So do the gradients of the gradients."""
    _check_numerically(info, gradgradcheck)


def _disguises(info: OpInfo, sample: Sample) -> Iterator[tuple[tuple[int, ...], int]]:
    """Bits for the tensors and for the seeds: each side alone, and then both."""
    patterns = bit_patterns(info, sample.tensors)
    is_complex = any(x.is_complex() for x in sample.tensors)
    yield from (((), bits) for bits in (*BIT_NAMED.values(), *[BOTH] * is_complex))
    yield from ((pattern, 0) for pattern in patterns[:-1])
    yield from ((pattern, BOTH) for pattern in patterns[-1:])


def check_bit_view_gradients(info: OpInfo) -> None:
    """Bits on the inputs and on `grad_out` change no gradient."""
    for sample in smooth_samples(info):
        with blaming(sample):
            expected = Forward(info, sample).gradients()
        for pattern, bits in _disguises(info, sample):
            with blaming(sample, f"with the bits {pattern}, and {Pattern([bits])} on grad_out"):
                actual = Forward(info, sample, pattern).gradients(
                    functools.partial(twin, bits=bits)
                )
                compare(info, actual, expected)


def check_strided_gradients(info: OpInfo) -> None:
    """Nor do their strides. The `grad_out` that comes from a sum has strides of zero."""
    for sample in smooth_samples(info):
        with blaming(sample, "with a strided grad_out"):
            expected = Forward(info, sample).gradients(lambda x: with_gaps(expanded(x)))
            compare(info, Forward(info, sample).gradients(expanded), expected)
        if not (info.needs_strides or info.random):
            with blaming(sample, "in column-major order"):
                actual = Forward(info, sample, disguise=column_major).gradients(column_major)
                compare(info, actual, Forward(info, sample).gradients())


def check_single_gradients(info: OpInfo) -> None:
    """An input has the same gradient when it is the only one that requires it."""
    for sample in smooth_samples(info):
        if len(variables := variables_of(sample)) > 1:
            with blaming(sample, "with one variable at a time"):
                alone = [Forward(info, sample, only=x).gradients()[0] for x in variables]
                compare(info, alone, Forward(info, sample).gradients())


def check_narrow_gradients(info: OpInfo) -> None:
    """Gradients in half and single precision are those in double precision, but for rounding."""

    def widened(tensor: Tensor) -> Tensor:
        wide = complex if tensor.is_complex() else float
        return wrap(shown(tensor).astype(wide)) if tensor.dtype in _ROUNDING else tensor

    for dtype in (dtype for dtype in _ROUNDING if dtype in info.dtypes):
        for sample in (x for x in info.samples_in(dtype, 1) if x.is_smooth):
            with blaming(sample):
                expected = Forward(info, sample, disguise=widened).gradients()
                for got, wanted in zip(Forward(info, sample).gradients(), expected):
                    atol = _ROUNDING[dtype] * np.abs(wanted).max(initial=1)
                    problem = difference(got, wanted, 0, atol)
                    require(not problem, f"{info}: {problem}")


def check_saved_tensors(info: OpInfo) -> None:
    """After a write to an argument or a result, backward either refuses or is not affected."""
    for sample in smooth_samples(info):
        with blaming(sample, "after a write between forward and backward"):
            first = Forward(info, sample)
            expected = first.gradients()
            for position in range(len(first.arguments + first.outputs)):
                forward = Forward(info, sample)
                spoiled = (forward.arguments + forward.outputs)[position]
                before_change(spoiled)
                spoiled._array[...] = 0
                spoiled._storage.version += 1
                try:
                    compare(info, forward.gradients(), expected)
                except RuntimeError as error:
                    require("modified" in str(error), f"this is not about the write: {error}")


def check_in_place_gradients(info: OpInfo) -> None:
    """The in-place form has the function's gradients, also on a bit view."""
    for sample, result in in_place_samples(info, smooth_samples(info)):
        if result.dtype is sample.args[0].dtype and fits(info, result, sample.args[0]):
            expected = Forward(info, sample).gradients()
            for pattern in (), *bit_patterns(info, sample.tensors)[-1:]:
                with blaming(sample, f"in place, with the bits {pattern}"):
                    forward = Forward(info, sample, pattern, in_place=info.in_place)
                    compare(info, forward.gradients(), expected)


def check_no_gradient(info: OpInfo) -> None:
    """An op that is not differentiable leaves its results off the tape."""
    for sample in info.samples_in(typical_dtypes(info)[-1]):
        with blaming(sample):
            outputs = Forward(info, sample).outputs
            require(not any(x.requires_grad for x in outputs), "a result requires grad")
