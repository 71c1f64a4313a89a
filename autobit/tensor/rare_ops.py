"""Families that few programs use. Each loads on first need, which keeps `import autobit` quick."""

from __future__ import annotations

import functools
from typing import TYPE_CHECKING, Any

from autobit.core.loading import load_module

# The `__all__` of each, and the names in its `Methods`.
_FUNCTIONS = {
    "linalg.toplevel": """
        addbmm addr cdist chain_matmul cholesky cholesky_inverse cholesky_solve corrcoef cov cross
        det dist einsum geqrf inner inverse kron logdet lu lu_solve lu_unpack matrix_exp
        matrix_power orgqr ormqr pca_lowrank pinverse qr slogdet svd svd_lowrank tensordot
        triangular_solve vander
    """,
    "ops.indexing.index_sets": """
        cartesian_prod combinations nonzero_static tril_indices triu_indices unravel_index
    """,
    "ops.indexing.scatter_reductions": "index_reduce scatter_reduce",
    "ops.ordering.histograms": "bincount histc histogram histogramdd",
    "ops.ordering.quantiles": "kthvalue median mode nanmedian nanquantile quantile",
    "ops.ordering.searching": "bucketize isin searchsorted unique unique_consecutive",
    "ops.pointwise.bessel": "i0 i0_",
    "ops.pointwise.gamma": "digamma igamma igammac lgamma mvlgamma polygamma",
    "ops.reductions.calculus": "cumulative_trapezoid diff gradient trapezoid trapz",
    "ops.signal.short_time": "istft stft",
    "ops.signal.window_functions": """
        bartlett_window blackman_window hamming_window hann_window kaiser_window
    """,
}
_METHODS = {
    "linalg.toplevel": """
        addbmm addbmm_ addr addr_ cholesky cholesky_inverse cholesky_solve corrcoef cov cross det
        dist geqrf inner inverse kron logdet lu lu_solve matrix_exp matrix_power orgqr ormqr
        pinverse qr slogdet svd triangular_solve
    """,
    "ops.indexing.index_sets": "nonzero_static",
    "ops.indexing.scatter_reductions": """
        index_reduce index_reduce_ scatter_reduce scatter_reduce_
    """,
    "ops.ordering.histograms": "bincount histc histogram",
    "ops.ordering.quantiles": "kthvalue median mode nanmedian nanquantile quantile",
    "ops.ordering.searching": "unique unique_consecutive",
    "ops.pointwise.bessel": "i0 i0_",
    "ops.pointwise.gamma": """
        digamma digamma_ igamma igamma_ igammac igammac_ lgamma lgamma_ mvlgamma mvlgamma_ polygamma
        polygamma_
    """,
    "ops.reductions.calculus": "diff",
    "ops.signal.short_time": "istft stft",
}

FAMILY_OF = {name: family for family, names in _FUNCTIONS.items() for name in names.split()}


@functools.cache
def _method(family: str, name: str) -> Any:
    return getattr(load_module(f"autobit.{family}").Methods, name)


class _RareMethod:
    def __init__(self, family: str, name: str) -> None:
        self._family, self._name = family, name

    def __get__(self, tensor: Any, owner: Any = None) -> Any:
        return _method(self._family, self._name).__get__(tensor, owner)


if TYPE_CHECKING:
    from autobit.linalg import toplevel
    from autobit.ops.indexing import index_sets, scatter_reductions
    from autobit.ops.ordering import histograms, quantiles, searching
    from autobit.ops.pointwise import bessel, gamma
    from autobit.ops.reductions import calculus
    from autobit.ops.signal import short_time

    class Methods(
        bessel.Methods,
        calculus.Methods,
        gamma.Methods,
        histograms.Methods,
        index_sets.Methods,
        quantiles.Methods,
        scatter_reductions.Methods,
        searching.Methods,
        short_time.Methods,
        toplevel.Methods,
    ): ...

else:
    Methods = type(
        "Methods",
        (),
        {
            name: _RareMethod(family, name)
            for family, names in _METHODS.items()
            for name in names.split()
        },
    )
