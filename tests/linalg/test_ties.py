"""Derivatives of factorizations where values are equal or zero."""

import numpy as np
import pytest

import autobit as ab
from autobit import linalg

KINDS = pytest.mark.parametrize("kind", [float, complex])
TURNED = pytest.mark.parametrize("turned", [False, True], ids=["diagonal", "turned"])


def noise(seed, shape, kind):
    real, imag = np.random.default_rng(seed).standard_normal((2, *shape))
    return real + 1j * imag if kind is complex else real


def matrix(values, shape, kind, turned, hermitian=False):
    """Rounding leaves the equal values of a turned matrix only nearly equal."""
    a = np.zeros(shape, kind)
    np.fill_diagonal(a, values)
    if not turned:
        return a
    left, right = (np.linalg.qr(noise(n, (size, size), kind)).Q for n, size in enumerate(shape))
    return left @ a @ (left if hermitian else right).conj().T


def weighted(x):
    return (x * ab.tensor(noise(7, x.shape, complex))).real.sum()


def projector(vectors):
    return vectors @ vectors.mH


def gradient(loss, a):
    x = ab.tensor(a, requires_grad=True)
    return ab.autograd.grad(loss(x), x)[0].numpy()


def assert_slopes(function, a, forward=True):
    """Both modes against central differences, along a direction that breaks every tie."""
    step, direction = 1e-6, noise(5, a.shape, complex if a.dtype.kind == "c" else float)

    def loss(x):
        return weighted(function(x))

    above, below = (loss(ab.tensor(a + h * direction)).item() for h in (step, -step))
    expected = pytest.approx((above - below) / (2 * step), rel=1e-6, abs=1e-8)
    assert np.vdot(gradient(loss, a), direction).real == expected
    if forward:
        assert ab.func.jvp(loss, (ab.tensor(a),), (ab.tensor(direction),))[1].item() == expected


def eigh(a):
    return linalg.eigh((a + a.mH) / 2)


def truncated(a, full):
    u, s, vh = linalg.svd(a, full)
    return u[:, :1] * s[0] @ vh[:1]


def test_top_singular_vector_of_a_rank_one_matrix():
    def loss(a):
        u = linalg.svd(a).U
        return u[0, 0] * u[1, 0]

    expected = np.zeros((3, 3))
    expected[1, 0] = 1 / 3
    np.testing.assert_allclose(gradient(loss, np.diag([3.0, 0, 0])), expected, atol=1e-12)


@KINDS
@TURNED
@pytest.mark.parametrize("shape", [(3, 3), (5, 3), (3, 4)], ids=str)
@pytest.mark.parametrize("values", [(3, 0, 0), (3, 1, 1), (3, 1, 0)], ids=str)
def test_unused_singular_values_may_be_equal_or_zero(values, shape, turned, kind):
    a = matrix(values, shape, kind, turned)
    assert_slopes(lambda a: projector(linalg.svd(a).U[:, :1]), a)
    assert_slopes(lambda a: projector(linalg.svd(a, False).Vh[:1].mH), a)
    assert_slopes(lambda a: truncated(a, True), a)
    assert_slopes(lambda a: truncated(a, False), a)
    assert_slopes(lambda a: linalg.matrix_norm(a, 2), a)
    assert_slopes(lambda a: linalg.svdvals(a).square().sum(), a)


@KINDS
@TURNED
@pytest.mark.parametrize("values", [(3, 0, 0), (3, 1, 1)], ids=str)
def test_unused_eigenvalues_may_be_equal(values, turned, kind):
    def top_of_eigh(a):
        values, vectors = eigh(a)
        return values[-1] * projector(vectors[:, -1:])

    def top_of_eig(a):
        values, vectors = linalg.eig(a)
        top = values.real.argmax().item()
        return values[top] * projector(vectors[:, top : top + 1])

    a = matrix(values, (3, 3), kind, turned, hermitian=True)
    assert_slopes(top_of_eigh, a)
    assert_slopes(top_of_eig, a)


