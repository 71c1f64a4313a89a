"""Checks of forward mode, against the backward pass, and of `vmap`, against a Python loop."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple
from unittest import SkipTest

import numpy as np

from autobit import func
from autobit.bits import BOTH
from autobit.core import dtypes
from autobit.core.base import wrap
from autobit.core.layout import Array, Layout, allocator
from autobit.core.listeners import Listener, Run, listening
from autobit.tape.backward import grad
from autobit.tensor import Tensor
from autobit.testing.checks.backward import (
    Forward,
    as_function,
    gradient_dtypes,
    seed_like,
    variables_of,
)
from autobit.testing.checks.calls import (
    arrays_in,
    blaming,
    call,
    compare,
    outline,
    require,
    tensors_in,
    typical_dtypes,
    written,
)
from autobit.testing.checks.disguises import bit_patterns, column_major, twin
from autobit.testing.checks.forms import fits, in_place_samples
from autobit.testing.comparison import difference
from autobit.testing.opinfo import Function, OpInfo
from autobit.testing.recording import recording
from autobit.testing.samples import Maker, Sample, shown

# The error of a sum, as a share of its terms' magnitudes.
_ROUNDING = {
    dtypes.float16: 2e-2,
    dtypes.bfloat16: 1.6e-1,
    dtypes.float32: 1e-4,
    dtypes.float64: 1e-9,
}
_EXAMPLES = 3


def _rounding(arrays: Sequence[Array]) -> float:
    return max(_ROUNDING[dtypes.FROM_NUMPY[x.real.dtype]] for x in arrays)


def _smooth(samples: Sequence[Sample], most: int | None) -> list[int]:
    return [n for n, x in enumerate(samples) if x.is_smooth and variables_of(x)][:most]


def check_forward_mode(info: OpInfo, most: int | None = 2) -> None:
    """`jvp` is the adjoint of the backward pass, whatever the bits and the tangents' strides."""
    for dtype in gradient_dtypes(info):
        samples = info.samples_in(dtype)
        for sample in (samples[n] for n in _smooth(samples, most)):
            with blaming(sample, "in forward mode"):
                expected = _pushed(info, sample)
                _check_adjoint(info, sample, expected)
            patterns = bit_patterns(info, sample.tensors) or [()]
            with blaming(sample, f"in forward mode, with the bits {patterns[0]}"):
                compare(info, _pushed(info, sample, patterns[0]), expected)
            for _, result in in_place_samples(info, [sample]) if info.in_place else ():
                if result.dtype is sample.args[0].dtype and fits(info, result, sample.args[0]):
                    with blaming(sample, f"in forward mode, in place, with {patterns[-1]}"):
                        compare(info, _pushed(info, sample, patterns[-1], info.in_place), expected)


def _tangents(sample: Sample) -> list[Tensor]:
    return [Maker(x.dtype, seed=100 + n)(x.shape) for n, x in enumerate(variables_of(sample))]


def _pushed(
    info: OpInfo, sample: Sample, pattern: Sequence[int] = (), in_place: Function | None = None
) -> list[Array]:
    """The tangent of each inexact result. With a pattern, tangents have bits and strides too."""
    tensors, tangents = sample.tensors, _tangents(sample)
    copies = dict(zip(map(id, tensors), map(twin, tensors, pattern or [0] * len(tensors))))
    primals = [copies[id(x)] for x in variables_of(sample)]
    function = as_function(info, sample.replacing(tensors, copies.values()), primals, in_place)
    if pattern:
        tangents = [twin(column_major(x), BOTH) for x in tangents]
    try:
        # The primals come back as well, since `jvp` refuses a function without results.
        _, pushed = func.jvp(lambda *xs: [*function(*xs), xs[0]], tuple(primals), tuple(tangents))
    except NotImplementedError as error:
        if info.is_builtin or "has no jvp" not in str(error):
            raise
        raise SkipTest(f"{info}: {error}") from None
    return arrays_in(pushed[:-1])


def _check_adjoint(info: OpInfo, sample: Sample, pushed: list[Array]) -> None:
    forward = Forward(info, sample)
    forms = [(x.shape, x._layout.dtype) for x in forward.outputs]
    require([(x.shape, x.dtype) for x in pushed] == forms, "a tangent is unlike its result")
    seeds = [shown(seed_like(x, n)) for n, x in enumerate(forward.outputs)]
    tangents = arrays_in(_tangents(sample))
    sides = [
        np.concatenate([[0], *[(x.astype(complex) * y.conj()).ravel() for x, y in pairs]])
        for pairs in (zip(pushed, seeds), zip(forward.gradients(), tangents))
    ]
    ahead, back = (side.real.sum() for side in sides)
    rounding = _rounding([*pushed, *tangents])
    require(
        abs(ahead - back) <= rounding * sum(np.abs(side).sum() for side in sides),
        f"{info}: along one direction forward mode gives {ahead:.9g}, and backward {back:.9g}",
    )


