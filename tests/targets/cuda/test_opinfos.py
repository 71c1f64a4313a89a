"""Each op on the GPU gives what it gives on the CPU, where its OpInfo holds it to its reference."""

import warnings
import zlib
from functools import partial
from itertools import islice

import pytest

import autobit
from autobit.compiler import CompileWarning
from autobit.core.base import offset_of, window_on, wrap
from autobit.core.device import CPU, CUDA
from autobit.core.layout import uploaded
from autobit.tape.backward import grad
from autobit.testing import Maker
from autobit.testing.checks import meta
from autobit.testing.checks.backward import (
    as_function,
    gradient_dtypes,
    leaf,
    seed_like,
    variables_of,
)
from autobit.testing.checks.calls import (
    arrays_in,
    blaming,
    call,
    compare,
    refused,
    tensors_in,
    typical_dtypes,
    written,
)
from autobit.testing.checks.disguises import bit_patterns, twin
from autobit.testing.checks.forms import fits, in_place_samples
from autobit.testing.registry import opinfos

pytestmark = pytest.mark.slow

# Each kernel takes some hundredths of a second to compile three times.
USUAL_SHARE = 8
TO_THE_CPU = {"cpu", "numpy"}


def pytest_generate_tests(metafunc):
    config = metafunc.config
    one_in = config.getoption("--one-in")
    if not (config.getoption("--on-gpu") or config.getoption("--every-cuda-op")):
        one_in *= USUAL_SHARE
    name = metafunc.function.__name__
    dense = [x for x in opinfos() if "sparse" not in str(x)]
    chosen = [x for x in dense if not zlib.crc32(f"{name}{x}".encode()) % one_in]
    metafunc.parametrize("info", chosen, ids=str)


def on_gpu(tensor):
    """The same layout and bits, at the same offset of a copy of the storage."""
    storage = wrap(uploaded(tensor._storage.root))._storage
    return window_on(storage, tensor._layout, offset_of(tensor)).requires_grad_(
        tensor.requires_grad
    )


def assert_agrees(info, sample, run, circumstances=""):
    follows = info.follows_default_device
    follows = not sample.tensors if follows is None else follows
    with blaming(sample, circumstances):
        moved, expected = sample.map(on_gpu), run(sample)
        with CUDA if follows else CPU:
            actual = run(moved)
        if (follows or sample.tensors) and info.name not in TO_THE_CPU:
            assert {x.device for x in tensors_in(actual)} <= {CUDA}
        compare(info, arrays_in(actual), arrays_in(expected))


def results(info, form, sample):
    return call(info, sample, form), written(info, sample)


def samples_of(info):
    *others, widest = typical_dtypes(info)
    plain = [*info.samples_in(others.pop() if others else widest)]
    firsts = [x for dtype in info.dtypes for x in info.samples_in(dtype, 1)]
    disguised = [meta._disguised(info, x, n) for n, x in enumerate(info.samples_in(widest))]
    return [*filter(meta._names_no_device, [*plain, *firsts, *disguised])]


def test_values_in_each_dtype_and_through_bits(info):
    samples = samples_of(info)
    for sample in samples:
        assert_agrees(info, sample.map(lambda x: twin(x, x._bits)), partial(results, info, None))
    for sample, result in islice(in_place_samples(info, samples[::-1]), 3 * bool(info.in_place)):
        if fits(info, result, sample.args[0]):
            copy = sample.map(lambda x: twin(x, x._bits))
            assert_agrees(info, copy, partial(results, info, info.in_place), "in place")


def gradients(info, sample):
    variables = [x for x in sample.tensors if x.requires_grad]
    outputs = as_function(info, sample, variables)(*variables)
    ends = [x for x in outputs if x.requires_grad]
    seeds = [seed_like(x, n).to(x.device) for n, x in enumerate(ends)]
    return outputs, ends and grad(ends, variables, seeds, allow_unused=True)


def test_gradients_through_bits(info):
    for dtype in gradient_dtypes(info)[-1:] if info.differentiable else ():
        for n, sample in enumerate(filter(meta._names_no_device, info.samples_in(dtype))):
            if sample.is_smooth and (variables := variables_of(sample)):
                patterns = bit_patterns(info, variables) or [[0] * len(variables)]
                leaves = [*map(leaf, variables, patterns[-1 - n % len(patterns)])]
                assert_agrees(info, sample.replacing(variables, leaves), partial(gradients, info))


def replayed(info, sample):
    def function(*tensors):
        return info.op(*(given := sample.replacing(sample.tensors, tensors)).args, **given.kwargs)

    if sample.tensors[0].is_cuda:
        function = autobit.compile(function)
        function(*[x.clone() if info.writes_to else x for x in sample.tensors])
    autobit.manual_seed(0)
    return function(*sample.tensors), written(info, sample)


def test_a_replay(info):
    for sample in [x for x in samples_of(info) if x.tensors][-2:]:
        with warnings.catch_warnings(action="ignore", category=CompileWarning):
            assert_agrees(info, sample.map(lambda x: twin(x, x._bits)), partial(replayed, info))


def test_errors_leave_every_tensor_as_it_was(info):
    dtype = autobit.float32 if autobit.float32 in info.dtypes else info.dtypes[-1]
    for sample, kind, _ in info.errors(Maker(dtype)) if info.errors else ():
        if sample.tensors and "cuda" not in repr(sample) and all(x.is_cpu for x in sample.tensors):
            moved = sample.map(on_gpu)
            with blaming(sample), refused(kind, moved.tensors):
                call(info, moved)
