"""The classes of results with named parts, under the names of the ops that return them."""

from __future__ import annotations

from autobit.linalg import (
    determinants,
    elimination,
    least_squares,
    orthogonal,
    solving,
    spectral,
    toplevel,
)
from autobit.ops.ordering.histograms import Histogram, HistogramDD
from autobit.ops.pointwise.floats import Decomposed
from autobit.ops.reductions.extrema import Extremes, Picked


class return_types:
    """The named tuples that ops return. Ops whose results have the same parts share a class."""

    aminmax = Extremes
    cummax = cummin = kthvalue = max = median = min = mode = nanmedian = sort = topk = Picked
    frexp = Decomposed
    geqrf = orthogonal.Reflectors
    histogram = Histogram
    histogramdd = HistogramDD
    linalg_cholesky_ex = elimination.CholeskyWithInfo
    linalg_eig = linalg_eigh = spectral.Eigenpairs
    linalg_inv_ex = solving.Inverted
    linalg_ldl_factor = elimination.PackedLDL
    linalg_ldl_factor_ex = elimination.PackedLDLWithInfo
    linalg_lstsq = least_squares.LeastSquares
    linalg_lu = lu_unpack = elimination.PLU
    linalg_lu_factor = elimination.PackedLU
    linalg_lu_factor_ex = elimination.PackedLUWithInfo
    linalg_qr = qr = orthogonal.QR
    linalg_slogdet = slogdet = determinants.SignAndLog
    linalg_solve_ex = solving.Solved
    linalg_svd = spectral.USVh
    svd = toplevel.USV
    triangular_solve = toplevel.TriangularSolution
    all_return_types = tuple(dict.fromkeys(x for x in vars().values() if isinstance(x, type)))
