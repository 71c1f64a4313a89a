"""Products, FFTs and factorisations on NVIDIA's libraries. An op names its function as `library`.

Each takes arrays of `xp` and the op's parameters. It gives None for what only the host does right,
which includes raising the op's errors.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.layout import Shape

_NORMS = ("backward", "ortho", "forward")


def complex_to_complex(xp: Any, x: Any, *, dims: Shape, inverse: bool, shrink: int) -> Any:
    if inverse:
        return xp.fft.ifftn(x, axes=dims, norm=_NORMS[2 - shrink])
    return xp.fft.fftn(x, axes=dims, norm=_NORMS[shrink])


def real_to_complex(xp: Any, x: Any, *, dims: Shape, shrink: int) -> Any:
    return xp.fft.rfftn(x, axes=dims, norm=_NORMS[shrink])


def complex_to_real(xp: Any, x: Any, *, dims: Shape, length: int, shrink: int) -> Any:
    (*others, last), norm = dims, _NORMS[2 - shrink]
    x = xp.fft.ifftn(x, axes=others, norm=norm) if others else x.copy()
    # cuFFT leaves the result open unless the bins that have no twin are real.
    bins = xp.moveaxis(x, last, 0)
    for n in {0, length // 2 * (1 - length % 2)} & {*range(len(bins))}:
        bins[n] = bins[n].real
    return xp.fft.irfft(x, length, last, norm)


def _no_faults(xp: Any, a: Any) -> Any:
    return xp.zeros(a.shape[:-2], np.int32)


def _if_finite(xp: Any, *arrays: Any) -> Any:
    return arrays if all(xp.isfinite(x).all() for x in arrays) else None


def cholesky(xp: Any, a: Any, *, upper: bool, blame: str | None) -> Any:
    factor = xp.linalg.cholesky(a.conj().swapaxes(-1, -2) if upper else a)
    return _if_finite(xp, factor, _no_faults(xp, a))


def solve(xp: Any, a: Any, b: Any, *, blame: str | None) -> Any:
    if a.shape[:-2] != b.shape[:-2]:
        return None
    return _if_finite(xp, xp.linalg.solve(a, b), _no_faults(xp, a))


def qr(xp: Any, a: Any, *, complete: bool) -> Any:
    return _if_finite(xp, a) and tuple(xp.linalg.qr(a, "complete" if complete else "reduced"))


def eigh(xp: Any, a: Any, *, vectors: bool, blame: str) -> Any:
    if not _if_finite(xp, a):
        return None
    return tuple(xp.linalg.eigh(a)) if vectors else (xp.linalg.eigvalsh(a), xp.empty(0, a.dtype))


def svd(xp: Any, a: Any, *, vectors: bool, full: bool, blame: str) -> Any:
    if not _if_finite(xp, a):
        return None
    found = xp.linalg.svd(a, full_matrices=full, compute_uv=vectors)
    return tuple(found) if vectors else (xp.empty(0, a.dtype), found, xp.empty(0, a.dtype))
