"""Generated code for float16 and bfloat16, against NumPy and ml_dtypes."""

import ml_dtypes
import numpy as np
import pytest

import autobit as ab
from autobit.ir.scalar.expression import convert
from autobit.ir.scalar.tracing import load
from autobit.targets.llvm import codegen
from autobit.targets.llvm.loops import Access, Nest, Store, emit_nest
from autobit.targets.llvm.processor import Processor

pytestmark = [
    pytest.mark.parametrize("stored", [np.float16, ml_dtypes.bfloat16]),
    pytest.mark.filterwarnings("ignore::RuntimeWarning"),
]


def every_value(stored):
    return np.arange(1 << 16, dtype=np.uint16).view(stored)


def assert_same(tensor, expected):
    got, numbers = tensor.numpy(), ~np.isnan(expected)
    assert got.dtype == expected.dtype and np.array_equal(np.isnan(got), ~numbers)
    assert got[numbers].tobytes() == expected[numbers].tobytes()


def test_every_value_widens_exactly(stored):
    values = every_value(stored)
    assert_same(ab.from_numpy(values).float(), values.astype(np.float32))
    assert_same(ab.from_numpy(values).double(), values.astype(np.float64))


@pytest.mark.parametrize("wide", [np.float32, np.float64])
def test_rounding_at_and_beside_every_tie(stored, wide):
    exact = every_value(stored).astype(np.float64)
    ties = ((exact[:-1] + exact[1:]) / 2).astype(wide)
    ends = [65519.996, 65520, 1e5, 2.0**128 - 2.0**119, 3.4e38, 1e300, 1e-300, np.inf, np.nan]
    beside = [np.nextafter(ties, wide(side)) for side in (-np.inf, np.inf)]
    values = np.concatenate([exact, ties, *beside, ends]).astype(wide)
    dtype = ab.from_numpy(every_value(stored)).dtype
    assert_same(ab.from_numpy(values).to(dtype), values.astype(stored))


def test_integers_convert_both_ways(stored):
    whole = np.arange(-70_000, 70_000, dtype=np.int32)
    narrow = whole.astype(stored)
    assert_same(ab.from_numpy(whole).to(ab.from_numpy(narrow).dtype), narrow)
    finite = narrow[np.isfinite(narrow)]
    assert_same(ab.from_numpy(finite).long(), finite.astype(np.int64))


def test_a_chain_rounds_after_each_op_compiled_or_not(stored):
    def chain(x, y):
        return (x * y + ab._neg_view(x)) / y

    x = every_value(stored)
    y = np.random.default_rng(0).permutation(x)
    compiled, operands = ab.compile(chain), (ab.from_numpy(x), ab.from_numpy(y))
    for function in chain, compiled, compiled, compiled:
        assert_same(function(*operands), (x * y - x) / y)
    assert "nothing" in str(compiled.explain())


def test_the_plainest_processor_needs_no_runtime_library(stored):
    plain = Processor("x86_64-unknown-linux-gnu", "x86-64", "+sse2", 16, 16, False, False)
    narrow, double = np.dtype(stored), np.dtype(float)
    value = convert(load(0, narrow) * load(1, double), narrow)
    accesses = [Access(x, (x.itemsize,)) for x in (narrow, double, narrow)]
    module = emit_nest(Nest((None,), accesses, [Store(2, value)]), plain)
    assert "half" not in module and "bfloat" not in module
    code = codegen.object_code([module], plain)
    assert not [name for name in (b"__extend", b"__trunc", b"__gnu_") if name in code]
