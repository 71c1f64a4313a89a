"""The matrix functions that are named `autobit.NAME`.

Those defined here are older than `linalg`, and differ from it in their arguments or results.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.autocast import in_float32, under_autocast
from autobit.core.base import layout_of
from autobit.core.shapes import Dims, as_int
from autobit.linalg import elimination, orthogonal, products, spectral
from autobit.linalg.contraction import einsum, inner, tensordot
from autobit.linalg.covariance import corrcoef, cov, pca_lowrank, svd_lowrank
from autobit.linalg.determinants import det, logdet, slogdet
from autobit.linalg.elimination import lu_unpack
from autobit.linalg.extreme_pairs import lobpcg
from autobit.linalg.functions import matrix_exp, matrix_power
from autobit.linalg.least_squares import pinv
from autobit.linalg.matrices import (
    Outs,
    as_system,
    check_matrices,
    fresh,
    identity_like,
    is_tracked,
)
from autobit.linalg.norms import cdist, dist, matrix_norm, vector_norm
from autobit.linalg.orthogonal import geqrf, householder_product as orgqr, ormqr
from autobit.linalg.products import addbmm, addr, chain_matmul, kron
from autobit.linalg.solving import inv as inverse, substituted
from autobit.ops.copies.writes import Out, deliver, deliver_all, in_place
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.reductions.numpy_keywords import numpy_keywords

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "addbmm",
    "addr",
    "cdist",
    "chain_matmul",
    "cholesky",
    "cholesky_inverse",
    "cholesky_solve",
    "corrcoef",
    "cov",
    "cross",
    "det",
    "dist",
    "einsum",
    "frobenius_norm",
    "geqrf",
    "inner",
    "inverse",
    "kron",
    "lobpcg",
    "logdet",
    "lu",
    "lu_solve",
    "lu_unpack",
    "matrix_exp",
    "matrix_power",
    "nuclear_norm",
    "orgqr",
    "ormqr",
    "pca_lowrank",
    "pinverse",
    "qr",
    "slogdet",
    "svd",
    "svd_lowrank",
    "tensordot",
    "triangular_solve",
    "vander",
]


class USV(NamedTuple):
    """The factors of `U @ diag(S) @ V.mH`."""

    U: Tensor
    S: Tensor
    V: Tensor


class TriangularSolution(NamedTuple):
    """A solution, and a copy of the matrices, broadcast like it."""

    solution: Tensor
    cloned_coefficient: Tensor


@numpy_keywords
def cross(input: Tensor, other: Tensor, dim: int | None = None, *, out: Out = None) -> Tensor:
    """`linalg.cross`, by default along the first dimension of size 3."""
    if dim is None:
        shape = layout_of("cross", input).shape
        dim = shape.index(3) if 3 in shape else -1
    return products.cross(input, other, dim=dim, out=out)


@under_autocast(in_float32)
def cholesky(input: Tensor, upper: bool = False, *, out: Out = None) -> Tensor:
    """`linalg.cholesky`."""
    return elimination.cholesky(input, upper=upper, out=out)


def _solve_by_factor(factor: Tensor, b: Tensor, upper: bool) -> Tensor:
    lower = factor.mH if upper else factor

    def solved(side: Tensor) -> Tensor:
        return substituted(lower.mH, substituted(lower, side, upper=False), upper=True)

    if not is_tracked(factor):
        return solved(b)
    # As in PyTorch, the factor's zero triangle gets the gradient that it has in `L @ L.mH`.
    dtype, lower, b = b._dtype, doubled(lower), doubled(b)
    other = lower.triu(1).nan_to_num(0, 0, 0)
    change = (other - other.detach()) @ lower.tril().mH
    return rounded_to(solved(b - (change + change.mH) @ solved(b)), dtype)


@under_autocast(in_float32)
def cholesky_solve(
    input: Tensor, input2: Tensor, upper: bool = False, *, out: Out = None
) -> Tensor:
    """The `X` with `A @ X = input`, where `input2` is the Cholesky factor of `A`."""
    factor, b = as_system("cholesky_solve", input2, input)
    return deliver("cholesky_solve", _solve_by_factor(factor, b, upper), out)


@under_autocast(in_float32)
def cholesky_inverse(input: Tensor, upper: bool = False, *, out: Out = None) -> Tensor:
    """The inverse of the matrix whose Cholesky factor is `input`."""
    check_matrices("cholesky_inverse", input, square=True)
    return deliver("cholesky_inverse", _solve_by_factor(input, identity_like(input), upper), out)


@under_autocast(in_float32)
def triangular_solve(
    input: Tensor,
    A: Tensor,
    upper: bool = True,
    transpose: bool = False,
    unitriangular: bool = False,
    *,
    out: Outs = None,
) -> TriangularSolution:
    """`linalg.solve_triangular` with the right-hand side first. `transpose` solves with `A.mT`."""
    a, b = as_system("triangular_solve", A, input)
    upper = bool(upper) != bool(transpose)
    x = substituted(a.mT if transpose else a, b, upper=upper, unit=bool(unitriangular))
    copy = a.expand(*x.shape[:-2], -1, -1).clone()
    return TriangularSolution(*deliver_all("triangular_solve", (x, copy), out))


@under_autocast(in_float32)
def lu(
    A: Tensor, pivot: bool = True, get_infos: bool = False, out: Outs = None
) -> tuple[Tensor, ...]:
    """`linalg.lu_factor_ex`, which leaves out `info` unless asked."""
    results = elimination.lu_factor_ex(A, pivot=pivot)
    return tuple(deliver_all("lu", results if get_infos else results[:2], out))


@under_autocast(in_float32)
def lu_solve(input: Tensor, LU_data: Tensor, LU_pivots: Tensor, *, out: Out = None) -> Tensor:
    """`linalg.lu_solve` with the right-hand side first."""
    return elimination.lu_solve(LU_data, LU_pivots, input, out=out)


@under_autocast(in_float32)
def pinverse(input: Tensor, rcond: float = 1e-15) -> Tensor:
    """`linalg.pinv` with another default tolerance."""
    return pinv(input, rcond)


@under_autocast(in_float32)
def qr(input: Tensor, some: bool = True, *, out: Outs = None) -> orthogonal.QR:
    """`linalg.qr`, which is complete unless `some`."""
    return orthogonal.qr(input, "reduced" if some else "complete", out=out)


@under_autocast(in_float32)
def svd(input: Tensor, some: bool = True, compute_uv: bool = True, *, out: Outs = None) -> USV:
    """`linalg.svd` with V for Vh, reduced if `some`. Without `compute_uv`, U and V are zeros."""
    if compute_uv:
        u, s, vh = spectral.svd(input, not some)
        v = fresh(vh.mH)
    else:
        s = spectral.singular_values("svd", input)
        u, v = (input.new_zeros((*input.shape[:-2], n, n)) for n in input.shape[-2:])
    return USV(*deliver_all("svd", (u, s, v), out))


def frobenius_norm(input: Tensor, dim: Dims, keepdim: bool = False, *, out: Out = None) -> Tensor:
    """`linalg.vector_norm` of order 2."""
    return vector_norm(input, 2, dim, keepdim, out=out)


def nuclear_norm(
    input: Tensor, dim: Dims = (-2, -1), keepdim: bool = False, *, out: Out = None
) -> Tensor:
    """`linalg.matrix_norm` of order "nuc". `keepdim` may also come second."""
    if isinstance(dim, bool):
        return matrix_norm(input, "nuc", keepdim=dim, out=out)
    return matrix_norm(input, "nuc", dim, keepdim, out=out)


def vander(x: Tensor, N: int | None = None, increasing: bool = False) -> Tensor:
    """`linalg.vander` of a vector, with the highest power first unless `increasing`."""
    shape = layout_of("vander", x).shape
    if len(shape) != 1:
        raise RuntimeError(f"vander: got shape {list(shape)}; pass a one-dimensional tensor")
    count = shape[0] if N is None else as_int("vander", "N", N)
    if count < 0:
        raise RuntimeError(f"vander: N is {count}; pass a non-negative number of columns")
    powers = products.vander(x, N=count) if count else products.vander(x, N=1)[:, :0]
    return powers if increasing else powers.flip(1)


def _as_method(function: Callable[..., Any], name: str = "") -> Callable[..., Any]:
    """The tensor is `input`, whatever the function calls its first argument."""

    def method(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        return function(input, *args, **kwargs)

    method.__name__ = method.__qualname__ = name = name or function.__name__
    method.__doc__ = f"`autobit.{name}`, with this tensor as its first argument."
    return method


class Methods:
    addbmm = _as_method(addbmm)
    addbmm_ = in_place(addbmm)
    addr = _as_method(addr)
    addr_ = in_place(addr)
    cholesky = _as_method(cholesky)
    cholesky_inverse = _as_method(cholesky_inverse)
    cholesky_solve = _as_method(cholesky_solve)
    corrcoef = _as_method(corrcoef)
    cov = _as_method(cov)
    cross = _as_method(cross)
    det = _as_method(det)
    dist = _as_method(dist)
    geqrf = _as_method(geqrf)
    inner = _as_method(inner)
    inverse = _as_method(inverse, "inverse")
    kron = _as_method(kron)
    logdet = _as_method(logdet)
    lu = _as_method(lu)
    lu_solve = _as_method(lu_solve)
    matrix_exp = _as_method(matrix_exp)
    matrix_power = _as_method(matrix_power)
    orgqr = _as_method(orgqr, "orgqr")
    ormqr = _as_method(ormqr)
    pinverse = _as_method(pinverse)
    qr = _as_method(qr)
    slogdet = _as_method(slogdet)
    svd = _as_method(svd)
    triangular_solve = _as_method(triangular_solve)
