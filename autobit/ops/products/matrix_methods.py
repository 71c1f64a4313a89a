"""The matrix functions as methods. Their package is large, so it loads on the first call."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autobit.core.loading import load_module
from autobit.ops.copies.writes import in_place

if TYPE_CHECKING:
    from autobit.tensor import Tensor


@functools.cache
def from_linalg(module: str, name: str) -> Callable[..., Any]:
    """The one way up from the ops to `linalg`."""
    return getattr(load_module(f"autobit.linalg.{module}"), name)


def _method(name: str) -> Callable[..., Any]:
    def method(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        return from_linalg("toplevel", name)(input, *args, **kwargs)

    method.__name__ = method.__qualname__ = name
    method.__doc__ = f"`autobit.{name}`, with this tensor as its first argument."
    return method


class Methods:
    addbmm = _method("addbmm")
    addbmm_ = in_place(addbmm)
    addr = _method("addr")
    addr_ = in_place(addr)
    cholesky = _method("cholesky")
    cholesky_inverse = _method("cholesky_inverse")
    cholesky_solve = _method("cholesky_solve")
    corrcoef = _method("corrcoef")
    cov = _method("cov")
    cross = _method("cross")
    det = _method("det")
    dist = _method("dist")
    geqrf = _method("geqrf")
    inner = _method("inner")
    inverse = _method("inverse")
    kron = _method("kron")
    logdet = _method("logdet")
    lu = _method("lu")
    lu_solve = _method("lu_solve")
    matrix_exp = _method("matrix_exp")
    matrix_power = _method("matrix_power")
    orgqr = _method("orgqr")
    ormqr = _method("ormqr")
    pinverse = _method("pinverse")
    qr = _method("qr")
    slogdet = _method("slogdet")
    svd = _method("svd")
    triangular_solve = _method("triangular_solve")
