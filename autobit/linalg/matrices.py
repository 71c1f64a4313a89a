"""Checks and small constructions on stacks of matrices, which the whole package shares."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, TypeAlias

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.modes import current
from autobit.core.shapes import broadcast
from autobit.ops.creation.filled import eye
from autobit.ops.indexing.primitives import as_result
from autobit.ops.products.matmul import in_one_dtype

if TYPE_CHECKING:
    from autobit.tensor import Tensor

Outs: TypeAlias = "Sequence[Tensor] | None"
Grads: TypeAlias = "Sequence[Tensor | None]"

_LAPACK_DTYPES = (dtypes.float32, dtypes.float64, dtypes.complex64, dtypes.complex128)


def check_stack(op: str, a: Tensor, *, square: bool = False) -> None:
    """Refuse what is not a matrix or a stack of them."""
    shape = layout_of(op, a).shape
    if len(shape) < 2:
        raise RuntimeError(f"{op}: got shape {list(shape)}; pass at least 2 dimensions")
    if square and shape[-1] != shape[-2]:
        raise RuntimeError(f"{op}: got shape {list(shape)}; pass square matrices")


def check_matrices(op: str, a: Tensor, *, square: bool = False) -> None:
    """Refuse what LAPACK cannot take."""
    check_stack(op, a, square=square)
    if a._dtype not in _LAPACK_DTYPES:
        raise RuntimeError(
            f"{op}: got {a._dtype}, but it takes floating point or complex tensors of single or "
            "double precision; convert it with .float()"
        )


def as_system(
    op: str, a: Tensor, b: Tensor, *, left: bool = True, square: bool = True
) -> Sequence[Tensor]:
    """The two sides of `a @ x = b`, or of `x @ a = b`, checked and in one dtype."""
    check_matrices(op, a, square=square)
    check_stack(op, b)
    shared = -2 if left else -1
    if a.shape[shared] != b.shape[shared]:
        raise RuntimeError(
            f"{op}: shapes {list(a.shape)} of A and {list(b.shape)} of B are incompatible; give "
            f"them the same number of {'rows' if left else 'columns'}"
        )
    broadcast(op, (a.shape[:-2], b.shape[:-2]))
    return in_one_dtype(op, a, b)


def holds_vectors(op: str, a: Tensor, b: Tensor) -> bool:
    """Whether the right-hand side `b` is one vector, or one for each matrix of `a`."""
    shape = layout_of(op, b).shape
    return len(shape) == 1 or shape == layout_of(op, a).shape[:-1]


def fresh(result: Tensor) -> Tensor:
    """A view of new memory, as a row-major tensor of its own without bits."""
    return as_result(result.resolve_conj().resolve_neg())


def is_tracked(a: Tensor) -> bool:
    """Whether a backward pass may follow, for which more must be computed."""
    return (current.recording and a.requires_grad) or bool(current.duals)


def identity_like(a: Tensor) -> Tensor:
    """One identity matrix, with as many columns as `a`."""
    return eye(a.shape[-1], dtype=a._dtype, device=a.device)


def main_diagonal(a: Tensor) -> Tensor:
    return a.diagonal(0, -2, -1)


def per_matrix(values: Tensor) -> Tensor:
    """One number for each matrix, shaped to scale it."""
    return values[..., None, None]


def failed_and_unused(info: Tensor, grad: Tensor) -> Tensor:
    """Flags each matrix that LAPACK gave up on and the loss ignores, which must spread no NaN."""
    return per_matrix((info != 0) & (grad == 0).all((-2, -1)))
