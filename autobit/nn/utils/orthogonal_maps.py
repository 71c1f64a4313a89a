"""Maps from free numbers to matrices with orthonormal columns."""

from __future__ import annotations

from autobit import linalg
from autobit.core.autocast import as_given, under_autocast
from autobit.core.grad_mode import no_grad
from autobit.nn.modules.module import Module
from autobit.ops.copies.joining import cat
from autobit.ops.creation.filled import eye
from autobit.ops.reductions.sums import widened
from autobit.tensor import Tensor

MAPS = ("matrix_exp", "cayley", "householder")


def _tall(matrix: Tensor) -> Tensor:
    return matrix.mT if matrix.shape[-2] < matrix.shape[-1] else matrix


def _identity(like: Tensor) -> Tensor:
    return eye(*like.shape[-2:], dtype=like.dtype, device=like.device)


def _phases(values: Tensor) -> Tensor:
    return values.where(values != 0, 1).sgn()


def _diagonal_phases(matrix: Tensor) -> Tensor:
    return _phases(matrix.diagonal(0, -2, -1)).unsqueeze(-2)


def _squares(columns: Tensor) -> Tensor:
    return (columns * columns.conj()).real.sum(-2)


def _rotation(free: Tensor, orthogonal_map: str) -> Tensor:
    """The leading columns of the map of the skew matrix whose lower triangle `free` begins."""
    *batch, rows, columns = free.shape
    lower = free.tril()
    if rows > columns:
        lower = cat([lower, free.new_zeros(*batch, rows, rows - columns)], -1)
    skew = lower - lower.mH
    if orthogonal_map == "matrix_exp":
        return linalg.matrix_exp(skew)[..., :columns]
    half, identity = skew / 2, _identity(skew)
    return linalg.solve(identity - half, identity + half)[..., :columns]


def _reflections(free: Tensor) -> Tensor:
    """The mirrors' normals are below the diagonal, and the columns' phases are on it."""
    normals = free.tril(-1)
    scales = (2 / (1 + _squares(normals))).to(free.dtype)
    return linalg.householder_product(normals, scales) * _diagonal_phases(free)


def _as_reflections(matrix: Tensor) -> Tensor:
    """The inverse of `_reflections`. Those of `geqrf` are no mirrors if the matrix is complex."""
    work = matrix.clone()
    for k in range(matrix.shape[-1]):
        rest = work[..., k:, k:]
        phase, length = _phases(rest[..., :1, :1]), _squares(rest[..., :1]).sqrt().unsqueeze(-1)
        normal = rest[..., :1] / (rest[..., :1, :1] + phase * length.where(length != 0, 1))
        normal[..., 0, :] = 1
        rest -= normal * (normal.mH @ rest) * (2 / _squares(normal).unsqueeze(-1))
        rest[..., :1] = normal
        rest[..., :1, :1] = -phase
    return work


class _Orthogonal(Module):
    base: Tensor | None

    def __init__(
        self, weight: Tensor, orthogonal_map: str, *, use_trivialization: bool = True
    ) -> None:
        super().__init__()
        self.shape, self.orthogonal_map = weight.shape, orthogonal_map
        if use_trivialization:
            self.register_buffer("base", None)

    @under_autocast(as_given)
    def forward(self, X: Tensor) -> Tensor:
        free = widened(_tall(X))
        if self.orthogonal_map == "householder":
            result = _reflections(free)
        else:
            result = _rotation(free, self.orthogonal_map)
        if (base := getattr(self, "base", None)) is not None:
            result = widened(base) @ result
        return (result.mT if X.shape[-2] < X.shape[-1] else result).to(X.dtype)

    @no_grad()
    @under_autocast(as_given)
    def right_inverse(self, Q: Tensor) -> Tensor:
        if Q.shape != self.shape:
            raise ValueError(f"orthogonal: got shape {list(Q.shape)}; pass {list(self.shape)}")
        matrix = widened(_tall(Q))
        *batch, rows, columns = matrix.shape
        if "base" not in self._buffers:
            if self.orthogonal_map != "householder":
                raise NotImplementedError(
                    f"orthogonal: {self.orthogonal_map} has no inverse to assign through; "
                    "pass use_trivialization=True"
                )
            free = _as_reflections(matrix)
            return (free.mT if Q.shape[-2] < Q.shape[-1] else free).to(Q.dtype).contiguous()
        if self.base is not None and Q.dtype is not self.base.dtype:
            raise ValueError(f"orthogonal: got {Q.dtype}; pass {self.base.dtype}")
        if rows > columns:
            matrix = cat([matrix, matrix.new_empty(*batch, rows, rows - columns).normal_()], -1)
        basis, triangle = linalg.qr(matrix)
        self.base = (basis * _diagonal_phases(triangle)).to(Q.dtype).contiguous()
        # Every map takes this to the leading columns of the identity.
        return Q.new_zeros(Q.shape) - _identity(Q)
