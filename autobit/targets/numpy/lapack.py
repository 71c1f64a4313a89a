"""Factorizations of stacks of matrices: on NumPy's LAPACK where it has the routine, else SciPy's.

A kernel that can meet a matrix it cannot factor also returns LAPACK's `info` for each matrix. It
raises instead when it is given the name of a public op to `blame`.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core import libraries
from autobit.core.forking import between_forks
from autobit.core.layout import Array
from autobit.targets.numpy import blas

# Up to this size, one call of NumPy's general solver beats splitting a triangular system.
_TRIANGULAR_BLOCK, _BLAS_BLOCK = 32, 128
_SINGULAR = "is singular, since its pivot {} is zero; use pinv or lstsq, or add to the diagonal"
_INDEFINITE = "is not positive-definite, at its leading minor of order {}; add to the diagonal"


class LinAlgError(RuntimeError):
    """A matrix is singular, not positive-definite or not finite, or LAPACK did not converge."""

    __module__ = "autobit.linalg"


def _dense(array: Any, dtype: Any = None) -> Array:
    return np.asarray(array, dtype, order="C")


def _doubled(a: Array) -> Array:
    return a.astype(np.result_type(a, np.float64), copy=False)


def _dtype_to_divide(a: Array) -> np.dtype[Any]:
    """A complex division sums the parts of its divisor, and gives 0 where that overflows."""
    return np.dtype(np.complex128) if a.dtype.kind == "c" else a.dtype


def _fit_to_divide(a: Array) -> Array:
    return a.astype(_dtype_to_divide(a), copy=False)


def _routine(name: str, dtype: np.dtype[Any]) -> Any:
    return libraries.scipy_linalg().get_lapack_funcs(name, dtype=dtype)


def _no_faults(a: Array) -> Array:
    return np.zeros(a.shape[:-2], np.int32)


def _report(blame: str | None, info: Array, fault: str) -> None:
    if blame and info.any():
        where = tuple(np.argwhere(info)[0].tolist())
        matrix = f"the matrix at batch index {list(where)}" if where else "the matrix"
        raise LinAlgError(f"{blame}: {matrix} {fault.format(info[where])}")


def _is_finite(a: Array) -> Array:
    return np.asarray(np.isfinite(a).all((-2, -1)))


def _iterate(blame: str, routine: Callable[..., Any], a: Array, **options: Any) -> Any:
    """Run an iterative routine, which might never end if it met a NaN or an infinity."""
    _report(blame, ~_is_finite(a), "has non-finite values (NaN or inf); replace them")
    try:
        return routine(a, **options)
    except np.linalg.LinAlgError:
        raise LinAlgError(f"{blame}: the algorithm failed to converge; rescale it") from None


@between_forks
def solve(a: Array, b: Array, *, blame: str | None) -> tuple[Array, Array]:
    """`inv(a) @ b`, which is NaN for a singular matrix, and `info`."""
    try:
        return _dense(np.linalg.solve(a, b)), _no_faults(a)
    except np.linalg.LinAlgError:
        pass
    wide, info = _doubled(a), _no_faults(a)
    for at in np.ndindex(info.shape):
        if np.linalg.slogdet(wide[at]).sign == 0:
            info[at] = np.abs(lu_factor(wide[at], blame=None)[0].diagonal()).argmin() + 1
    _report(blame, info, _SINGULAR)
    singular = (info != 0)[..., None, None]
    x = np.linalg.solve(np.where(singular, np.eye(a.shape[-1]), wide), b)
    return _dense(np.where(singular, np.nan, x), a.dtype), info


@between_forks
def solve_triangular(a: Array, b: Array, *, upper: bool, unit: bool) -> Array:
    """`inv(a) @ b`, from one triangle of `a`. With `unit`, its diagonal counts as ones."""
    if a.shape[-1] > _TRIANGULAR_BLOCK and b.size and (unit or _has_moderate_diagonal(a)):
        batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
        x = np.empty(batch + b.shape[-2:], b.dtype)
        x[...], a = b, np.broadcast_to(a, batch + a.shape[-2:]) if batch else a
        for at in np.ndindex(batch):
            _by_blas(a[at], x[at], upper, unit)
        return x
    if not upper:
        flipped = solve_triangular(a[..., ::-1, ::-1], b[..., ::-1, :], upper=True, unit=unit)
        return flipped[..., ::-1, :].copy()
    triangle = np.triu(a, 1) + np.eye(a.shape[-1], dtype=a.dtype) if unit else np.triu(a)
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    x = np.broadcast_to(b, batch + b.shape[-2:]).copy()
    if x.size:
        regular = triangle.diagonal(0, -2, -1).all() and np.isfinite(triangle).all()
        _substitute(triangle, x, _TRIANGULAR_BLOCK if regular else 1)
    return x


def _has_moderate_diagonal(a: Array) -> bool:
    """BLAS multiplies by reciprocals, which must be in range."""
    sizes = np.abs(a.diagonal(0, -2, -1))
    return bool(sizes.size and sizes.min() > 1e-18 and sizes.max() < 1e18)


def _by_blas(a: Array, x: Array, upper: bool, unit: bool) -> None:
    """By halves down to blocks for one thread, so that NumPy's threads take the long products."""
    if (size := len(a)) <= _BLAS_BLOCK:
        return blas.substitute(a, x, upper, unit)
    first, second = [slice(size // 2), slice(size // 2, None)][:: -1 if upper else 1]
    _by_blas(a[first, first], x[first], upper, unit)
    x[second] -= blas.product(a[second, first], x[first])
    _by_blas(a[second, second], x[second], upper, unit)


def _substitute(upper: Array, x: Array, block: int) -> None:
    """Back substitution in place, by halves, so that nearly all the work is matrix products."""
    size = upper.shape[-1]
    if size == 1:
        x /= _fit_to_divide(upper)
    elif size <= block:
        x[...] = np.linalg.solve(upper, x)
    else:
        top, bottom = slice(size // 2), slice(size // 2, None)
        _substitute(upper[..., bottom, bottom], x[..., bottom, :], block)
        x[..., top, :] -= upper[..., top, bottom] @ x[..., bottom, :]
        _substitute(upper[..., top, top], x[..., top, :], block)


@between_forks
def cholesky(a: Array, *, upper: bool, blame: str | None) -> tuple[Array, Array]:
    """The lower factor, from the lower or the `upper` triangle, and `info`."""
    a, info = a.conj().mT if upper else a, _no_faults(a)
    try:
        factor = _dense(np.linalg.cholesky(a))
    except np.linalg.LinAlgError:
        factor, potrf = np.empty(a.shape, a.dtype), _routine("potrf", a.dtype)
        for at in np.ndindex(info.shape):
            factor[at], info[at] = potrf(a[at], lower=True, clean=True)
    # Not every LAPACK stops at a NaN.
    if (spoilt := np.isnan(factor.diagonal(0, -2, -1))).any():
        info = _dense(np.where(spoilt.any(-1), spoilt.argmax(-1) + 1, info), np.int32)
    _report(blame, info, _INDEFINITE)
    return factor, info


@between_forks
def lu_factor(a: Array, *, blame: str | None) -> tuple[Array, Array, Array]:
    """Both factors in one matrix, the row swaps counted from one, and `info`."""
    factors, info = np.empty(a.shape, a.dtype), _no_faults(a)
    pivots = np.empty((*info.shape, min(a.shape[-2:])), np.int32)
    if a.size:
        a = _fit_to_divide(a)
        getrf = _routine("getrf", a.dtype)
        for at in np.ndindex(info.shape):
            factors[at], pivots[at], info[at] = getrf(a[at])
        pivots += 1
    _report(blame, info, _SINGULAR)
    return factors, pivots, info


def _bad_pivots(blame: str, size: int, source: str) -> RuntimeError:
    return RuntimeError(f"{blame}: the pivots do not fit {size} rows; pass those from {source}")


def row_order(pivots: Array, *, size: int, blame: str) -> Array:
    """Which row of a matrix stands in each place after the swaps of `lu_factor`."""
    if ((pivots < 1) | (pivots > size)).any():
        raise _bad_pivots(blame, size, "lu_factor, which count from 1")
    order = np.broadcast_to(np.arange(size), (*pivots.shape[:-1], size)).copy()
    batch = np.indices(pivots.shape[:-1], sparse=True)
    for row in range(pivots.shape[-1]):
        here, there = (*batch, row), (*batch, pivots[..., row] - 1)
        order[here], order[there] = order[there].copy(), order[here].copy()
    return order


@between_forks
def ldl_factor(a: Array, *, hermitian: bool, blame: str | None) -> tuple[Array, Array, Array]:
    """The Bunch-Kaufman factors of the lower triangle, their pivots, and `info`."""
    factors, pivots, info = np.tril(a).copy(), np.empty(a.shape[:-1], np.int32), _no_faults(a)
    if a.size:
        routine = _routine(
            "hetrf" if hermitian and a.dtype.kind == "c" else "sytrf", _dtype_to_divide(a)
        )
        for at in np.ndindex(info.shape):
            factors[at], pivots[at], info[at] = routine(factors[at], lower=True)
    _report(blame, info, _SINGULAR)
    return factors, pivots, info


@between_forks
def ldl_solve(factors: Array, pivots: Array, b: Array, *, hermitian: bool) -> Array:
    """The solution from the results of `ldl_factor`. All three have one batch shape."""
    size, x = factors.shape[-1], np.empty(b.shape, b.dtype)
    # LAPACK trusts them: a negative pivot marks one of the two rows of a 2x2 block.
    in_pair = pivots < 0
    opens_pair = in_pair & (in_pair.cumsum(-1) % 2 == 1)
    unpaired = opens_pair[..., -1:].any() or (opens_pair[..., :-1] & ~in_pair[..., 1:]).any()
    if unpaired or ((pivots == 0) | (pivots > size) | (pivots < -size)).any():
        raise _bad_pivots("linalg.ldl_solve", size, "ldl_factor")
    if x.size:
        routine = _routine(
            "hetrs" if hermitian and b.dtype.kind == "c" else "sytrs", _dtype_to_divide(b)
        )
        for at in np.ndindex(b.shape[:-2]):
            x[at] = routine(factors[at], pivots[at].astype(np.int32), b[at], lower=True)[0]
    return x


@between_forks
def det(a: Array) -> Array:
    return _dense(np.linalg.det(a))


@between_forks
def slogdet(a: Array) -> tuple[Array, ...]:
    return tuple(map(_dense, np.linalg.slogdet(a)))


def _products_without_one(values: Array) -> Array:
    """For each place in the last dimension, the product of all the others. No division."""
    before, after = np.ones_like(values), np.ones_like(values)
    before[..., 1:] = values[..., :-1].cumprod(-1)
    after[..., :-1] = values[..., :0:-1].cumprod(-1)[..., ::-1]
    return before * after


def _svd_with_phase(a: Array) -> tuple[Array, Array, Array, Array]:
    """The SVD, and the determinant over the product of the singular values: NaN if not finite."""
    finite = _is_finite(a)[..., None, None]
    u, s, vh = _iterate("linalg.det", np.linalg.svd, np.where(finite, _doubled(a), 0))
    return u, s, vh, np.where(finite, np.linalg.det(u @ vh)[..., None, None], np.nan)


@between_forks
def cofactors(a: Array) -> Array:
    """The derivative of the determinant by each element, at singular matrices too."""
    wide = _doubled(a)
    determinants = np.linalg.det(wide)[..., None, None]
    if (np.abs(determinants) >= np.finfo(wide.dtype).tiny).all():
        result = determinants * np.linalg.inv(wide).mT
        if np.isfinite(result).all():
            return _dense(result, a.dtype)
    u, s, vh, phase = _svd_with_phase(a)
    return _dense(phase * (u.conj() * _products_without_one(s)[..., None, :]) @ vh.conj(), a.dtype)


@between_forks
def cofactors_slope(a: Array, direction: Array) -> Array:
    """The derivative of `cofactors` along a direction, at singular matrices too."""
    u, s, vh, phase = _svd_with_phase(a)
    turned, eye = u.conj().mT @ direction @ vh.conj().mT, np.eye(a.shape[-1], dtype=bool)
    without_two = np.where(eye, 0, _products_without_one(np.where(eye, 1, s[..., None, :])))
    diagonal = without_two @ turned.diagonal(0, -2, -1)[..., None]
    slope = np.where(eye, diagonal, -without_two * turned.mT)
    return _dense(phase * u.conj() @ slope @ vh.conj(), a.dtype)


@between_forks
def qr(a: Array, *, complete: bool) -> tuple[Array, ...]:
    return tuple(map(_dense, np.linalg.qr(a, "complete" if complete else "reduced")))


@between_forks
def reflectors(a: Array) -> tuple[Array, Array]:
    """R with the Householder vectors below its diagonal, and their scales."""
    transposed, scales = np.linalg.qr(a, "raw")
    return transposed.mT.copy(), _dense(scales)


@between_forks
def eigh(a: Array, *, vectors: bool, blame: str) -> tuple[Array, Array]:
    """Eigenvalues and eigenvectors, from the lower triangle. NaN where that is not finite."""
    if not np.isfinite(a).all():
        finite = _is_finite(np.tril(a))[..., None]
        found = eigh(np.where(finite[..., None], np.tril(a), 0), vectors=True, blame=blame)
        values, basis = np.where(finite, found[0], np.nan), found[1]
        basis = np.where(finite[..., None], basis, np.nan)
    elif vectors:
        values, basis = _iterate(blame, np.linalg.eigh, a)
    else:
        values = _iterate(blame, np.linalg.eigvalsh, a)
    return _dense(values), _dense(basis) if vectors else np.empty(0, a.dtype)


@between_forks
def eig(a: Array, *, vectors: bool, blame: str) -> tuple[Array, Array]:
    """Complex eigenvalues, and eigenvectors of unit length."""
    dtype = np.result_type(a, np.complex64)
    found = _iterate(blame, np.linalg.eig if vectors else np.linalg.eigvals, a)
    values, basis = found if vectors else (found, ())
    return np.array(values, dtype, order="C"), np.array(basis, dtype, order="C")


@between_forks
def svd(a: Array, *, vectors: bool, full: bool, blame: str) -> tuple[Array, ...]:
    """U, S and Vh. Without `vectors`, U and Vh are empty."""
    found = _iterate(blame, np.linalg.svd, a, full_matrices=full, compute_uv=vectors)
    if not vectors:
        found = np.empty(0, a.dtype), found, np.empty(0, a.dtype)
    return tuple(map(_dense, found))


@between_forks
def matrix_exp(a: Array) -> Array:
    """The exponential, which is NaN for a matrix whose norm is not finite."""
    expm = libraries.scipy_linalg().expm
    if a.shape[-1] < 2 or not a.size:
        return _dense(np.exp(a))
    wide = _doubled(a)
    finite = np.isfinite(np.abs(wide).sum((-2, -1), keepdims=True))
    return _dense(np.where(finite, expm(np.where(finite, wide, 0)), np.nan), a.dtype)
