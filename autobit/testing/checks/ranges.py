"""The check that nothing overflows or vanishes on the way to a result that fits its dtype.

The yardstick is the same op in double precision. Rounding is not a fault here, so a mismatch is
weighed against how far that yardstick moves when it keeps its range but loses its extra digits.
"""

from __future__ import annotations

import functools
import itertools
import math
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from autobit.compiler import compile
from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.layout import Array
from autobit.dispatch import Op, Operands, Params
from autobit.tape.backward import grad
from autobit.targets.numpy.plans import large_from
from autobit.tensor import Tensor
from autobit.testing.checks.backward import DOUBLES, as_function, leaf, seed_like, variables_of
from autobit.testing.checks.calls import arrays_in, blaming, cast, require, tensors_in
from autobit.testing.checks.disguises import twin
from autobit.testing.opinfo import OpInfo
from autobit.testing.recording import Record, recording
from autobit.testing.samples import Sample, shown

_WIDER = {
    dtypes.float32: dtypes.float64,
    dtypes.float16: dtypes.float64,
    dtypes.complex64: dtypes.complex128,
}
# The size of the largest element, from a dtype's smallest normal number and its largest.
_SCALES: dict[str, Callable[[float, float], float]] = {
    "exponential": lambda least, most: 2 * math.log(most),
    "large": lambda least, most: most**0.4,  # cubes overflow
    "huge": lambda least, most: most**0.6,  # squares overflow
    "largest": lambda least, most: most,
    "small": lambda least, most: least**0.4,
    "tiny": lambda least, most: least**0.6,
    "smallest": lambda least, most: 16 * least,
}
_CHIEF_SCALES = ("huge", "largest", "tiny")
_OTHER_DTYPES_SAMPLES = 3
_PARTS = ("values", "gradients")
# What rounding inside one kernel may cost, in epsilons of a result's largest element.
_KERNEL_ROUNDING = {2: 8, 4: 128}

Outcome = tuple[list[Array], list[Array]]  # an entry for each of `_PARTS`


def narrow_dtypes(info: OpInfo) -> list[dtypes.dtype]:
    return [x for x, wide in _WIDER.items() if x in info.dtypes and wide in info.dtypes]


def check_range(info: OpInfo, everything: bool = False) -> None:
    """Near both ends of a dtype's range, values and gradients that fit are those of float64.

    The first sample gets every scale, each operand alone, generated loops and a replay. The others
    get less, unless `everything` is asked for.
    """
    words = {*_SCALES, *_PARTS, *(str(x._numpy) for x in _WIDER)}
    for key, reason in info.range_limits.items():
        require(reason and set(key.split()) <= words, f"{key!r} needs a reason, and only {words}")
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        for dtype in narrow_dtypes(info):
            samples = _samples(info, dtype)
            if not everything and dtype is not dtypes.float32:
                samples = samples[:_OTHER_DTYPES_SAMPLES]
            for position, sample in enumerate(samples):
                is_thorough = everything or not position
                cases = list(_cases(info, sample, dtype, is_thorough))
                for case in cases:
                    case.judge(case.run, "")
                if everything or (is_thorough and dtype is not dtypes.float16):
                    cases = [x for x in cases if everything or x.scale in _CHIEF_SCALES]
                    with large_from(1):
                        for case in cases:
                            case.judge(case.run, "in generated loops")
                    if cases and (everything or dtype is dtypes.float32):
                        _judge_replays(info, sample, cases)


def _samples(info: OpInfo, dtype: dtypes.dtype) -> list[Sample]:
    smooth = (x for x in info.samples_in(dtype) if x.is_smooth)
    return [x for x in smooth if any(tensor.numel() for tensor in variables_of(x))]


