"""All of a model's parameters as one vector, and back."""

from __future__ import annotations

from collections.abc import Iterable

from autobit.core.base import layout_of
from autobit.ops.copies.joining import cat
from autobit.tensor import Tensor

__all__ = ["parameters_to_vector", "vector_to_parameters"]


def parameters_to_vector(parameters: Iterable[Tensor]) -> Tensor:
    """The parameters, flattened and joined. Gradients flow back through it."""
    return cat([parameter.reshape(-1) for parameter in parameters])


def vector_to_parameters(vec: Tensor, parameters: Iterable[Tensor]) -> None:
    """Point each parameter at its stretch of `vec`, whose memory it then shares."""
    shape, parameters = layout_of("vector_to_parameters", vec).shape, list(parameters)
    sizes = [parameter.numel() for parameter in parameters]
    if not shape or shape[0] < sum(sizes):
        raise RuntimeError(
            f"vector_to_parameters: vec has shape {list(shape)}; pass {sum(sizes)} elements"
        )
    for parameter, part in zip(parameters, vec.detach()[: sum(sizes)].split(sizes)):
        parameter.data = part.view(parameter.shape)
