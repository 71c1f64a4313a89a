"""Sparse tensors give what NumPy gives for the dense ones, and refuse the rest."""

import numpy as np
import pytest
import scipy.sparse
import scipy.special

import autobit
from autobit import sparse
from autobit.autograd import gradcheck
from autobit.nn import functional as F

PLACES = [[2, 0, 2, 0, 2], [3, 1, 0, 2, 3]]  # out of order, with one place twice and an empty row
VALUES = np.array([1 + 2j, -2 + 1j, 3 - 1j, 0.5j + 1, 2 - 3j])
A = scipy.sparse.coo_array((VALUES, PLACES), (3, 4)).toarray()
B = np.array([[0, 2, 0, 1j], [1, 0, 0, 0], [3, 0, 0, 0]])
X = np.arange(8).reshape(4, 2) * (1 - 0.5j)
CUBE = np.arange(24.0).reshape(2, 3, 4) * (np.arange(24).reshape(2, 3, 4) % 5 < 2)
LAYOUTS = [autobit.sparse_coo, autobit.sparse_csr, autobit.sparse_csc]
T = autobit.tensor


def matrix(layout=autobit.sparse_coo, values=VALUES):
    return autobit.sparse_coo_tensor(PLACES, autobit.as_tensor(values).clone(), (3, 4)).to_sparse(
        layout=layout
    )


def check(result, expected):
    assert result.shape == np.shape(expected)
    np.testing.assert_allclose(result.to_dense().numpy(force=True), expected, atol=1e-12)


