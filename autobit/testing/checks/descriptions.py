"""Checks that keep a user's OpInfo from passing because the others found nothing to do."""

from __future__ import annotations

from autobit.autograd.gradcheck import gradcheck
from autobit.testing.checks.backward import (
    SINGLES,
    as_function,
    gradient_dtypes,
    leaf,
    smooth_samples,
    variables_of,
)
from autobit.testing.checks.calls import blaming, call, require, tensors_in, written
from autobit.testing.opinfo import OpInfo


def check_samples(info: OpInfo) -> None:
    """The op runs on its samples, which give the other checks something to test in each dtype."""
    for dtype in info.dtypes:
        samples = info.samples_in(dtype)
        require(samples, f"there is no sample in {dtype}; yield one, or leave it out of dtypes")
        found = {x.dtype.to_real() for sample in samples for x in sample.tensors}
        require(
            not found or dtype.to_real() in found,
            f"no sample has a tensor of {dtype}; build them with make(shape), or in make.dtype",
        )
        for sample in samples:
            with blaming(sample):
                results = tensors_in(call(info, sample)) + written(info, sample)
                require(results, "the op neither returns a tensor nor has writes_to")
    if info.differentiable and gradient_dtypes(info):
        require(
            any(x.numel() for sample in smooth_samples(info) for x in variables_of(sample)),
            "no sample has a tensor to differentiate; add one, or pass differentiable=False",
        )


def check_single_precision_gradcheck(info: OpInfo) -> None:
    """The gradients of an op that lacks double precision agree with finite differences."""
    for sample in smooth_samples(info):
        if variables := [x for x in variables_of(sample) if x.dtype in SINGLES]:
            with blaming(sample):
                gradcheck(as_function(info, sample, variables), [leaf(x) for x in variables])
