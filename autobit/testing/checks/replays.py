"""The check of `autobit.compile`: a replay on other values gives what eager mode gives."""

from __future__ import annotations

import copy
import enum
import warnings
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import autobit
from autobit.bits import BOTH
from autobit.compiler import CompileWarning, compile
from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.ops.views.strided import WINDOW
from autobit.tape.backward import grad
from autobit.tensor import Tensor
from autobit.testing.checks.backward import Forward, as_function, seed_like, variables_of
from autobit.testing.checks.calls import (
    arrays_in,
    blaming,
    call,
    compare,
    outline,
    require,
    tensors_in,
)
from autobit.testing.checks.disguises import bit_patterns, twin
from autobit.testing.checks.forms import fits, in_place_samples
from autobit.testing.opinfo import NARROW, Function, OpInfo
from autobit.testing.recording import recording
from autobit.testing.samples import Sample

# Each sample costs a few kernels, so only the first ones are taken, and one with special values.
_SAMPLES = {dtypes.float32: 3, dtypes.complex64: 1, dtypes.int8: 1, dtypes.bool: 1}


class _Case(NamedTuple):
    """`function(*arguments(x))` is captured where `x` is `decoy`, and replayed on `sample`."""

    what: str
    function: Function
    arguments: Function
    sample: Sample
    decoy: Sample
    in_place: bool = False


class _Demand(enum.Enum):
    AGREES = enum.auto()
    REPLAYS = enum.auto()
    IS_LOWERED = enum.auto()


def check_compiled(info: OpInfo, everything: bool = False) -> None:
    """A replay by `compile`, on other values than it was captured with, gives what eager mode does.

    That covers values, bit views, the in-place form and gradients: of `everything`, or of a few.
    A built-in op must replay, and in generated code alone, unless its OpInfo says otherwise. A call
    that does not replay must agree all the same.
    """
    # The generator is seeded once for all cases, outside the compiled function.
    unseeded = copy.copy(info)
    unseeded.random = False
    cases: dict[_Demand, list[_Case]] = {demand: [] for demand in _Demand}
    for dtype, case in _cases(unseeded, everything):
        cases[_demand(info, dtype, case)].append(case)
    missed = [_compare(info, chosen, demand) for demand, chosen in cases.items() if chosen]
    # The quick run leaves the narrow floats out.
    is_excused = set(info.eager_in) - set(() if everything else NARROW)
    require(any(missed) or not is_excused, f"{info}: all of it is lowered; remove `eager_in`")


def _demand(info: OpInfo, dtype: dtypes.dtype, case: _Case) -> _Demand:
    # A user's code may print or count, and is then right to run eagerly.
    if not info.is_builtin or (info.breaks_capture and not _is_replayable(case)):
        return _Demand.AGREES
    if dtype in info.eager_in or (case.in_place and "in_place" in info.eager_in):
        return _Demand.REPLAYS
    # No code need be generated for a tensor without elements.
    arguments = case.arguments(case.sample)
    with blaming(case.sample, case.what):
        tensors = tensors_in([arguments, case.function(*arguments)])
    is_exempt = any(not x.numel() for x in tensors)
    return _Demand.REPLAYS if is_exempt else _Demand.IS_LOWERED


def _cases(info: OpInfo, everything: bool) -> Iterator[tuple[dtypes.dtype, _Case]]:
    counts = {dtype: count for dtype, count in _SAMPLES.items() if dtype in info.dtypes}
    for dtype in info.dtypes if everything else counts or info.dtypes[-1:]:
        for case in _cases_in(info, dtype, counts.get(dtype, 1), everything):
            yield dtype, case


def _cases_in(info: OpInfo, dtype: dtypes.dtype, count: int, everything: bool) -> Iterator[_Case]:
    pairs = [
        (sample, decoy if outline(decoy) == outline(sample) else sample)
        for sample, decoy in zip(info.samples_in(dtype), info.samples_in(dtype, seed=1))
    ]
    if everything:
        for pair in pairs:
            yield from _every_form(info, *pair, plain=True)
        return
    if dtypes.is_inexact(dtype) and pairs:
        yield from _every_form(info, *pairs.pop(0), plain=False)
        count -= 1
    special = [pair for pair in pairs[count:] if not pair[0].is_smooth][-1:]
    for pair in pairs[:count] + special * (dtype is dtypes.float32):
        yield _values(info, *pair)


