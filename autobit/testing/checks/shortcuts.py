"""The check of the shortcuts that eager mode takes through rules and fused ops."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from autobit.core.layout import Array
from autobit.tape.shortcuts import impatient
from autobit.testing.checks.backward import Forward, gradient_dtypes, variables_of
from autobit.testing.checks.calls import arrays_in, blaming, outline, require
from autobit.testing.checks.disguises import bit_patterns
from autobit.testing.opinfo import OpInfo
from autobit.testing.samples import Sample

_SAMPLES_PER_DTYPE = 6


def check_shortcuts(info: OpInfo) -> None:
    """A shortcut that was noted on other values gives the very bits of a plain call."""
    for dtype in gradient_dtypes(info):
        pairs = zip(info.samples_in(dtype)[:_SAMPLES_PER_DTYPE], info.samples_in(dtype, seed=1))
        for n, (sample, decoy) in enumerate(pairs):
            if sample.is_smooth and variables_of(sample) and outline(decoy) == outline(sample):
                patterns = bit_patterns(info, sample.tensors)
                _compare(info, sample, decoy, patterns[0] if patterns and n % 2 else ())


def _compare(info: OpInfo, sample: Sample, decoy: Sample, pattern: Sequence[int]) -> None:
    def outcome(source: Sample) -> list[Array]:
        forward = Forward(info, source, pattern)
        return arrays_in(forward.outputs) + forward.gradients()

    with blaming(sample, f"through shortcuts, with the bits {pattern}"):
        with impatient():
            expected = outcome(sample)
        with impatient():
            outcome(decoy)
            actual = outcome(sample)
        for got, wanted in zip(actual, expected, strict=True):
            require(np.array_equal(got, wanted, equal_nan=True), f"{info}: {got} is not {wanted}")
