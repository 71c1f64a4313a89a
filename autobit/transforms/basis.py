"""The standard basis of several tensors taken as one vector, for mapping over."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.ops.creation.ranges import arange
from autobit.tensor import Tensor


def unit_vectors(tensors: Sequence[Tensor]) -> list[Tensor]:
    """For each tensor, its part of every unit vector, along a new first dimension."""
    count, start, parts = sum(x.numel() for x in tensors), 0, []
    for x in tensors:
        rows = arange(count, device=x.device)[:, None]
        part = rows == arange(start, start + x.numel(), device=x.device)
        parts.append(part.to(x.dtype).view(count, *x.shape))
        start += x.numel()
    return parts


def unstacked(batch: Tensor, dim: int, tensors: Sequence[Tensor]) -> list[Tensor]:
    """A dimension that runs over the unit vectors, cut up and shaped like the tensors."""
    before, after = batch.shape[:dim], batch.shape[dim + 1 :]
    parts = batch.split([x.numel() for x in tensors], dim)
    return [part.reshape((*before, *x.shape, *after)) for part, x in zip(parts, tensors)]
