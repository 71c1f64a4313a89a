"""Products, pointwise ops and sums read a large operand through its bits, without a copy of it."""

import itertools
import tracemalloc

import numpy as np
import pytest

import autobit
from autobit.testing.checks.disguises import twin
from autobit.testing.samples import shown

PAIRINGS = list(itertools.product(range(4), repeat=2))


def whole_numbers(shape, seed=0):
    real, imag = np.random.default_rng(seed).integers(-3, 4, (2, *shape))
    return autobit.from_numpy((real + 1j * imag).astype("complex64"))


def peak_bytes(function, *operands):
    function(*operands)  # plans and loops are made on the first call
    tracemalloc.start()
    try:
        function(*operands)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


# An operand of up to 128 x 128 elements may be conjugated whole, and a larger one by panels.
@pytest.mark.parametrize(
    ("left", "right"),
    [
        ((128, 128), (128, 128)),
        ((129, 128), (128, 128)),
        ((128, 128), (128, 129)),
        ((130, 128), (128, 129)),
        ((5, 6007), (6007, 3)),
        ((1, 17000), (17000, 1)),
        ((17000,), (17000, 2)),
        ((9, 45, 47), (9, 47, 43)),
        ((2, 1, 150, 61), (9, 61, 31)),
        ((9, 1, 40, 61), (1, 9, 61, 31)),
        ((3, 70, 128), (128, 129)),
        ((300, 128), (2, 128, 65)),
    ],
)
def test_products_through_every_pairing_of_bits(left, right):
    a, b = whole_numbers(left), whole_numbers(right, 1)
    expected = shown(a) @ shown(b)
    for a_bits, b_bits in PAIRINGS:
        actual = shown(twin(a, a_bits) @ twin(b, b_bits))
        assert np.array_equal(actual, expected), (a_bits, b_bits)


@pytest.mark.parametrize(
    ("left", "right"), [((600, 600), (600, 4)), ((4, 600), (600, 600)), ((40, 9000), (9000, 40))]
)
def test_a_product_does_not_materialise_a_large_operand(left, right):
    a, b = whole_numbers(left), whole_numbers(right)
    for a_bits, b_bits in PAIRINGS:
        peak = peak_bytes(autobit.matmul, twin(a, a_bits), twin(b, b_bits))
        assert peak < 8 * max(a.numel(), b.numel()) / 3, (a_bits, b_bits)


@pytest.mark.parametrize("bits", [1, 2, 3])
@pytest.mark.parametrize(
    ("function", "results"),
    [
        (lambda x: x * x, 1),
        (lambda x: x.exp(), 1),
        (lambda x: x.add_(1), 0),
        (lambda x: x.sum(), 0),
        (lambda x: x.sum(0), 0),
        (lambda x: x.imag.amax(1), 0),
    ],
)
def test_nor_do_pointwise_ops_and_reductions(function, results, bits):
    x = twin(whole_numbers((500, 500)), bits)
    assert peak_bytes(function, x) < 8 * x.numel() * (results + 0.1)
