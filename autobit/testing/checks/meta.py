"""The check that holds shape rules to kernels, by running each op on the meta device too."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from autobit.core.base import offset_of, window_on, without_values
from autobit.core.device import CPU, META, device
from autobit.core.layout import Shape
from autobit.core.trees import leaves_of
from autobit.tape.backward import grad
from autobit.tensor import Tensor
from autobit.testing.checks.backward import as_function, gradient_dtypes, leaf, variables_of
from autobit.testing.checks.calls import blaming, call, require, typical_dtypes, written
from autobit.testing.checks.disguises import bit_patterns, column_major, twin, with_bits, with_gaps
from autobit.testing.checks.forms import fits, in_place_samples
from autobit.testing.opinfo import Function, OpInfo
from autobit.testing.samples import Sample

_MOST_IN_PLACE = 2

Run = Callable[[Sample], Any]


class Outline(NamedTuple):
    """All that a tensor has on every device."""

    dtype: Any
    shape: Shape
    strides: Shape  # those that are ever taken
    bits: int
    requires_grad: bool
    storage: int  # numbered in the order in which they appear, the arguments' first
    offset: int


def on_meta(tensor: Tensor) -> Tensor:
    """The same layout, at the same offset of a storage as large, with no values."""
    storage = without_values(tensor._storage.layout.replace(device=META))._storage
    result = window_on(storage, tensor._layout, offset_of(tensor))
    return result.requires_grad_(tensor.requires_grad)


def check_meta(info: OpInfo) -> None:
    """On the meta device, results and gradients have the layouts that they have on the CPU."""
    refusals = 0
    for sample, run, circumstances in _runs(info):
        with blaming(sample, circumstances):
            refusals += not _agrees(info, sample, run)
    require(refusals or not info.needs_values, f"{info} runs on meta; take needs_values away")


def _runs(info: OpInfo) -> Iterator[tuple[Sample, Run, str]]:
    *others, widest = typical_dtypes(info)
    plain = [x for x in info.samples_in(others.pop() if others else widest) if _names_no_device(x)]
    firsts = [x for dtype in info.dtypes for x in info.samples_in(dtype, 1)]
    disguised = [_disguised(info, x, n) for n, x in enumerate(info.samples_in(widest))]
    for sample in filter(_names_no_device, [*plain, *firsts, *disguised]):
        yield sample.map(twin), partial(_results, info, None), ""
    for sample, result in islice(
        in_place_samples(info, plain), _MOST_IN_PLACE * bool(info.in_place)
    ):
        if fits(info, result, sample.args[0]):
            yield sample.map(twin), partial(_results, info, info.in_place), "in place"
    for dtype in gradient_dtypes(info)[-1:] if info.differentiable else ():
        for sample in filter(_names_no_device, info.samples_in(dtype)):
            if sample.is_smooth and (variables := variables_of(sample)):
                leafy = sample.replacing(variables, map(leaf, variables))
                yield leafy, partial(_gradients, info), "with gradients"


def _names_no_device(sample: Sample) -> bool:
    given = leaves_of((sample.args, sample.kwargs))
    return not any(isinstance(x, (str, device)) and str(x).startswith("cpu") for x in given)


def _disguised(info: OpInfo, sample: Sample, turn: int) -> Sample:
    """With other strides and with bits, each kind in its turn."""
    if not info.needs_strides:
        sample = sample.map(with_gaps if turn % 2 else column_major)
    patterns = bit_patterns(info, sample.tensors)
    return with_bits(sample, patterns[turn % len(patterns)]) if patterns else sample


def _results(info: OpInfo, form: Function | None, sample: Sample) -> Any:
    return call(info, sample, form), written(info, sample)


def _gradients(info: OpInfo, sample: Sample) -> Any:
    variables = [x for x in sample.tensors if x.requires_grad]
    outputs = as_function(info, sample, variables)(*variables)
    ends = [x for x in outputs if x.requires_grad]
    seeds = [x.new_ones(x.shape) for x in ends]
    return outputs, ends and grad(ends, variables, seeds, allow_unused=True)


def _agrees(info: OpInfo, sample: Sample, run: Run) -> bool:
    """False if the op refuses for want of values, as it has declared that it may."""
    follows = info.follows_default_device
    if follows is None:
        follows = not sample.tensors
    twins = sample.map(on_meta)
    # An op that follows its tensors runs under the other default, which it must not notice.
    with CPU if follows else META:
        expected = _outlines(sample, run, CPU)
    try:
        with META if follows or not sample.tensors else CPU:
            actual = _outlines(twins, run, META if follows or sample.tensors else CPU)
    except (NotImplementedError, TypeError) as error:
        if info.needs_values and "meta device has none" in str(error):
            return False
        raise
    require(len(actual) == len(expected), f"{len(actual)} results should be {len(expected)}")
    for position, (got, wanted) in enumerate(zip(actual, expected)):
        require(got == wanted, f"{info}: result {position} on meta is\n{got}, not\n{wanted}")
    return True


def _outlines(sample: Sample, run: Run, where: device) -> list[Any]:
    storages = {x._storage: n for n, x in enumerate(sample.tensors)}

    def outline(x: Tensor) -> Outline:
        layout = x._layout
        require(layout.device is where, f"a result is on {layout.device}, not on {where}")
        steps = zip(layout.shape, layout.strides) if layout.size else ()
        return Outline(
            x.dtype,
            layout.shape,
            tuple([stride for size, stride in steps if size > 1]),
            layout.bits,
            x.requires_grad,
            storages.setdefault(x._storage, len(storages)),
            offset_of(x) if layout.size else 0,
        )

    return [outline(x) if isinstance(x, Tensor) else x for x in leaves_of(run(sample))]
