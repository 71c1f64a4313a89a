"""The nonlinearities, with the signatures that PyTorch gives them in `nn.functional`."""

from __future__ import annotations

import warnings

from autobit.core import dtypes
from autobit.core.base import array_of
from autobit.ops import activations
from autobit.ops.activations import (
    elu,
    gelu,
    hardtanh,
    leaky_relu,
    logsigmoid,
    relu6,
    relu_,
    silu,
    softplus,
)
from autobit.ops.elementary import sigmoid
from autobit.ops.trigonometry import tanh
from autobit.tensor import Tensor

__all__ = [
    "elu",
    "gelu",
    "hardtanh",
    "leaky_relu",
    "log_softmax",
    "logsigmoid",
    "relu",
    "relu6",
    "relu_",
    "sigmoid",
    "silu",
    "softmax",
    "softplus",
    "tanh",
]


def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`. Its gradient at 0 is 0."""
    return relu_(input) if inplace else activations.relu(input)


def _softmax_dim(op: str, input: Tensor, dim: int | None, stacklevel: int) -> int:
    ndim = array_of(op, input).ndim
    if dim is None:
        dim = 0 if ndim in (0, 1, 3) else 1
        message = f"{op}: an implicit dimension is deprecated; pass dim={dim} to keep this result"
        warnings.warn(message, stacklevel=stacklevel)
    return dim


def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`exp(input)`, scaled to sum to 1 along `dim`."""
    dim = _softmax_dim("softmax", input, dim, _stacklevel)
    return input.softmax(dim, dtype=dtype)


def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`log(softmax(input, dim))`, without underflow."""
    dim = _softmax_dim("log_softmax", input, dim, _stacklevel)
    return input.log_softmax(dim, dtype=dtype)
