"""Linear algebra on stacks of real or complex matrices, differentiable to any order."""

from autobit.core.gates import overridable as _overridable
from autobit.linalg.determinants import det, slogdet
from autobit.linalg.elimination import (
    cholesky,
    cholesky_ex,
    ldl_factor,
    ldl_factor_ex,
    ldl_solve,
    lu,
    lu_factor,
    lu_factor_ex,
    lu_solve,
)
from autobit.linalg.functions import matrix_exp, matrix_power
from autobit.linalg.least_squares import lstsq, matrix_rank, pinv
from autobit.linalg.norms import cond, matrix_norm, norm, vector_norm
from autobit.linalg.orthogonal import householder_product, qr
from autobit.linalg.products import cross, diagonal, multi_dot, vander, vecdot
from autobit.linalg.solving import (
    inv,
    inv_ex,
    solve,
    solve_ex,
    solve_triangular,
    tensorinv,
    tensorsolve,
)
from autobit.linalg.spectral import eig, eigh, eigvals, eigvalsh, svd, svdvals
from autobit.ops.products.matmul import matmul
from autobit.targets.numpy.lapack import LinAlgError

__all__ = [
    "LinAlgError",
    "cholesky",
    "cholesky_ex",
    "cond",
    "cross",
    "det",
    "diagonal",
    "eig",
    "eigh",
    "eigvals",
    "eigvalsh",
    "householder_product",
    "inv",
    "inv_ex",
    "ldl_factor",
    "ldl_factor_ex",
    "ldl_solve",
    "lstsq",
    "lu",
    "lu_factor",
    "lu_factor_ex",
    "lu_solve",
    "matmul",
    "matrix_exp",
    "matrix_norm",
    "matrix_power",
    "matrix_rank",
    "multi_dot",
    "norm",
    "pinv",
    "qr",
    "slogdet",
    "solve",
    "solve_ex",
    "solve_triangular",
    "svd",
    "svdvals",
    "tensorinv",
    "tensorsolve",
    "vander",
    "vecdot",
    "vector_norm",
]

_overridable(globals(), __all__)