class _Batch(NamedTuple):
    """Examples of a sample's tensors: stacked along a dimension, or shared where that is None."""

    sample: Sample
    examples: list[list[Tensor]]
    in_dims: list[int | None]
    pattern: Sequence[int]

    def __str__(self) -> str:
        return f"under vmap, with in_dims={self.in_dims} and the bits {self.pattern}"

    def stacked(self) -> list[Tensor]:
        """New tensors for `vmap`. The last has a weight for each example, so there is a batch."""
        columns = zip(zip(*self.examples), self.in_dims, self.pattern or itertools.repeat(0))
        tensors = [twin(x[0] if dim is None else _stack(x, dim), bits) for x, dim, bits in columns]
        return [*tensors, wrap(np.arange(1, _EXAMPLES + 1, dtype=np.int8))]

    def separate(self) -> list[list[Tensor]]:
        """New tensors for each turn of a loop, each on a storage of its own."""
        pairs = list(zip(self.stacked(), (*self.in_dims, 0)))
        return [
            [
                x if dim is None else wrap(np.moveaxis(x._array, dim, 0)[n, ...], x._bits)
                for x, dim in pairs
            ]
            for n in range(_EXAMPLES)
        ]

    def mapped(self, function: Function, tensors: list[Tensor], **options: Any) -> list[Tensor]:
        return list(func.vmap(function, (*self.in_dims, 0), **options)(*tensors))


def _stack(tensors: Sequence[Tensor], dim: int) -> Tensor:
    """Along the first dimension each example keeps its strides."""
    if dim:
        return wrap(np.ascontiguousarray(np.stack(arrays_in(tensors), dim)))
    one = Layout.of(tensors[0]._array)
    batch = allocator(Layout(one.dtype, (_EXAMPLES, *one.shape), (one.span, *one.strides)))()
    batch[...] = arrays_in(tensors)
    return wrap(batch)


def _batches(info: OpInfo, dtype: dtypes.dtype, most: int | None, smooth: bool) -> Iterator[_Batch]:
    """Every tensor mapped; then, through bits, only the first, and all but the first."""
    limit = None if smooth else most
    by_seed = [info.samples_in(dtype, limit, seed) for seed in range(_EXAMPLES)]
    for n in _smooth(by_seed[0], most) if smooth else range(len(by_seed[0])):
        sample = by_seed[0][n]
        others = [samples[n] if n < len(samples) else sample for samples in by_seed]
        examples = [(x if outline(x) == outline(sample) else sample).tensors for x in others]
        targets, count = set(map(id, written(info, sample))), len(sample.tensors)
        patterns = bit_patterns(info, sample.tensors) or [()]
        choices = [(range(count), ()), (range(1), patterns[-1]), (range(1, count), patterns[0])]
        for turn, (chosen, pattern) in enumerate(choices):
            in_dims = [
                (0 if info.needs_strides else (k + turn + 1) % (x.ndim + 1))
                if k in chosen or id(x) in targets
                else None
                for k, x in enumerate(sample.tensors)
            ]
            yield _Batch(sample, examples, in_dims, pattern)


class _Loops(Listener):
    def __init__(self) -> None:
        self.names: set[str] = set()

    def loop(self, op: Any, run: Run) -> Any:
        self.names.add(op.name)
        return run()


@contextmanager
def _batched_as_declared(info: OpInfo) -> Iterator[_Loops]:
    with listening(loops := _Loops()):
        yield loops
    require(
        info.loops_in_vmap or not (info.is_builtin and loops.names),
        f"{info}: vmap calls {sorted(loops.names)} once for each sample; "
        "give the op a batching trait, or its OpInfo loops_in_vmap=True",
    )


