"""The check of the vector loops that are generated for large tensors."""

from __future__ import annotations

from collections.abc import Iterator

from autobit.core import dtypes
from autobit.targets.numpy.plans import large_from
from autobit.testing.checks.backward import Forward
from autobit.testing.checks.calls import blaming, compare, outcome
from autobit.testing.checks.disguises import bit_patterns, twin, with_bits
from autobit.testing.checks.forms import fits, in_place_samples
from autobit.testing.opinfo import Function, OpInfo
from autobit.testing.samples import Sample

# Each loop must be compiled, so there are few samples: this many, and one with special values.
_SAMPLES = {
    dtypes.bool: 1,
    dtypes.int8: 1,
    dtypes.float32: 4,
    dtypes.float64: 1,
    dtypes.complex64: 1,
}


def check_generated_loops(info: OpInfo) -> None:
    """Generated loops agree with NumPy: plain, through bits, in place, and in backward."""
    for dtype in (dtype for dtype in _SAMPLES if dtype in info.dtypes):
        samples, count = info.samples_in(dtype), _SAMPLES[dtype]
        special = [x for x in samples[count:] if not x.is_smooth][-1:]
        for sample in samples[:count] + special:
            _compare(info, sample)
        if samples and dtype in (dtypes.float32, dtypes.complex64):
            for disguised, form in _through_bits(info, samples[0]):
                _compare(info, disguised, form)
            if info.differentiable and samples[0].is_smooth:
                _compare_gradients(info, samples[0])


def _through_bits(info: OpInfo, sample: Sample) -> Iterator[tuple[Sample, Function | None]]:
    patterns = bit_patterns(info, sample.tensors)
    if patterns:
        yield with_bits(sample, patterns[0]), None
        for _, result in in_place_samples(info, [sample]) if info.in_place else ():
            if fits(info, result, sample.args[0]):
                yield with_bits(sample, patterns[-1]), info.in_place


def _compare(info: OpInfo, sample: Sample, form: Function | None = None) -> None:
    with blaming(sample, "in place in generated loops" if form else "in generated loops"):
        expected = outcome(info, sample.map(twin), form)
        with large_from(1):
            compare(info, outcome(info, sample.map(lambda x: twin(x, x._bits)), form), expected)


def _compare_gradients(info: OpInfo, sample: Sample) -> None:
    with blaming(sample, "in the generated loops of backward"):
        expected = Forward(info, sample).gradients()
        with large_from(1):
            compare(info, Forward(info, sample).gradients(), expected)