def _cases(info: OpInfo, sample: Sample, dtype: dtypes.dtype, is_thorough: bool) -> Iterator[_Case]:
    variables = [x for x in variables_of(sample) if x.dtype in _WIDER]
    choices = [
        (scale, variables, "all operands") for scale in (_SCALES if is_thorough else _CHIEF_SCALES)
    ]
    if is_thorough and len(variables) > 1:
        for n, x in enumerate(variables[:4]):
            choices += [(scale, [x], f"operand {n}") for scale in _CHIEF_SCALES]
    limits = np.finfo(dtype._numpy)
    for scale, chosen, which in choices:
        arrays = [_widened(shown(x)) for x in chosen]
        peak = max((abs(x[np.isfinite(x)]).max(initial=0) for x in arrays), default=0)
        if not peak:
            continue
        # A power of two keeps ties and symmetries.
        power = math.floor(math.log2(_SCALES[scale](float(limits.tiny), float(limits.max)) / peak))
        scaled = [
            wrap(cast(np.asarray(a * 2.0**power), x._layout.dtype)) for a, x in zip(arrays, chosen)
        ]
        what = f"with {which} times 2**{power} ({scale})"
        case = _Case(info, sample, sample.replacing(chosen, scaled), dtype, scale, what)
        if case.parts and case.expected:
            yield case


def _widened(array: Array) -> Array:
    return array.astype(np.promote_types(array.dtype, float)) if array.dtype.kind in "fc" else array


def _arguments(info: OpInfo, sample: Sample, tensors: Sequence[Tensor]) -> list[Tensor]:
    """Copies of stand-ins for a sample's tensors, on the tape where the sample's would be."""
    variables = {id(x) for x in variables_of(sample) if info.differentiable}
    return [(leaf if id(x) in variables else twin)(y) for x, y in zip(sample.tensors, tensors)]


def _differentiated(
    forward: Callable[..., list[Tensor]],
    arguments: list[Tensor],
    seed: Callable[[Tensor, int], Tensor],
) -> tuple[list[Tensor], Sequence[Any]]:
    results, inputs = forward(*arguments), [x for x in arguments if x.requires_grad]
    roots = {n: x for n, x in enumerate(results) if x.requires_grad}
    seeds = [seed(x, n) for n, x in roots.items()]
    grads = grad(list(roots.values()), inputs, seeds, materialize_grads=True) if roots else ()
    return [x.detach() for x in results], grads


