"""A few eigenpairs from one end of the spectrum."""

from __future__ import annotations

from typing import TYPE_CHECKING

from autobit.core.shapes import as_int
from autobit.linalg.elimination import cholesky
from autobit.linalg.matrices import check_matrices
from autobit.linalg.solving import substituted
from autobit.linalg.spectral import eigh

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def lobpcg(
    A: Tensor,
    k: int | None = None,
    B: Tensor | None = None,
    X: Tensor | None = None,
    n: int | None = None,
    iK: Tensor | None = None,
    niter: int | None = None,
    tol: float | None = None,
    largest: bool | None = None,
    method: str | None = None,
    tracker: None = None,
    ortho_iparams: object = None,
    ortho_fparams: object = None,
    ortho_bparams: object = None,
) -> tuple[Tensor, Tensor]:
    """The `k` largest, or else smallest, solutions of `A @ x = value * B @ x`, outermost first.

    `A` is Hermitian, and `B` positive definite. `k` is by default the width of `X`, or 1. They come
    from a full decomposition, so the settings of PyTorch's iteration have nothing left to improve.
    """
    if tracker is not None:
        raise NotImplementedError("lobpcg: there are no iterations to track; leave tracker out")
    a = A.to_dense()
    check_matrices("lobpcg", a, square=True)
    count = as_int("lobpcg", "k", (1 if X is None else X.shape[-1]) if k is None else k)
    if not 0 < count <= a.shape[-1]:
        raise ValueError(f"lobpcg: k is {count}; pass one from 1 to {a.shape[-1]}")
    if B is None:
        values, vectors = eigh(a)
    else:
        lower = cholesky(B.to_dense())
        values, vectors = eigh(
            substituted(lower, substituted(lower, a, upper=False).mH, upper=False)
        )
        vectors = substituted(lower.mH, vectors, upper=True)
    if largest is None or largest:
        values, vectors = values.flip(-1), vectors.flip(-1)
    return values[..., :count].clone(), vectors[..., :count].clone()