def _compare_with_loop(info: OpInfo, batch: _Batch, function: Function) -> bool:
    """Whether the op could be batched. If not, it must have a reason, and have said so."""
    by_loop, by_vmap = batch.separate(), batch.stacked()
    with recording() as record:
        rows = [function(*tensors) for tensors in by_loop]
    draws = info.random and not all(op.repeatable for op in record.ops)
    try:
        results = batch.mapped(function, by_vmap, randomness="different" if draws else "error")
    except RuntimeError as error:
        depends_on_values = record.reads or not all(op.static_shape for op in record.ops)
        if not (depends_on_values and str(error).startswith("vmap: ")):
            raise
        if not info.is_builtin:
            raise SkipTest(f"{info} cannot be batched: {error}") from None
        return False
    columns = list(zip(*map(arrays_in, rows)))
    is_ragged = any(len({x.shape for x in column}) > 1 for column in columns)
    require(not is_ragged, f"{info}: the examples' results differ in shape, yet vmap ran")
    actual = arrays_in([results, by_vmap])
    expected = [*map(np.stack, columns)]
    for column, dim in zip(zip(*map(arrays_in, by_loop)), (*batch.in_dims, 0)):
        expected.append(column[0] if dim is None else np.stack(column, dim))
    if draws:
        actual, expected = ([np.zeros_like(x) for x in side] for side in (actual, expected))
    compare(info, actual, expected)
    return not draws


def check_vmap(info: OpInfo, most: int | None = 2) -> None:
    """`vmap` gives what a loop gives, or says that the op depends on values in Python."""

    def results(sample: Sample, *tensors: Tensor) -> list[Tensor]:
        return tensors_in(call(info, sample.replacing(sample.tensors, tensors)))

    with _batched_as_declared(info) as loops:
        for dtype in typical_dtypes(info)[-2:] if most else info.dtypes:
            for batch in _batches(info, dtype, most, smooth=False):
                with blaming(batch.sample, str(batch)):
                    _compare_with_loop(info, batch, functools.partial(results, batch.sample))
    require(loops.names or not info.loops_in_vmap, f"{info} is batched; drop its loops_in_vmap")


def check_vmap_gradients(info: OpInfo, most: int | None = 1) -> None:
    """`vmap` of the gradient, and the gradient of `vmap`, are those of a loop."""
    for dtype in gradient_dtypes(info)[-1 if most else 0 :]:
        for batch in _batches(info, dtype, most, smooth=True):
            with blaming(batch.sample, f"with gradients {batch}"), _batched_as_declared(info):
                if _compare_with_loop(info, batch, functools.partial(_pulled, info, batch.sample)):
                    _check_backward_outside(info, batch)


def _pulled(info: OpInfo, sample: Sample, *tensors: Tensor) -> list[Tensor]:
    """One example's gradients, for seeds that differ by its weight."""
    partners = dict(zip(map(id, sample.tensors), tensors))
    variables = [partners[id(x)] for x in variables_of(sample)]
    function = as_function(info, sample.replacing(sample.tensors, tensors), variables)
    outputs, pull_back = func.vjp(lambda *xs: [*function(*xs), xs[0]], *variables)
    return list(pull_back([seed_like(x, n) * tensors[-1] for n, x in enumerate(outputs)]))


def _check_backward_outside(info: OpInfo, batch: _Batch) -> None:
    sample, tensors, rows = batch.sample, batch.stacked(), batch.separate()
    variables = set(map(id, variables_of(sample)))
    places = [k for k, x in enumerate(sample.tensors) if id(x) in variables]
    for row, k in itertools.product([tensors, *rows], places):
        row[k].requires_grad_()
    function = as_function(info, sample, sample.tensors)
    outputs = batch.mapped(function, tensors)
    seeds = [seed_like(x, n) for n, x in enumerate(outputs)]

    def gradients(outputs: list[Tensor], row: list[Tensor], key: Any) -> list[Array]:
        roots, inputs = (
            [n for n, x in enumerate(outputs) if x.requires_grad],
            [row[k] for k in places],
        )
        if not roots:
            return [np.zeros_like(x._array) for x in inputs]
        given = [wrap(shown(seeds[n])[key, ...]) for n in roots]
        return arrays_in(grad([outputs[n] for n in roots], inputs, given, materialize_grads=True))

    columns = zip(*[gradients(function(*row), row, n) for n, row in enumerate(rows)])
    for k, got, column in zip(places, gradients(outputs, tensors, slice(None)), columns):
        dim = batch.in_dims[k]
        wanted = np.sum(column, axis=0) if dim is None else np.stack(column, dim)
        # A shared tensor's gradient is a sum, which may be taken in the precision of a result.
        atol = _rounding([got, *arrays_in(outputs)]) * np.abs(column).max(initial=1)
        problem = difference(got, np.asarray(wanted), 0, atol)
        require(not problem, f"{info}: the gradient of tensor {k}, from outside vmap: {problem}")