class _Case:
    """A sample at one scale."""

    def __init__(
        self,
        info: OpInfo,
        sample: Sample,
        scaled: Sample,
        dtype: dtypes.dtype,
        scale: str,
        what: str,
    ) -> None:
        self.info, self.sample, self.tensors, self.what = info, sample, scaled.tensors, what
        self.scale, self.limits = scale, np.finfo(dtype._numpy)
        self.forward = as_function(info, sample, sample.tensors)
        self.parts = [
            n
            for n, part in enumerate(_PARTS)
            if not any(
                set(key.split()) <= {str(dtype._numpy), scale, part} for key in info.range_limits
            )
        ]
        self.expected = self._in_double(lambda x: x)

    def run(self, change: Callable[[Tensor], Tensor] = lambda x: x) -> Outcome:
        arguments = _arguments(self.info, self.sample, list(map(change, self.tensors)))
        values, grads = _differentiated(
            self.forward, arguments, lambda x, n: twin(change(seed_like(x, n)))
        )
        return arrays_in(values), arrays_in(grads)

    def _in_double(self, change: Callable[[Array], Array]) -> Outcome | None:
        """None where the op refuses the values, as it may beyond its domain."""

        def changed(x: Tensor) -> Tensor:
            return wrap(np.array(change(_widened(shown(x))))) if dtypes.is_inexact(x.dtype) else x

        try:
            return self.run(changed)
        except (RuntimeError, ValueError):
            return None

    @functools.cached_property
    def _coarse(self) -> list[Outcome | None]:
        """With each input and each primitive's result cut to a few digits less than the dtype's."""
        outcomes = []
        for lost, direction in itertools.product((0, 1, 2), (np.floor, np.ceil)):
            rounding = _Rounding(self.limits.nmant - lost, direction)
            with recording(rounding):
                outcomes.append(self._in_double(rounding.rounded))
        return outcomes

    @functools.cached_property
    def _uncancelled(self) -> Outcome | None:
        """On the inputs' magnitudes: a sum is not held to terms that overflow and then cancel."""
        return self._in_double(lambda x: abs(x).astype(x.dtype))

    def judge(self, run: Callable[[], Outcome], how: str) -> None:
        assert self.expected is not None
        with blaming(self.sample, f"{self.what} {how}"):
            actual = run()
            for part in self.parts:
                # Past a value that does not fit, the loss is infinite and has no gradient.
                if part and not all(self._fits(x).all() for x in self.expected[0]):
                    continue
                for position, got in enumerate(actual[part]):
                    self._judge_array(got, part, position)

    def _fits(self, array: Array) -> Array:
        return abs(_widened(array)) <= float(self.limits.max)

    def _judge_array(self, got: Array, part: int, position: int) -> None:
        assert self.expected is not None
        wanted = _widened(self.expected[part][position])
        if got.shape != wanted.shape:
            return  # it depends on values, which rounding has merged

        def others(*outcomes: Outcome | None) -> list[Array]:
            found = (x[part][position] for x in outcomes if x and len(x[part]) > position)
            return [x for x in found if x.shape == wanted.shape]

        size, fits, least = abs(wanted), self._fits(wanted), float(self.limits.tiny)
        rounding = _KERNEL_ROUNDING[self.limits.dtype.itemsize] * float(self.limits.eps)
        allowed = rounding * np.max(size, where=fits, initial=least) + least * (size < least)
        error = abs(_widened(got) - wanted)
        wrong = fits & ~(error <= allowed)
        if wrong.any():
            for coarse in others(*self._coarse):
                allowed = allowed + abs(coarse - wanted)
            wrong &= ~(error <= allowed) & self._fits(size + allowed)
        if wrong.any():
            for uncancelled in others(self._uncancelled):
                wrong &= ~(abs(_widened(uncancelled)) > float(self.limits.max))
        if wrong.any():
            at = tuple(map(int, np.argwhere(wrong)[0]))
            raise AssertionError(
                f"{self.info}: {_PARTS[part][:-1]} {position}: {wrong.sum()} of {wrong.size} "
                f"elements are wrong; that at {at} is {got[at]} and should be {wanted[at]}"
            )


class _Rounding(Record):
    """Makes double precision as coarse as a narrow dtype, and leaves it its range."""

    def __init__(self, digits: int, direction: np.ufunc) -> None:
        super().__init__()
        self.digits, self.direction = digits, direction

    def rounded(self, array: Array) -> Array:
        if array.dtype.kind == "c":
            result = np.array(array)
            result.real, result.imag = self.rounded(array.real), self.rounded(array.imag)
            return result
        fraction, exponent = np.frexp(array)
        return np.ldexp(self.direction(np.ldexp(fraction, self.digits)), exponent - self.digits)

    def execute(self, op: Op, operands: Operands, params: Params, target: Tensor | None) -> Any:
        result = super().execute(op, operands, params, target)
        for x in tensors_in([result, target]):
            if x.dtype in DOUBLES and x._array.flags.writeable:
                x._array[...] = self.rounded(x._array)
        return result


def _judge_replays(info: OpInfo, sample: Sample, cases: list[_Case]) -> None:
    """Capture on the sample as it is, and replay on each scaled one."""
    forward = cases[0].forward
    trial = forward(*_arguments(info, sample, sample.tensors))
    seeds = [twin(seed_like(x, n)) for n, x in enumerate(trial)]
    if any(x.shape != y.shape for case in cases for x, y in zip(trial, (case.expected or [[]])[0])):
        return

    @compile
    def step(arguments: list[Tensor], seeds: list[Tensor]) -> Any:
        return _differentiated(forward, arguments, lambda x, n: seeds[n])

    def replay(tensors: list[Tensor]) -> Outcome:
        dense = [wrap(np.array(shown(x), order="C")) for x in tensors]
        values, grads = step(_arguments(info, sample, dense), seeds)
        return arrays_in(values), arrays_in(grads)

    replay(sample.tensors)
    for case in cases:
        case.judge(functools.partial(replay, case.tensors), "compiled")
