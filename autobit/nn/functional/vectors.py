"""Functions of the vectors along one dimension."""

from __future__ import annotations

from autobit.core.base import array_of
from autobit.core.shapes import Dims
from autobit.ops.reductions import narrowed, widened
from autobit.ops.writes import Out, deliver
from autobit.tensor import Tensor

__all__ = ["normalize"]


def normalize(
    input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Out = None
) -> Tensor:
    """Each vector along `dim` divided by its p-norm, or by `eps` if that is larger."""
    array_of("normalize", input)
    vectors = widened(input)
    units = vectors / vectors.norm(p, dim, keepdim=True).clamp_min(eps)
    return deliver("normalize", narrowed(units, input), out)
