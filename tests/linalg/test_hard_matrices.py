"""Singular and non-finite matrices, and mixed real and complex factors."""

import numpy as np
import pytest

import autobit as ab
from autobit import linalg
from autobit.autograd import gradcheck, gradgradcheck


@pytest.mark.parametrize("scale", [1, 1 + 2j])
def test_det_has_two_derivatives_at_a_singular_matrix(scale):
    a = ab.tensor(np.array([[1.0, 2, 3], [2, 4, 6], [0, 1, 5]]) * scale, requires_grad=True)
    assert gradcheck(linalg.det, [a])
    assert gradgradcheck(linalg.det, [a])


def test_a_singular_matrix_is_refused_or_marked():
    a = ab.stack([ab.eye(2), ab.ones(2, 2)])
    with pytest.raises(linalg.LinAlgError, match=r"index \[1\] is singular"):
        linalg.inv(a)
    assert linalg.inv_ex(a).info.tolist() == [0, 2]
    assert linalg.cholesky_ex(a).info.tolist() == [0, 2]


@pytest.mark.parametrize("value", [np.nan, np.inf])
def test_non_finite_input_ends(value):
    a = ab.full((3, 3), value)
    for function in linalg.svd, linalg.eig, linalg.pinv:
        with pytest.raises(linalg.LinAlgError, match="non-finite"):
            function(a)
    for function in linalg.eigvalsh, linalg.matrix_exp, linalg.det:
        assert function(a).isnan().all()


def test_a_real_factor_joins_a_complex_one():
    x, z = ab.eye(2), ab.tensor([[1j, 2], [3, 4j]])
    for product in x @ z, z.mm(x), ab.einsum("ij,jk", x, z), ab.nn.functional.linear(z, x):
        assert product.tolist() == z.tolist()


@pytest.mark.parametrize(
    "vectors",
    [lambda a: linalg.eig(a)[1], lambda a: linalg.eigh(a + a.mH)[1], lambda a: linalg.svd(a)[0]],
)
def test_only_a_loss_that_ignores_the_phase_has_a_gradient(vectors):
    a = ab.tensor(np.array([[3 + 1j, 2 - 1j], [0.5j, -1]]), requires_grad=True)
    assert gradcheck(lambda a: vectors(a).abs(), [a])
    with pytest.raises(RuntimeError, match="depends on the phase"):
        (vectors(a) * (1 + 2j)).real.sum().backward()