@KINDS
@TURNED
@pytest.mark.parametrize("shape", [(3, 3), (5, 3)], ids=str)
def test_a_single_null_vector_has_a_derivative(shape, turned, kind):
    a = matrix((3, 2, 0), shape, kind, turned)
    assert_slopes(lambda a: projector(linalg.svd(a, False).Vh[2:].mH), a)


@KINDS
@TURNED
def test_a_loss_may_use_the_span_of_tied_vectors(turned, kind):
    def polar(a):
        u, _, vh = linalg.svd(a, False)
        return u @ vh

    for values in (3, 1, 1), (3, 0, 0):
        a = matrix(values, (3, 3), kind, turned, hermitian=True)
        assert_slopes(lambda a: projector(eigh(a).eigenvectors[:, :2]), a, forward=False)
        assert_slopes(lambda a: projector(linalg.svd(a).U[:, 1:]), a, forward=False)
    assert_slopes(polar, matrix((2, 2, 2), (4, 3), kind, turned), forward=False)


@KINDS
@TURNED
def test_what_is_built_on_singular_values_allows_ties(turned, kind):
    a = matrix((3, 2, 2, 1), (5, 4), kind, turned)
    b = ab.tensor(noise(3, (5, 2), kind))
    for function in linalg.pinv, linalg.cond, lambda a: linalg.lstsq(a, b).solution:
        assert_slopes(function, a)
    assert_slopes(lambda a: linalg.matrix_norm(a, "nuc"), a)


def _rebuilt_by_svd(a):
    u, s, vh = linalg.svd(a, False)
    return u * s @ vh


def _rebuilt_by_eigh(a):
    values, vectors = eigh(a)
    return vectors * values @ vectors.mH


@KINDS
@pytest.mark.parametrize("values", [(3, 0, 0), (3, 1, 1)], ids=str)
@pytest.mark.parametrize(
    "function",
    [
        lambda a: projector(linalg.svd(a).U[:, 1:2]),
        lambda a: projector(eigh(a).eigenvectors[:, :1]),
        lambda a: projector(linalg.eig(a).eigenvectors[:, 1:2]),
        lambda a: eigh(a).eigenvectors.abs().square(),
        _rebuilt_by_svd,
        _rebuilt_by_eigh,
        lambda a: _rebuilt_by_eigh(a).sum(),
    ],
)
def test_a_tie_that_matters_gives_no_finite_number(function, values, kind):
    a = matrix(values, (3, 3), kind, False)
    assert not np.isfinite(gradient(lambda a: weighted(function(a)), a)).all()
    direction = ab.tensor(noise(5, a.shape, kind))
    assert not ab.func.jvp(function, (ab.tensor(a),), (direction,))[1].isfinite().all()


def test_values_a_rounding_apart_count_as_tied():
    a = np.diag([3, 1, np.nextafter(1, 2)])
    assert np.isnan(gradient(lambda a: weighted(_rebuilt_by_eigh(a)), a)).any()


def test_ties_under_vmap_and_compile():
    def slope(a):
        return ab.func.grad(lambda a: truncated(a, False)[1, 0])(a)

    stack = ab.tensor(np.stack([np.diag([3.0, 0, 0]), np.diag([3.0, 1, 1])]))
    expected = np.zeros((2, 3, 3))
    # For values s and t, the entry moves by s * s / (s * s - t * t), and s * t / (s * s - t * t).
    expected[:, 1, 0], expected[1, 0, 1] = (1, 9 / 8), 3 / 8
    np.testing.assert_allclose(ab.vmap(slope)(stack).numpy(), expected, atol=1e-12)
    compiled = ab.compile(slope, fullgraph=True)
    for at in 0, 1, 0, 1:
        np.testing.assert_allclose(compiled(stack[at].clone()).numpy(), expected[at], atol=1e-12)


