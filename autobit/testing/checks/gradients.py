"""Checks of gradients: against finite differences, and through bit views."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autobit.autograd.gradcheck import gradcheck, gradgradcheck
from autobit.core import dtypes
from autobit.core.bits import CONJ, NEG
from autobit.core.layout import Array, Layout
from autobit.tape.backward import grad
from autobit.tensor import Tensor
from autobit.testing.checks.calls import (
    arrays_in,
    blaming,
    call,
    compare,
    require,
    tensors_in,
    typical_dtypes,
    written,
)
from autobit.testing.checks.disguises import BOTH, bit_patterns, column_major, twin
from autobit.testing.checks.forms import fits, in_place_samples
from autobit.testing.opinfo import Function, OpInfo
from autobit.testing.samples import Maker, Sample

_DOUBLES = (dtypes.float64, dtypes.complex128)
_SETTINGS: dict[str, Any] = {"fast_mode": True, "atol": 1e-7, "rtol": 1e-5, "nondet_tol": 1e-12}


def double_dtypes(info: OpInfo) -> list[dtypes.dtype]:
    return [dtype for dtype in _DOUBLES if dtype in info.dtypes]


def variables_of(sample: Sample) -> list[Tensor]:
    """The tensors of a sample that are differentiated."""
    inexact = (x for x in sample.tensors if dtypes.is_inexact(x.dtype))
    return [x for x in inexact if not vars(x).get("is_constant")]


def smooth_samples(info: OpInfo) -> Iterator[Sample]:
    for dtype in double_dtypes(info):
        yield from (x for x in info.samples_in(dtype) if x.is_smooth and variables_of(x))


def leaf(tensor: Tensor, bits: int = 0) -> Tensor:
    """A copy that requires grad, in which each element can change alone."""
    overlaps = Layout.of(tensor._array).overlaps_itself()
    return twin(column_major(tensor) if overlaps else tensor, bits).requires_grad_()


def _viewed(tensor: Tensor, bits: int) -> Tensor:
    tensor = tensor.neg_view() if bits & NEG else tensor
    return tensor.conj() if bits & CONJ else tensor


def _writable(tensor: Tensor) -> Tensor:
    """A copy on the tape that may be written: a view with the bits of `tensor`."""
    return _viewed(_viewed(tensor, tensor._bits).clone(), tensor._bits)


def as_function(
    info: OpInfo, sample: Sample, variables: list[Tensor], in_place: Function | None = None
) -> Callable[..., list[Tensor]]:
    """The op as a pure function from `variables` to its floating-point and complex results."""

    def function(*values: Tensor) -> list[Tensor]:
        given = sample.replacing(variables, values)
        targets = [given.args[0]] if in_place else written(info, given)
        if targets:
            given = given.replacing(targets, map(_writable, targets))
        result = call(info, given, in_place)
        outputs = written(info, given) if result is None else tensors_in(result)
        return [x for x in outputs if dtypes.is_inexact(x.dtype)]

    return function


def gradients_of(
    info: OpInfo,
    sample: Sample,
    pattern: Sequence[int] = (),
    seed_bits: int = 0,
    in_place: Function | None = None,
) -> list[Array]:
    """The gradients for fixed seeds, where the sample's tensors have the bits of `pattern`."""
    variables, tensors = {id(x) for x in variables_of(sample)}, sample.tensors
    copies = [
        (leaf if id(x) in variables else twin)(x, bits)
        for x, bits in zip(tensors, pattern or [0] * len(tensors))
    ]
    outputs = as_function(info, sample, tensors, in_place)(*copies)
    outputs = [x for x in outputs if x.requires_grad]
    if not outputs:
        return []
    seeds = [twin(_seed(n, x.shape, x.dtype), seed_bits) for n, x in enumerate(outputs)]
    inputs = [x for x in copies if x.requires_grad]
    return arrays_in(grad(outputs, inputs, seeds, materialize_grads=True))


@functools.lru_cache(maxsize=256)
def _seed(position: int, shape: tuple[int, ...], dtype: dtypes.dtype) -> Tensor:
    return Maker(dtype, seed=position + 1)(shape)


def _check_numerically(info: OpInfo, check: Callable[..., bool]) -> None:
    for sample in smooth_samples(info):
        # Finite differences need double precision at both ends.
        variables = [x for x in variables_of(sample) if x.dtype in _DOUBLES]
        function = as_function(info, sample, variables)

        def in_double(*values: Tensor, function: Function = function) -> list[Tensor]:
            return [x for x in function(*values) if x.dtype in _DOUBLES]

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
    yield from (((), bits) for bits in ((NEG, CONJ, BOTH) if is_complex else (NEG, CONJ)))
    yield from ((pattern, 0) for pattern in patterns[:-1])
    yield from ((pattern, BOTH) for pattern in patterns[-1:])


def check_bit_view_gradients(info: OpInfo) -> None:
    """Bits on the inputs and on `grad_out` change no gradient."""
    for sample in smooth_samples(info):
        with blaming(sample):
            expected = gradients_of(info, sample)
        for pattern, seed_bits in _disguises(info, sample) if expected else ():
            with blaming(sample, f"with the bits {pattern}, and {seed_bits} on grad_out"):
                compare(info, gradients_of(info, sample, pattern, seed_bits), expected)


def check_in_place_gradients(info: OpInfo) -> None:
    """The in-place form has the function's gradients, also on a bit view."""
    for sample, result in in_place_samples(info, smooth_samples(info)):
        if result.dtype is sample.args[0].dtype and fits(info, result, sample.args[0]):
            expected = gradients_of(info, sample)
            for pattern in (), *bit_patterns(info, sample.tensors)[-1:]:
                with blaming(sample, f"in place, with the bits {pattern}"):
                    actual = gradients_of(info, sample, pattern, BOTH * any(pattern), info.in_place)
                    # No gradient at all is as good as a zero one.
                    compare(info, actual, expected or list(map(np.zeros_like, actual)))


def check_no_gradient(info: OpInfo) -> None:
    """An op that is not differentiable leaves its results off the tape."""
    for sample in info.samples_in(typical_dtypes(info)[-1]):
        variables = variables_of(sample)
        with blaming(sample):
            outputs = as_function(info, sample, variables)(*map(leaf, variables))
            require(not any(x.requires_grad for x in outputs), "a result requires grad")