CASES = {
    "itself": (lambda a, b: a.clone().detach().cpu(), A),
    "t": (lambda a, b: a.t(), A.T),
    "mH": (lambda a, b: a.mH, A.conj().T),
    "T.T": (lambda a, b: a.T.permute(1, 0), A),
    "real": (lambda a, b: a.real, A.real),
    "matmul": (lambda a, b: a @ T(X), A @ X),
    "real dense": (lambda a, b: a @ T(X.real), A @ X.real),
    "bit views": (lambda a, b: a.conj() @ T(X).conj().neg_view(), -(A @ X).conj()),
    "mv": (lambda a, b: a.mv(T(X)[:, 1]), A @ X[:, 1]),
    "dense first": (lambda a, b: T(X).T @ a.t(), X.T @ A.T),
    "vector first": (lambda a, b: T(B[:, 0]) @ a, B[:, 0] @ A),
    "dense batch": (lambda a, b: a @ T(CUBE).mT, A @ CUBE.swapaxes(1, 2)),
    "sparse batch": (
        lambda a, b: autobit.bmm(autobit.stack([a.to_sparse(), b.to_sparse()]), T(CUBE).mT),
        np.stack([A, B]) @ CUBE.swapaxes(1, 2),
    ),
    "spmm": (lambda a, b: autobit.spmm(a, T(X)) + autobit.dsmm(a, T(X)), 2 * A @ X),
    "sparse by sparse": (lambda a, b: sparse.mm(a, b.t()), A @ B.T),
    "addmm": (lambda a, b: autobit.addmm(T(X[0]), a, T(X), beta=2, alpha=3), 2 * X[0] + 3 * A @ X),
    "sparse input": (lambda a, b: F.linear(a, T(X.T), T(X[1])), A @ X + X[1]),
    "sparse weight": (lambda a, b: F.linear(T(CUBE), a), CUBE @ A.T),
    "sampled": (
        lambda a, b: sparse.sampled_addmm(a, T(X[:3]), T(X.T), beta=2),
        2 * A + X[:3] @ X.T * (A != 0),
    ),
    "solve": (
        lambda a, b: sparse.spsolve(
            a @ b.t() + sparse.spdiags(T([1.0] * 3), T([0]), (3, 3)).to(a), T(X[:3])
        ),
        np.linalg.solve(A @ B.T + np.eye(3), X[:3]),
    ),
    "add": (lambda a, b: a.add(b, alpha=2) - a * 3, 2 * B - 2 * A),
    "add dense": (lambda a, b: T(B) - a, B - A),
    "mul": (lambda a, b: a * b, A * B),
    "mul itself": (lambda a, b: a * a, A * A),
    "mul dense": (lambda a, b: T(X[:3, :1]) * a / 2, X[:3, :1] * A / 2),
    "nonlinear": (lambda a, b: -abs(a.sin() ** 2), -abs(np.sin(A) ** 2)),
    "in place": (lambda a, b: a.clone().mul_(2).add_(b).tanh_(), np.tanh(2 * A + B)),
    "into dense": (lambda a, b: T(B).add_(a, alpha=2), B + 2 * A),
    "sum": (lambda a, b: a.sum(), A.sum()),
    "sum rows": (lambda a, b: sparse.sum(a, 0), A.sum(0)),
    "sum keepdim": (lambda a, b: a.sum(1, keepdim=True), A.sum(1, keepdims=True)),
    "mask": (lambda a, b: T(B + 1).sparse_mask(a), (B + 1) * (A != 0)),
    "index_select": (lambda a, b: a.index_select(1, T([3, 0, 3])), A[:, [3, 0, 3]]),
    "row": (lambda a, b: a[-1], A[-1]),
    "element": (lambda a, b: a[2, 3], A[2, 3]),
    "slices": (lambda a, b: a[1:, ::3], A[1:, ::3]),
    "rows": (lambda a, b: a[[2, 0]], A[[2, 0]]),
    "cat": (lambda a, b: autobit.cat([a, b], dim=1), np.hstack([A, B])),
    "stack": (lambda a, b: autobit.stack([a, b], 2), np.stack([A, B], 2)),
    "zeros_like": (lambda a, b: autobit.zeros_like(a) @ T(X), np.zeros((3, 2))),
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("name", CASES)
def test_values(name, layout):
    function, expected = CASES[name]
    check(function(matrix(layout), T(B).to_sparse(layout=layout)), expected)


@pytest.mark.slow
@pytest.mark.parametrize("name", sorted(CASES.keys() - {"itself"}))
def test_gradients_agree_with_finite_differences(name):
    def function(values):
        return CASES[name][0](matrix(values=values), T(B).to_sparse()).to_dense()

    assert gradcheck(function, [T(VALUES).requires_grad_()])


def test_compressed_parts_are_scipys():
    csr, csc = scipy.sparse.csr_array(A), scipy.sparse.csc_array(A)
    a, b = matrix().to_sparse_csr(), T(A).to_sparse_csc()
    parts = a.crow_indices(), a.col_indices(), a.values()
    parts += b.ccol_indices(), b.row_indices(), b.values()
    for part, expected in zip(
        parts, (csr.indptr, csr.indices, csr.data, csc.indptr, csc.indices, csc.data)
    ):
        check(part, expected)
    check(autobit.sparse_csr_tensor(T(csr.indptr), T(csr.indices), csr.data), A)
    check(autobit.sparse_csc_tensor(csc.indptr, csc.indices, csc.data, (3, 4)), A)
    assert a.t().layout is autobit.sparse_csc
    places = autobit._convert_indices_from_csr_to_coo(a.crow_indices(), a.col_indices())
    check(places, np.nonzero(A))
    check(autobit._convert_indices_from_coo_to_csr(places[0], 3), csr.indptr)


def test_questions_about_the_layout():
    a = matrix()
    assert (a.numel(), autobit.numel(a), len(a), a.dim(), a.size(1)) == (12, 12, 3, 2, 4)
    assert (a.is_sparse, a.is_sparse_csr, a.is_complex()) == (True, False, True)


def test_a_result_has_indices_of_its_own():
    a = matrix()
    (a * 2)._indices().zero_()
    check(a, A)


def test_coalescing():
    a = matrix()
    assert (a.is_coalesced(), a._nnz(), a.coalesce()._nnz()) == (False, 5, 4)
    check(a.coalesce().indices(), np.nonzero(A))
    with pytest.raises(RuntimeError, match="coalesce"):
        a.values()
    check(a._coalesced_(True).sin(), np.sin(A))  # a false claim changes no value
    check(F.relu(autobit.sparse_coo_tensor([[0, 0]], [3.0, -1.0]), True), [2])
    check(autobit.sparse_coo_tensor([[0, 0]], [0.6, 0.6]).long(), [1])
    check(autobit.sparse_coo_tensor([[0, 0]], [True, True]).float(), [1])


@pytest.mark.parametrize("sparse_dim", [1, 2, 3])
def test_dense_dimensions(sparse_dim):
    a = T(CUBE).to_sparse(sparse_dim)
    assert (a.sparse_dim(), a.dense_dim()) == (sparse_dim, 3 - sparse_dim)
    check(a[1, :, 2], CUBE[1, :, 2])
    check(a * T(CUBE[0]) + a, CUBE * CUBE[0] + CUBE)
    for dim in range(3):
        check(sparse.sum(a, dim), CUBE.sum(dim))
        check(autobit.cat([a, a * 2], dim), np.concatenate([CUBE, CUBE * 2], dim))
        check(a.index_select(dim, T([1, 1, 0])), CUBE.take([1, 1, 0], dim))


def test_softmax_leaves_out_what_is_not_stored():
    a, stored = matrix(values=VALUES.real * 300), A != 0
    expected = np.zeros((3, 4))
    expected[::2] = scipy.special.softmax(np.where(stored, A.real * 300, -np.inf)[::2], 1)
    check(sparse.softmax(a, 1), expected)
    check(sparse.log_softmax(a / 300, 0)[:, 1], [0, 0, 0])
    values = T(VALUES.real).requires_grad_()
    assert gradcheck(lambda x: sparse.softmax(matrix(values=x), 1).to_dense(), [values])


@pytest.mark.parametrize("reduce", ["mean", "amax", "amin"])
def test_other_reductions_of_a_product(reduce):
    a, x = A.real, X.real - 3
    rows = [(row[:, None] * x)[row != 0] for row in a]
    expected = [getattr(np, reduce)(x, 0) if len(x) else [0, 0] for x in rows]
    check(sparse.mm(T(a).to_sparse_csr(), T(x), reduce), expected)


def test_diagonals_and_older_constructors():
    data, offsets = np.arange(1.0, 13).reshape(3, 4), [0, -1, 2]
    expected = scipy.sparse.dia_array((data, offsets), (3, 4)).toarray()
    check(sparse.spdiags(T(data), T(offsets), (3, 4), autobit.sparse_csr), expected)
    a = sparse.DoubleTensor(T(PLACES), T(VALUES.real), autobit.Size([3, 4]))
    check(a, A.real)
    assert a.type() == "torch.sparse.DoubleTensor"
    assert isinstance(a.float(), sparse.FloatTensor)
    assert not isinstance(a, sparse.FloatTensor)
    check(sparse.FloatTensor(2, 3), np.zeros((2, 3)))
    assert "size=(3, 4), nnz=5" in f"{a}"


@pytest.mark.parametrize(
    "build",
    [
        lambda: autobit.sparse_coo_tensor([[0], [4]], [1.0], (3, 4)),
        lambda: autobit.sparse_coo_tensor([[-1], [0]], [1.0], (3, 4)),
        lambda: autobit.sparse_coo_tensor([[0], [0]], [1.0, 2.0], (3, 4)),
        lambda: autobit.sparse_csr_tensor([0, 2, 1], [0], [1.0], (2, 2)),
        lambda: autobit.sparse_csr_tensor([0, 1, 5], [0], [1.0], (2, 2)),
        lambda: autobit.sparse_csr_tensor([0, 1], [0], [1.0], (2, 2)),
        lambda: autobit.sparse_csc_tensor([0, 1, 1], [2], [1.0], (2, 2)),
        sparse.check_sparse_tensor_invariants()(
            lambda: autobit.sparse_csr_tensor([0, 2], [1, 0], [1.0, 2.0])
        ),
    ],
)
def test_bad_indices_raise(build):
    with pytest.raises(RuntimeError, match=r"sparse_c.._tensor"):
        build()


@pytest.mark.parametrize("view", [lambda x: x, lambda x: x.data, lambda x: x.numpy()])
def test_a_write_to_the_indices_is_seen(view):
    places = T([[0, 1], [0, 1]])
    a, x = autobit.sparse_coo_tensor(places, [2.0, 3.0], (2, 2)), T([1.0, 10.0])
    check(a @ x, [2, 30])
    view(places)[1, 0] = 1
    check(a @ x, [20, 30])
    view(places)[1, 0] = 10**9
    with pytest.raises(RuntimeError, match="index 1000000000"):
        a @ x


@pytest.mark.parametrize(
    "call",
    [
        lambda a: a.exp(),
        lambda a: a + 1,
        lambda a: 1 / a,
        lambda a: a == a,
        lambda a: a.view(-1),
        lambda a: a.numpy(),
        lambda a: a.tolist(),
        lambda a: a.stride(),
        lambda a: a.to("meta"),
        lambda a: a[None],
        lambda a: np.asarray(a),
        lambda a: autobit.ones_like(a),
        lambda a: autobit.ones(3, 4).copy_(a),
        lambda a: autobit.cat([a, autobit.ones(3, 4)]),
        lambda a: autobit.neg(autobit.ones(3, 4), out=a),
        lambda a: autobit.linalg.svd(a),
        lambda a: autobit.vmap(autobit.sum)(a),
        lambda a: autobit.func.grad(autobit.sum)(a),
        lambda a: F.softmax(a, 1),
        lambda a: F.dropout(a),
    ],
)
def test_the_rest_is_refused(call):
    with pytest.raises(NotImplementedError, match=r"to_dense\(\)"):
        call(matrix(values=VALUES.real).float())


@pytest.mark.parametrize("p", [0, 1, 2, 3, np.inf])
def test_norms_add_repeated_entries_first(p):
    expected = np.linalg.norm(A.ravel(), p)
    check(autobit.native_norm(matrix(), p), expected)
    check(matrix(autobit.sparse_csr).norm(p, (0, 1), True), [[expected]])
    check(autobit.norm(autobit.zeros(2).to_sparse(), p), 0)


@pytest.mark.parametrize("options", [{"dim": 0}, {"p": -1}, {"p": "nuc"}])
def test_norms_that_are_not_of_the_entries_alone_are_refused(options):
    with pytest.raises(NotImplementedError, match="to_dense"):
        matrix().norm(**options)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_a_dense_result_can_be_written_to_out(layout):
    out = autobit.zeros(3, 2, dtype=autobit.complex128)
    assert autobit.matmul(matrix(layout), T(X), out=out) is out
    check(out, A @ X)
    with pytest.raises(NotImplementedError, match="sparse result"):
        autobit.neg(matrix(layout), out=out)
    check(out, A @ X)