@KINDS
@TURNED
@pytest.mark.parametrize("values", [(3, 0, 0), (3, 1, 0)], ids=str)
def test_second_derivative_through_a_vector_beside_a_tie_is_not_made_up(values, turned, kind):
    x = ab.tensor(matrix(values, (4, 3), kind, turned), requires_grad=True)
    (first,) = ab.autograd.grad(weighted(truncated(x, False)), x, create_graph=True)
    assert first.isfinite().all()
    assert not ab.autograd.grad(weighted(first), x)[0].isfinite().all()


@KINDS
@TURNED
def test_spectral_norm_has_a_second_derivative_beside_a_tie(turned, kind):
    def slope(a):
        a = a if a.requires_grad else a.clone().requires_grad_()
        return ab.autograd.grad(linalg.matrix_norm(a, 2), a, create_graph=True)[0]

    assert_slopes(slope, matrix((3, 0, 0), (4, 3), kind, turned), forward=False)


@KINDS
def test_qr_has_a_derivative_in_the_columns_before_a_zero_pivot(kind):
    a = noise(0, (4, 3), kind) * [1, 0, 0]
    assert_slopes(lambda a: linalg.qr(a).Q[:, 0], a)
    assert_slopes(lambda a: linalg.qr(a).R[0, 0], a, forward=False)
    assert np.isnan(gradient(lambda a: weighted(ab.matmul(*linalg.qr(a))), a)).any()


@KINDS
def test_lu_has_a_derivative_at_a_last_pivot_of_zero(kind):
    a = np.array([[4, 2, 6], [2, 3, 5], [1, 1, 2]], kind)
    assert linalg.lu_factor_ex(ab.tensor(a)).info == 3
    assert_slopes(lambda a: linalg.lu_factor_ex(a).LU, a)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: linalg.inv_ex(a).inverse,
        lambda a: linalg.solve_ex(a, ab.ones(2, dtype=a.dtype)).result,
        lambda a: linalg.cholesky_ex((a + a.mT) / 2).L,
        lambda a: linalg.slogdet(a).logabsdet,
        lambda a: linalg.cond(a, "fro"),
        ab.logdet,
    ],
)
def test_a_singular_matrix_that_the_loss_ignores_spreads_no_nan(function):
    stack = np.array([[[2.0, 1], [0.5, 3]], [[1, 0], [0, 0]]])
    assert not gradient(lambda a: function(a)[0].sum(), stack)[1].any()
    assert_slopes(lambda a: function(a)[0], stack)


@pytest.mark.parametrize("function", [ab.logdet, lambda a: linalg.inv_ex(a).inverse.sum()])
def test_a_singular_matrix_that_the_loss_uses_gives_no_finite_number(function):
    assert not np.isfinite(gradient(function, np.ones((2, 2)))).any()


@KINDS
@TURNED
@pytest.mark.parametrize("shape", [(6, 5), (4, 3), (3, 5)], ids=str)
def test_svd_lowrank_may_ask_for_more_than_the_rank(shape, turned, kind):
    def top(a):
        ab.manual_seed(0)
        u, s, v = ab.svd_lowrank(a, 3)
        return u[:, :1] * s[0] @ v[:, :1].mH

    assert_slopes(top, matrix((3, 0, 0, 0, 0), shape, kind, turned))


def test_a_constant_row_leaves_the_other_correlations_their_gradient():
    a = noise(0, (3, 5), float)
    a[2] = 1
    assert_slopes(lambda a: ab.corrcoef(a)[0, 1], a)
    assert ab.corrcoef(ab.tensor(a))[2].isnan().all()
    assert np.isnan(gradient(lambda a: ab.corrcoef(a)[0, 2], a)[2]).all()


def test_a_singular_matrix_leaves_the_other_condition_numbers_their_gradient():
    assert_slopes(lambda a: linalg.cond(a)[0], np.array([[[2.0, 1], [0.5, 3]], [[1, 0], [0, 0]]]))
