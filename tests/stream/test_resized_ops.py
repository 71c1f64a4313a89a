"""Each op, with a size of its samples as a symbol, gives what eager mode gives at every size."""

import copy
import itertools
import os

import numpy as np
import pytest

from autobit.core import deferring, dtypes
from autobit.core.base import wrap
from autobit.stream import sizes
from autobit.testing.checks.backward import variables_of
from autobit.testing.checks.calls import blaming
from autobit.testing.checks.deferred import _Case, _Trial, deferring_set_to
from autobit.testing.checks.disguises import bit_patterns
from autobit.testing.registry import opinfos
from autobit.testing.samples import shown

SIZES = 5, 11, 7, 0, 1, 2, 3, 4, 8, 9, 16, 17, 23, 35, 6
# All of them take some minutes.
ONE_IN = int(os.environ.get("RESIZED_ONE_IN", "12"))
INFOS = [x for x in opinfos() if not (x.random or x.uninitialized)]


def resized(sample, old, new):
    """Each dimension of one size gets another. New values lie between the old, and in order."""
    rng = np.random.default_rng(new)

    def change(x):
        array = shown(x)
        for dim in (dim for dim, n in enumerate(x.shape) if n == old):
            whole, part = np.divmod(np.arange(new) * old, max(new, 1))
            is_square = x.shape.count(old) > 1
            ends = "wrap" if is_square else "clip"  # the last rows of a square must differ too
            low, high = (array.take(whole + n, dim, mode=ends) for n in (0, 1))
            part = np.expand_dims(part, [n for n in range(x.ndim) if n != dim])
            is_blended = array.dtype.kind in "fc" and np.isfinite(array).all()
            # Without noise, a square matrix would be singular.
            share = (part + rng.random(low.shape) * is_square) / (new + 1)
            array = (low + (high - low) * share).astype(array.dtype) if is_blended else low
        if x.shape[-2:] == (old, old) and new > old and array.dtype.kind in "fc":
            array = array + np.eye(new, dtype=array.dtype)  # or it is still nearly singular
        tensor = wrap(np.array(array, order="C"))
        vars(tensor).update(vars(x))
        return tensor

    return sample.map(change)


def cases_of(info):
    kinds = [x for x in (dtypes.float64, dtypes.complex128) if x in info.dtypes] or info.dtypes[-1:]
    for n, dtype in enumerate(kinds):
        samples = (x for x in info.samples_in(dtype) if any(y.numel() > 1 for y in x.tensors))
        for k, sample in enumerate(itertools.islice(samples, 2 - n)):
            shape = next(x.shape for x in sample.tensors if x.numel() > 1)
            old = [size for size in shape if size > 1][-((n + k) % 2)]
            has_gradients = bool(info.differentiable and sample.is_smooth and variables_of(sample))
            pattern = (bit_patterns(info, sample.tensors) or [()])[0] if k == 0 else ()
            yield old, _Case(sample, sample, pattern, has_gradients)


def tried(info, case, sample):
    trial = _Trial(info, case._replace(sample=sample), sample)
    try:
        for x in trial.arguments:
            x.clone()  # an op that can fail waits only for memory that the trace uses
        trial.run()
        deferring.catch_up()
    except (RuntimeError, IndexError, ValueError, AssertionError, ZeroDivisionError) as error:
        return type(error), str(error)
    return trial


def stepped_facts(trial):
    """A stride of a dimension of size 1 may differ between a kernel and its shape rule."""
    facts = _Trial.facts(trial)
    for fact in facts:
        dtype, shape, strides, bits = fact["layout"]
        steps = [stride for n, stride in zip(shape, strides) if n > 1 and shape.numel()]
        fact["layout"] = dtype, shape, steps, bits
    return facts


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("info", INFOS[::ONE_IN], ids=str)
def test_op(info, monkeypatch):
    monkeypatch.setattr(sizes, "MOST_EXACT", 1)
    monkeypatch.setattr(sizes, "_MANY", 1)
    info = copy.copy(info)
    for old, case in cases_of(info):
        samples = [resized(case.sample, old, n) for n in SIZES]
        with deferring_set_to("never"):
            expected = [tried(info, case, x) for x in samples]
        with deferring_set_to("always"):
            actual = [tried(info, case, x) for x in samples]
        for got, wanted, sample in zip(actual, expected, samples):
            with blaming(sample):
                if isinstance(wanted, tuple) or isinstance(got, tuple):
                    assert got == wanted
                    continue
                for trial in got, wanted:
                    trial.facts = lambda trial=trial: stepped_facts(trial)
                got.compare_with(wanted)
