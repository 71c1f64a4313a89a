"""Linear algebra. A factorization is checked by quantities that ignore phase and pivoting."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.linalg
from numpy import linalg as nl

import autobit as ab
from autobit import linalg as la
from autobit.testing.opinfo import ALL, COMPLEX, OpInfo, Sample
from autobit.testing.tables import calls, refusals

_DTYPES = (ab.float32, ab.float64, *COMPLEX)
_S, _TALL, _WIDE, _B = (2, 3, 3), (4, 2), (2, 3), (3, 2)
# One matrix, the smallest, two batch dimensions, an empty batch, and empty matrices.
_SQUARES = _S, (3, 3), (1, 1), (2, 1, 2, 2), (0, 2, 2), (2, 0, 0)
_OBLONGS = _TALL, _WIDE, (2, 3, 2), (2, 1, 3), (0, 3, 2), (3, 0), (0, 3)
_SQUARE_ROWS = [[shape] for shape in _SQUARES]
_SHAPES = [[shape] for shape in (_S, *_OBLONGS, *_SQUARES[1:])]
_SIDES = ((), 2), ((2,), 1), ((), 0), ((2, 3), 1)  # a batch and a number of columns
_FACTORS_MUST_FIT = {"largest": "it is checked by the product of factors, which do not fit"}


def _op(name: str, reference: Any, *rows: Any, tensors: int = 1, **options: Any) -> OpInfo:
    return OpInfo(name, calls(*rows, tensors=tensors), reference, _DTYPES, **options)


def _regular(
    name: str, reference: Any, *, sides: bool = False, shapes: Any = _SQUARES, **options: Any
) -> OpInfo:
    """An op on well-conditioned matrices. The right-hand `sides` broadcast both ways, or not."""

    def samples(make: Any) -> Iterator[Sample]:
        for shape, (batch, columns) in zip(shapes, itertools.cycle(_SIDES)):
            a = make.of(make(shape)._array + 6 * np.eye(shape[-1]))
            yield Sample(a, make((*batch, shape[-1], columns))) if sides else Sample(a)

    return OpInfo(name, samples, reference, _DTYPES, eager_in=ALL, **options)


def _h(a: Any) -> Any:
    return a.conj().mT


def _gram(a: Any) -> Any:
    return a @ _h(a)


def _same(a: Any) -> Any:
    return a


def _weighted(values: Any, vectors: Any) -> Any:
    return (vectors * values[..., None, :]) @ _h(vectors)


def _svd_product(a: Any) -> Any:
    u, s, vh = la.svd(a)
    return (u[..., : s.shape[-1]] * s[..., None, :]) @ vh[..., : s.shape[-1], :]


def _legacy_svd_product(a: Any) -> Any:
    u, s, v = a.svd()
    return (u * s[..., None, :]) @ v.mH


def _product(first: Any, *rest: Any) -> Any:
    return first @ _product(*rest) if rest else first


def _no_info(a: Any) -> Any:
    return np.zeros(a.shape[:-2], np.int32)


def _by_cholesky(a: Any, b: Any) -> Any:
    return nl.solve(_gram(np.tril(a)), b)


def _by_ldl(factor: Any) -> Any:
    def solve(a: Any, b: Any) -> Any:
        packed, pivots = factor((a / 2 + a.mT / 2).detach())[:2]
        return la.ldl_solve(packed, pivots, b.detach())

    return solve


def _ldl(name: str, factor: Any, **options: Any) -> OpInfo:
    options |= {"function": _by_ldl(factor), "differentiable": False}
    return _regular(name, lambda a, b: nl.solve((a + a.mT) / 2, b), sides=True, **options)


def _einsum(variant: str, equation: str, *shapes: Any, **options: Any) -> OpInfo:
    def samples(make: Any) -> list[Sample]:
        return [Sample(equation, *map(make, shapes))]

    return OpInfo("einsum", samples, np.einsum, _DTYPES, variant=variant, **options)


def _hermitian(function: Any) -> Any:
    return lambda a: function(a / 2 + _h(a) / 2)


def _reflections(a: Any, tau: Any) -> Any:
    vectors = (np.tril(a, -1) + np.eye(*a.shape)).T
    return _product(*(np.eye(len(a)) - t * np.outer(v, v.conj()) for t, v in zip(tau, vectors)))


def _chain(make: Any) -> list[Sample]:
    return [Sample([make(3), make(_B), make(_WIDE), make(_B)])]


OPINFOS = [
    _einsum("batched", "...ij,...kj->...ki", (2, 1, 2, 3), (2, 4, 3)),
    _einsum(
        "chain",
        "iij,jk,kl,m",
        (2, 2, 3),
        (1, 2),
        (2, 3),
        (2,),
        range_limits={"largest": "each partial product must fit"},
    ),
    _op(
        "tensordot",
        np.tensordot,
        [_S, _B, ([1, 0], [0, 1])],
        [_S, _B, 1],
        [_B, 2, 0],
        [(2, 0), (0, 3), 1],
        tensors=2,
    ),
    _op("inner", np.inner, [_S, _WIDE], [(), _B], [(2, 0), (3, 0)], tensors=2),
    _op("kron", np.kron, [_S, _B], [(), 2], [(0, 2), _B], tensors=2),
    _op("cross", np.cross, [_WIDE, _WIDE], tensors=2),
    _op("linalg.cross", np.cross, [_WIDE, (1, 3)], [3, 3], [(0, 3), (1, 3)], tensors=2),
    _op("linalg.vecdot", np.vecdot, [_S, 3], [(2, 1, 2), _B], [(2, 0), 0], tensors=2),
    _op("addr", lambda x, a, b: x + np.outer(a, b), [_B, 3, 2], tensors=3),
    _op(
        "addbmm",
        lambda x, a, b: x + (a @ b).sum(0),
        [(3, 3), _S, _S],
        [2, (2, 3, 1), (2, 1, 2)],
        [_B, (0, 3, 1), (0, 1, 2)],
        tensors=3,
    ),
    _op("chain_matmul", _product, [_B, _WIDE, _B], tensors=3),
    OpInfo("linalg.multi_dot", _chain, nl.multi_dot, _DTYPES),
    _op("linalg.vander", lambda x: np.vander(x, increasing=True), [3], eager_in=COMPLEX),
    _op(
        "vander",
        np.vander,
        *([3], [2, 4], [3, 2, True], [2, 0], [0]),
        errors=refusals(([(2, 2)], RuntimeError, "one-dim"), ([2, -1], RuntimeError, "negative")),
        eager_in=COMPLEX,
    ),
    _op("linalg.diagonal", nl.diagonal, [_S], view="always"),
    _op("cov", np.cov, [(2, 4)]),
    _op("corrcoef", np.corrcoef, [(2, 4)]),
    _op("dist", lambda a, b: nl.norm(a - b), [_B, 2], tensors=2),
    _op(
        "cdist",
        lambda a, b: nl.norm(a[..., None, :] - b, axis=-1),
        [_B, _TALL],
        [(2, 1, 2), _B],
        [(0, 2), _B],
        tensors=2,
    ),
    _op("linalg.norm", nl.norm, [_S], [_B, "nuc"], [_B, 1], [3, 3], eager_in=ALL),
    _op(
        "linalg.vector_norm",
        lambda x, p: nl.vector_norm(x, ord=p),
        [_B, 3],
        [_S, np.inf],
        [3, -1],
        [(0, 2), 2],
    ),
    _op(
        "linalg.matrix_norm",
        lambda a, p: nl.matrix_norm(a, ord=p),
        [_S, 2],
        [_B, -np.inf],
        [(2, 2, 3), "nuc"],
        [_WIDE, -2],
        [(0, 2, 3), "fro"],
        eager_in=ALL,
    ),
    _regular("linalg.cond", nl.cond, shapes=_SQUARES[:-1]),
    _regular("linalg.solve", nl.solve, sides=True),
    _regular("linalg.solve_ex", lambda a, b: (nl.solve(a, b), _no_info(a)), sides=True),
    _regular("linalg.inv", nl.inv, aliases=("inverse",)),
    _regular("linalg.inv_ex", lambda a: (nl.inv(a), _no_info(a))),
    _regular(
        "linalg.tensorinv", nl.inv, shapes=_SQUARES[1:3], function=lambda a: la.tensorinv(a, 1)
    ),
    _op("linalg.tensorsolve", nl.tensorsolve, [(2, 1, 2), (2, 1)], tensors=2, eager_in=ALL),
    _regular(
        "linalg.solve_triangular",
        lambda a, b: nl.solve(np.tril(a), b),
        sides=True,
        function=lambda a, b, out=None: la.solve_triangular(a, b, upper=False, out=out),
    ),
    _regular(
        "triangular_solve",
        lambda a, b: nl.solve(np.triu(a), b),
        sides=True,
        function=lambda a, b: b.triangular_solve(a).solution,
    ),
    _regular(
        "cholesky_solve", _by_cholesky, sides=True, function=lambda a, b: b.cholesky_solve(a.tril())
    ),
    _regular(
        "cholesky_inverse",
        lambda a: _by_cholesky(a, np.eye(a.shape[-1])),
        function=lambda a: a.tril().cholesky_inverse(),
    ),
    *[
        _regular(name, _hermitian(nl.cholesky), function=_hermitian(function))
        for name, function in {
            "linalg.cholesky": la.cholesky,
            "linalg.cholesky_ex": lambda a: la.cholesky_ex(a).L,
            "cholesky": lambda a: a.cholesky(True).mH.resolve_conj().clone(),
        }.items()
    ],
    *[
        _regular(name, nl.solve, sides=True, function=function)
        for name, function in {
            "linalg.lu_factor": lambda a, b: la.lu_solve(*la.lu_factor(a), b),
            "linalg.lu_solve": lambda a, b: la.lu_solve(*la.lu_factor(a.mH), b, adjoint=True),
            "lu_solve": lambda a, b: b.lu_solve(*a.lu()),
        }.items()
    ],
    *[
        _op(name, _same, *_SHAPES, function=function, eager_in=ALL, range_limits=_FACTORS_MUST_FIT)
        for name, function in {
            "linalg.lu": lambda a: _product(*la.lu(a)),
            "linalg.lu_factor_ex": lambda a: _product(*ab.lu_unpack(*la.lu_factor_ex(a)[:2])),
            "lu": lambda a: _product(*ab.lu_unpack(*a.lu())),
            "lu_unpack": lambda a: _product(*ab.lu_unpack(*la.lu_factor(a))),
            "linalg.svd": _svd_product,
            "svd": _legacy_svd_product,
        }.items()
    ],
    _ldl("linalg.ldl_factor", la.ldl_factor),
    _ldl("linalg.ldl_factor_ex", la.ldl_factor_ex),
    _ldl("linalg.ldl_solve", la.ldl_factor),
    _regular("linalg.det", nl.det, aliases=("det",)),
    _regular("linalg.slogdet", lambda a: tuple(nl.slogdet(a)), aliases=("slogdet",)),
    _regular("logdet", lambda a: np.log(nl.det(a))),
    _op("linalg.qr", lambda a: tuple(nl.qr(a)), *_SHAPES, eager_in=ALL),
    _op("qr", lambda a: tuple(nl.qr(a)), [_B], [(2, 2, 3)], eager_in=ALL),
    _op(
        "geqrf",
        lambda a: nl.qr(a).Q,
        [_B],
        [_S],
        [(0, 3, 2)],
        function=lambda a: ab.orgqr(*a.detach().geqrf()),
        differentiable=False,
        eager_in=ALL,
    ),
    _op(
        "linalg.householder_product",
        lambda a, tau: _reflections(a, tau)[:, :2],
        [_B, 2],
        tensors=2,
        aliases=("orgqr",),
        eager_in=ALL,
    ),
    _op("ormqr", lambda a, tau, x: _reflections(a, tau) @ x, [_B, 2, _B], tensors=3, eager_in=ALL),
    _op(
        "linalg.eigh",
        _hermitian(_same),
        *_SQUARE_ROWS,
        function=_hermitian(lambda a: _weighted(*la.eigh(a))),
        eager_in=ALL,
        range_limits=_FACTORS_MUST_FIT,
    ),
    _op(
        "linalg.eigvalsh",
        _hermitian(nl.eigvalsh),
        *_SQUARE_ROWS,
        function=_hermitian(la.eigvalsh),
        eager_in=ALL,
    ),
    _op(
        "linalg.eig",
        lambda a: _weighted(*nl.eig(a)) + 0j,
        *_SQUARE_ROWS,
        function=lambda a: _weighted(*la.eig(a)),
        eager_in=ALL,
        range_limits=_FACTORS_MUST_FIT,
    ),
    _op(
        "linalg.eigvals",
        lambda a: nl.trace(a @ a) + 0j,
        *_SQUARE_ROWS,
        function=lambda a: la.eigvals(a).square().sum(-1),
        eager_in=ALL,
    ),
    _op("linalg.svdvals", nl.svdvals, *_SHAPES, eager_in=ALL),
    _op("linalg.pinv", nl.pinv, *_SHAPES, eager_in=ALL),
    _op("pinverse", nl.pinv, [_TALL], [(2, 2, 3)], eager_in=ALL),
    _op(
        "linalg.matrix_rank",
        nl.matrix_rank,
        [_S],
        [_TALL],
        [(2, 1, 3)],
        [(0, 3, 2)],
        differentiable=False,
        eager_in=ALL,
    ),
    _op(
        "linalg.lstsq",
        lambda a, b: nl.pinv(a) @ b,
        [_TALL, (4, 3)],
        [_WIDE, (2, 1)],
        [(2, 3, 2), (1, 3, 1)],
        [(0, 3, 2), (0, 3, 1)],
        [(3, 0), _B],
        tensors=2,
        function=lambda a, b: la.lstsq(a, b).solution,
        eager_in=ALL,
    ),
    _op(
        "linalg.matrix_exp", scipy.linalg.expm, *_SQUARE_ROWS, aliases=("matrix_exp",), eager_in=ALL
    ),
    _op(
        "linalg.matrix_power",
        nl.matrix_power,
        [_S, 3],
        [_S, 0],
        [(0, 2, 2), 2],
        [(0, 0), 2],
        aliases=("matrix_power",),
    ),
    _op(
        "svd_lowrank",
        nl.svdvals,
        [_B],
        function=lambda a: ab.svd_lowrank(a, 2)[1],
        random=True,
        eager_in=ALL,
    ),
    _op(
        "pca_lowrank",
        lambda a: nl.svdvals(a - a.mean(0)),
        [_TALL],
        function=lambda a: ab.pca_lowrank(a)[1],
        random=True,
        eager_in=ALL,
    ),
]
