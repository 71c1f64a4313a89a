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


@pytest.mark.parametrize(("dim", "shape"), [(0, (4, 3, 2)), (1, (3, 4, 2)), (0, (4, 2, 2))])
def test_an_expanded_index_means_what_its_copy_does(dim, shape):
    table = np.arange(18.0).reshape(3, 3, 2)
    rows = np.array([2, 0, 2, 1]).reshape([-1 if n == dim else 1 for n in range(3)])
    places = list(np.indices(shape))
    places[dim] = np.broadcast_to(rows, shape)
    x, index = autobit.tensor(table, requires_grad=True), autobit.tensor(rows).expand(shape)
    picked = x.gather(dim, index)
    np.testing.assert_array_equal(picked.detach(), table[tuple(places)])
    sums, largest, last = np.zeros_like(table), np.zeros_like(table), np.zeros_like(table)
    terms = np.arange(1.0, 1 + np.prod(shape)).reshape(shape)
    np.add.at(sums, tuple(places), terms)
    np.maximum.at(largest, tuple(places), terms)
    last[tuple(places)] = terms
    picked.backward(autobit.tensor(terms))
    np.testing.assert_array_equal(x.grad, sums)
    blank, src = autobit.zeros_like(x), autobit.tensor(terms)
    np.testing.assert_array_equal(blank.scatter_add(dim, index, src), sums)
    np.testing.assert_array_equal(blank.scatter(dim, index, src), last)
    np.testing.assert_array_equal(blank.scatter_reduce(dim, index, src, "amax"), largest)
    counts = np.zeros_like(table)
    np.add.at(counts, tuple(places), 1)
    means = blank.scatter_reduce(dim, index, src, "mean", include_self=False)
    np.testing.assert_allclose(means, sums / np.maximum(counts, 1))
    products = blank.add(1).scatter_reduce(dim, index, src, "prod")
    np.multiply.at(expected := np.ones_like(table), tuple(places), terms)
    np.testing.assert_array_equal(products, expected)


def test_a_0_dim_tensor_is_a_value():
    written = autobit.zeros(3).scatter(0, autobit.tensor([0, 2]), value=autobit.tensor(5))
    assert written.tolist() == [5, 0, 5]
