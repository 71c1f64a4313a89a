"""The accumulating kernel at sizes beyond the OpInfos', and the refusals of the scatter family."""

import subprocess
import sys

import numpy as np
import pytest

import autobit


@pytest.mark.parametrize("dtype", ["float32", "complex64", "int8", "bool"])
@pytest.mark.parametrize("dim", [0, 1])
def test_large_sums_match_numpy(dtype, dim):
    rng = np.random.default_rng(0)
    index, source = rng.integers(0, 50, 80), rng.integers(-99, 99, (80, 80)).astype(dtype)
    expected = np.zeros((50, 80), dtype)
    np.add.at(expected, index, source)
    total = autobit.tensor(np.zeros_like(expected)).movedim(0, dim).contiguous()
    total.index_add_(dim, autobit.tensor(index), autobit.tensor(source).movedim(0, dim))
    np.testing.assert_array_equal(total.movedim(dim, 0).numpy(), expected)


def test_half_precision_sums_do_not_stall():
    terms = autobit.ones(3000, dtype=autobit.float16)
    total = terms.new_zeros(1).scatter_add(0, autobit.zeros(3000, dtype=autobit.int64), terms)
    assert total.item() == 3000


def test_a_small_sum_does_not_load_numba():
    script = (
        "import sys, autobit; x = autobit.ones(5, 4, requires_grad=True);"
        "x[[1, 1]].sum().backward(); sys.exit('numba' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_late_bad_index_leaves_the_target_untouched():
    x = autobit.zeros(2, 80)
    with pytest.raises(IndexError, match="index_add_: index 2 is out of bounds"):
        x.index_add_(0, autobit.tensor([0] * 79 + [2]), autobit.ones(80, 80))
    assert not x.any() and x._version == 0


def test_a_scattered_product_has_no_derivative():
    x = autobit.ones(2, requires_grad=True)
    product = x.scatter(0, autobit.tensor([0]), 3, reduce="multiply")
    with pytest.raises(NotImplementedError, match="only sums"):
        product.sum().backward()
