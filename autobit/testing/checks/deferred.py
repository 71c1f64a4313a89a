"""The check of the stream: a call that has come up before gives what eager mode gives."""

from __future__ import annotations

import copy
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

from autobit.bits import BOTH
from autobit.core import deferring, dtypes
from autobit.core.modes import current
from autobit.dispatch import Factory, Op, ViewOp
from autobit.ops.random.generator import Generator, default_generator
from autobit.tape.backward import grad
from autobit.tensor import Tensor
from autobit.testing.checks.backward import as_function, leaf, seed_like, variables_of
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
from autobit.testing.opinfo import Function, OpInfo
from autobit.testing.recording import recording
from autobit.testing.samples import Sample

# Each sample costs a few kernels, so only the first ones are taken.
_SAMPLES = {dtypes.float32: 2, dtypes.complex64: 1, dtypes.int8: 1, dtypes.bool: 1}


@contextmanager
def deferring_set_to(setting: str) -> Iterator[None]:
    """A block under this value of `AUTOBIT_DEFER`, with the stream awake and knowing nothing."""
    before = deferring.Settings.defer
    try:
        deferring.Settings.defer = setting
        deferring.restart()
        deferring.hurry()
        yield
    finally:
        deferring.Settings.defer = before
        deferring.restart()


class _Case(NamedTuple):
    """A call that is recorded on `decoy`, and deferred on `sample`."""

    sample: Sample
    decoy: Sample
    pattern: Sequence[int]
    has_gradients: bool
    in_place: Function | None = None


class _Trial:
    """One call, on copies of a sample's tensors."""

    def __init__(self, info: OpInfo, case: _Case, source: Sample) -> None:
        self.info, self.case, tensors = info, case, source.tensors
        variables = {id(x) for x in variables_of(source) if case.has_gradients}
        self.arguments = [
            (leaf if id(x) in variables else twin)(x, bits)
            for x, bits in zip(tensors, case.pattern or [0] * len(tensors))
        ]
        self.results: Any = None
        self.grads: Sequence[Tensor | None] = ()

    def run(self) -> None:
        info, (sample, *_, has_gradients, in_place) = self.info, self.case
        if has_gradients:
            function = as_function(info, sample, sample.tensors, in_place, whole=True)
            self.results = function(*self.arguments)
            self.grads = self.gradients()
        else:
            self.results = call(info, sample.replacing(sample.tensors, self.arguments), in_place)

    def gradients(self) -> Sequence[Tensor | None]:
        roots = [x for x in tensors_in(self.results) if x.requires_grad]
        bits = BOTH * any(self.case.pattern)
        seeds = [twin(seed_like(x, n), bits) for n, x in enumerate(roots)]
        inputs = [x for x in self.arguments if x.requires_grad]
        return grad(roots, inputs, seeds, retain_graph=True, allow_unused=True) if roots else ()

    def facts(self) -> list[Any]:
        """All but the values. Asking has the tape built."""
        tensors = tensors_in([self.arguments, self.results, self.grads])

        def first(field: str, x: Any) -> int | None:
            return next((n for n, y in enumerate(tensors) if getattr(y, field) is x), None)

        return [
            {
                "layout": (x.dtype, x.shape, x.stride(), x._bits),
                "offset": x.numel() and x.storage_offset(),
                "version": x._version,
                "storage": first("_storage", x._storage),
                "base": x._base is not None and x._base.shape,
                "grad_fn": x.requires_grad and repr(x.grad_fn),
            }
            for x in tensors
        ]

    def compare_with(self, eager: _Trial) -> None:
        info, both = self.info, (self, eager)
        for ours, theirs in zip(self.facts(), eager.facts(), strict=True):
            require(ours == theirs, f"{info}: {ours} should be {theirs}")
        compare(info, *[arrays_in([x.results, x.arguments]) for x in both])
        if self.case.has_gradients:
            # An op may be exact, but the sum that undoes its broadcasting is not.
            rounding = copy.copy(info)
            rounding.tolerances = {dtype: x for dtype, x in info.tolerances.items() if any(x)}
            # The second pass goes through the tape that was built.
            grads = [arrays_in([x.grads, deferring.plainly(x.gradients)]) for x in both]
            compare(rounding, *grads)


