"""The nonlinearities, with the signatures that PyTorch gives them in `nn.functional`."""

from __future__ import annotations

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.events import warn
from autobit.core.shapes import wrap_dim
from autobit.ops.copies.writes import in_place
from autobit.ops.pointwise import activations
from autobit.ops.pointwise.activations import (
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
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.pointwise.elementary import logistic, sigmoid
from autobit.ops.pointwise.kind import FLOATING, REAL_FLOATING, Pointwise
from autobit.ops.pointwise.trigonometry import tanh
from autobit.tensor import Tensor

__all__ = [
    "elu",
    "elu_",
    "gelu",
    "glu",
    "gumbel_softmax",
    "hardtanh",
    "hardtanh_",
    "leaky_relu",
    "leaky_relu_",
    "log_softmax",
    "logsigmoid",
    "relu",
    "relu6",
    "relu_",
    "sigmoid",
    "silu",
    "softmax",
    "softmin",
    "softplus",
    "softsign",
    "tanh",
    "tanhshrink",
]


@deferrable
def relu(input: Tensor, inplace: bool = False) -> Tensor:
    """`max(input, 0)`. Its gradient at 0 is 0."""
    return relu_(input) if inplace else activations.relu(input)


elu_, hardtanh_, leaky_relu_ = in_place(elu), in_place(hardtanh), in_place(leaky_relu)


SOFTSIGN = Pointwise(
    "softsign", lambda x: x / (1 + abs(x)), REAL_FLOATING, lambda x: (1 / (1 + x.abs())).square()
)


def softsign(input: Tensor) -> Tensor:
    """`input / (1 + abs(input))`."""
    if layout_of("softsign", input).kind == "f":
        return SOFTSIGN(input)
    wide = doubled(input)
    return rounded_to(wide / (wide.abs() + 1), input._dtype)


def tanhshrink(input: Tensor) -> Tensor:
    """`input - tanh(input)`."""
    layout_of("tanhshrink", input)
    return input - input.tanh()


GLU = Pointwise(
    "glu",
    lambda values, gates: values * logistic(gates),
    FLOATING,
    lambda gates: gates.sigmoid(),
    lambda values, gates: gates.sigmoid() * (-gates).sigmoid() * values,
)


def glu(input: Tensor, dim: int = -1) -> Tensor:
    """The first half of `input` along `dim`, times the sigmoid of the second half."""
    shape = layout_of("glu", input).shape
    if not shape or shape[wrap_dim("glu", dim, len(shape))] % 2:
        raise RuntimeError(
            f"glu: cannot halve dimension {dim} of shape {list(shape)}; make it even"
        )
    return GLU(*input.chunk(2, dim))


def _softmax_dim(op: str, input: Tensor, dim: int | None, stacklevel: int) -> int:
    ndim = layout_of(op, input).ndim
    if dim is None:
        dim = 0 if ndim in (0, 1, 3) else 1
        message = f"{op}: an implicit dimension is deprecated; pass dim={dim} to keep this result"
        warn(message, above=max(stacklevel - 3, 0))
    return dim


@deferrable
def softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`exp(input)`, scaled to sum to 1 along `dim`."""
    dim = _softmax_dim("softmax", input, dim, _stacklevel)
    return input.softmax(dim, dtype=dtype)


@deferrable
def log_softmax(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`log(softmax(input, dim))`, without underflow."""
    dim = _softmax_dim("log_softmax", input, dim, _stacklevel)
    return input.log_softmax(dim, dtype=dtype)


def softmin(
    input: Tensor, dim: int | None = None, _stacklevel: int = 3, dtype: dtypes.dtype | None = None
) -> Tensor:
    """`softmax(-input, dim)`."""
    dim = _softmax_dim("softmin", input, dim, _stacklevel)
    return (-input).softmax(dim, dtype=dtype)


def gumbel_softmax(
    logits: Tensor, tau: float = 1, hard: bool = False, eps: float = 1e-10, dim: int = -1
) -> Tensor:
    """A draw from the categories along `dim`, softened by the temperature `tau`.

    With `hard` it is one-hot, with the gradient of the soft draw. `eps` is deprecated.
    """
    shape = layout_of("gumbel_softmax", logits).shape
    if eps != 1e-10:
        warn("gumbel_softmax: eps is deprecated and has no effect")
    noise = logits.new_empty(shape, dtype=dtypes.float64).exponential_().log()
    soft = ((logits - noise.to(logits._dtype)) / tau).softmax(dim)
    if not hard:
        return soft
    return soft.new_zeros(shape).scatter(dim, soft.argmax(dim, True), 1) + (soft - soft.detach())