def _every_form(info: OpInfo, sample: Sample, decoy: Sample, plain: bool) -> Iterator[_Case]:
    """Through bits: the gradients, or else the values; and in place."""
    patterns = bit_patterns(info, sample.tensors) or [()]
    has_gradients = info.differentiable and sample.is_smooth and variables_of(sample)
    for pattern in [(), *patterns] if plain else patterns[:1]:
        yield (_gradients if has_gradients else _values)(info, sample, decoy, pattern)
    if info.in_place and info.view == "never":
        for _, result in in_place_samples(info, [sample]):
            if fits(info, result, sample.args[0]):
                yield _values(info, sample, decoy, patterns[-1], info.in_place)


def _values(
    info: OpInfo,
    sample: Sample,
    decoy: Sample,
    pattern: Sequence[int] = (),
    form: Function | None = None,
) -> _Case:
    def arguments(source: Sample) -> list[Tensor]:
        return list(map(twin, source.tensors, pattern or [0] * len(source.tensors)))

    def function(*tensors: Tensor) -> Any:
        return call(info, sample.replacing(sample.tensors, tensors), form)

    what = f"{'in place ' * bool(form)}with the bits {pattern}"
    return _Case(what, function, arguments, sample, decoy, in_place=bool(form))


def _gradients(info: OpInfo, sample: Sample, decoy: Sample, pattern: Sequence[int]) -> _Case:
    forward, count = as_function(info, sample, sample.tensors, whole=True), len(sample.tensors)

    def arguments(source: Sample) -> list[Tensor]:
        trial = Forward(info, source, pattern)
        seeds = [seed_like(x, n) for n, x in enumerate(trial.outputs) if x.requires_grad]
        return trial.arguments + [twin(seed, BOTH * any(pattern)) for seed in seeds]

    def function(*tensors: Tensor) -> Any:
        results, inputs = forward(*tensors[:count]), [x for x in tensors if x.requires_grad]
        roots = [x for x in results if x.requires_grad]
        grads = grad(roots, inputs, tensors[count:], allow_unused=True) if roots else ()
        return [x.detach() for x in results], grads

    return _Case(f"and its gradients, with the bits {pattern}", function, arguments, sample, decoy)


def _is_replayable(case: _Case) -> bool:
    arguments = case.arguments(case.sample)
    with blaming(case.sample, case.what), recording() as record:
        results = tensors_in(case.function(*arguments))
    if not record.ops and any(
        all(x._storage is not y._storage for y in arguments) for x in results
    ):
        return False  # it wraps memory that is not autobit's
    return not record.reads and all(op.static_shape and op is not WINDOW for op in record.ops)


def _compare(info: OpInfo, cases: list[_Case], demand: _Demand) -> list[str]:
    """Returns the ops that kept their eager kernel."""

    def outcomes(function: Function, samples: list[Sample]) -> list[list[Array]]:
        arguments = [case.arguments(sample) for case, sample in zip(cases, samples)]
        if info.random:
            autobit.manual_seed(0)
        return list(map(arrays_in, zip(function(arguments), arguments)))

    def eager(arguments: list[list[Tensor]]) -> list[Any]:
        return [function(*tensors) for function, tensors in zip(functions, arguments)]

    replayable = demand is not _Demand.AGREES
    functions = [case.function for case in cases]
    compiled, samples = compile(eager, fullgraph=replayable), [case.sample for case in cases]
    expected = outcomes(eager, samples)
    with warnings.catch_warnings(action="ignore", category=CompileWarning):
        outcomes(compiled, [case.decoy for case in cases])
        actual = outcomes(compiled, samples)
    report = compiled.explain()
    require(report.replays or not replayable, f"{info}: there was no replay")
    if demand is _Demand.IS_LOWERED:
        problem = (
            f"{list(report.not_lowered)} kept an eager kernel, which `eager_in` does not declare"
        )
        require(not report.not_lowered, f"{info}: {problem}")
    for case, got, wanted in zip(cases, actual, expected):
        with blaming(case.sample, f"compiled, {case.what}"):
            compare(info, got, wanted)
    return list(report.not_lowered)
