"""The layer that is linear in each of two inputs."""

from __future__ import annotations

from autobit.core.autocast import as_given, under_autocast
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.ops.products.matmul import linear
from autobit.tensor import Tensor

__all__ = ["bilinear"]


@under_autocast(as_given)
@deferrable
def bilinear(input1: Tensor, input2: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """`input1 @ weight[k] @ input2 + bias[k]` for each output k. Nothing is conjugated."""
    first, second, sizes = (list(layout_of("bilinear", x).shape) for x in (input1, input2, weight))
    if len(sizes) != 3 or first[:-1] != second[:-1] or first[-1:] + second[-1:] != sizes[1:]:
        raise RuntimeError(
            f"bilinear: the inputs and the weight have shapes {first}, {second} and {sizes}; "
            "pass [..., A], [..., B] and [outputs, A, B]"
        )
    return linear(
        (input1.unsqueeze(-1) * input2.unsqueeze(-2)).flatten(-2), weight.flatten(1), bias
    )
