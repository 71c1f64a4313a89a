"""Functions of the vectors along one dimension."""

from __future__ import annotations

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.promotion import result_type
from autobit.core.shapes import Dims, broadcast
from autobit.ops.copies.writes import Out, deliver
from autobit.ops.creation.ranges import arange
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.tensor import Tensor

__all__ = ["cosine_similarity", "normalize", "pairwise_distance", "pdist"]


@deferrable
def normalize(
    input: Tensor, p: float = 2.0, dim: Dims = 1, eps: float = 1e-12, out: Out = None
) -> Tensor:
    """Each vector along `dim` divided by its p-norm, or by `eps` if that is larger."""
    layout_of("normalize", input)
    vectors = doubled(input)
    units = vectors / vectors.norm(p, dim, keepdim=True).clamp_min(eps)
    return deliver("normalize", rounded_to(units, input._dtype), out)


def _directions(vectors: Tensor, dim: int, eps: float) -> Tensor:
    lengths = vectors.norm(2, dim, keepdim=True)
    # As in PyTorch, the gradient passes through the lower limit.
    return vectors / (lengths.detach().clamp_min(eps) + (lengths - lengths.detach()))


@deferrable
@numpy_keywords
def cosine_similarity(x1: Tensor, x2: Tensor, dim: int = 1, eps: float = 1e-8) -> Tensor:
    """The inner product of the vectors along `dim`, each divided by its length or by `eps`.

    The first of two complex vectors is conjugated.
    """
    op = "cosine_similarity"
    shape = broadcast(op, (layout_of(op, x1).shape, layout_of(op, x2).shape))
    dtype = result_type(x1, x2)
    if not dtypes.is_inexact(dtype):
        raise RuntimeError(f"{op}: got {dtype}; convert the tensors with .float()")
    if eps < 0:
        raise RuntimeError(f"{op}: eps is {eps}; pass a number that is not negative")
    first, second = (_directions(doubled(x.to(dtype)).expand(shape), dim, eps) for x in (x1, x2))
    return (first.conj() * second).sum(dim).to(dtype)


@deferrable
def pairwise_distance(
    x1: Tensor, x2: Tensor, p: float = 2.0, eps: float = 1e-6, keepdim: bool = False
) -> Tensor:
    """The p-norm of `x1 - x2 + eps` along the last dimension."""
    layout_of("pairwise_distance", x1)
    layout_of("pairwise_distance", x2)
    return (x1 - x2 + float(eps)).norm(p, -1, keepdim)


def pdist(input: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm distance between rows `i < j` of a matrix, for each pair in row-major order."""
    if layout_of("pdist", input).ndim != 2 or not p >= 0:
        raise RuntimeError(
            f"pdist: got shape {list(input.shape)} and p={p}; pass a matrix, and p >= 0"
        )
    rows = len(input)
    if rows < 2 or not input._layout.size:
        return input.abs().sum().expand(rows * (rows - 1) // 2).clone()
    # Row i starts its pairs after those of the rows above; `later` counts on from i + 1.
    pairs = arange(rows * (rows - 1) // 2, device=input.device)
    above = arange(rows - 1, device=input.device)
    starts = above * (2 * rows - 1 - above) // 2
    earlier = pairs.new_zeros(pairs.shape).index_fill(0, starts, 1).cumsum(0) - 1
    later = pairs - starts[earlier] + earlier + 1
    return (input[earlier] - input[later]).norm(p, 1)