def check_deferred(info: OpInfo, everything: bool = False) -> None:
    """A call that the stream defers, on other values than it recorded, is like an eager one.

    That covers values, layouts, versions, views, the in-place form, gradients and the tape: of
    `everything`, or of a few samples.
    """
    # Seeding would make the stream forget.
    unseeded = copy.copy(info)
    unseeded.random = False
    # The tape starts a trace, so in this order one program serves all.
    cases = sorted(_cases(unseeded, everything), key=lambda case: not case.has_gradients)
    start = Generator().manual_seed(0).get_state()

    def prepared(samples: list[Sample]) -> list[_Trial]:
        if info.random:
            default_generator.set_state(start)
        return [_Trial(unseeded, case, sample) for case, sample in zip(cases, samples)]

    def tried(trials: list[_Trial], *, in_stream: bool) -> list[_Trial]:
        for trial in trials:
            for x in trial.arguments if in_stream else ():
                x.clone()  # an op that can fail waits only for memory that the trace uses
            with blaming(trial.case.sample, _circumstances(trial.case)):
                trial.run()
        deferring.catch_up()
        return trials

    samples, decoys = [case.sample for case in cases], [case.decoy for case in cases]
    with deferring_set_to("never"):
        expected = prepared(samples)
        with recording() as record:
            tried(expected, in_stream=False)
    with deferring_set_to("always"):
        tried(prepared(decoys), in_stream=True)
        before = current.pulse.ops_fused
        actual = tried(prepared(samples), in_stream=True)
        fused = current.pulse.ops_fused - before
    for got, wanted in zip(actual, expected):
        with blaming(got.case.sample, _circumstances(got.case)):
            got.compare_with(wanted)
    if info.is_builtin and not info.breaks_capture and _can_wait(record.ops):
        clones = sum(len(trial.arguments) for trial in actual)
        require(fused > clones or not clones, f"{info}: no call was deferred")


def _can_wait(ops: list[Op]) -> bool:
    has_effects = any(op.is_users or not op.repeatable for op in ops)
    return not (has_effects or all(isinstance(op, (ViewOp, Factory)) for op in ops))


def _circumstances(case: _Case) -> str:
    return f"deferred, {'in place ' * bool(case.in_place)}with the bits {case.pattern}"


def _cases(info: OpInfo, everything: bool) -> Iterator[_Case]:
    counts = {dtype: count for dtype, count in _SAMPLES.items() if dtype in info.dtypes}
    for dtype in info.dtypes if everything else counts or info.dtypes[-1:]:
        most = None if everything else counts.get(dtype, 1)
        pairs = zip(info.samples_in(dtype, most), info.samples_in(dtype, most, seed=1))
        for n, (sample, other) in enumerate(pairs):
            decoy = other if outline(other) == outline(sample) else sample
            has_gradients = bool(info.differentiable and sample.is_smooth and variables_of(sample))
            patterns = bit_patterns(info, sample.tensors) or [()]
            # Of a few, the first float32 sample goes through bits and the second is plain.
            for pattern in [(), *patterns] if everything else [() if n else patterns[0]]:
                yield _Case(sample, decoy, pattern, has_gradients)
            if info.in_place and (everything or not n):
                for _, result in in_place_samples(info, [sample]):
                    if fits(info, result, target := sample.args[0]):
                        is_recorded = has_gradients and result.dtype is target.dtype
                        records = is_recorded and dtype.is_complex == (dtypes.complex64 in counts)
                        yield _Case(sample, decoy, patterns[-1], records, info.in_place)
