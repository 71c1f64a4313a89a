"""The gradients of a convolution, as functions of the gradient of its result."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from autobit.core.grad_mode import enable_grad, inference_mode, is_grad_enabled
from autobit.ops.layers.sliding import Sizes
from autobit.ops.products.convolution import convolve
from autobit.tape.backward import grad
from autobit.tensor import Tensor

__all__ = [
    "conv1d_input",
    "conv1d_weight",
    "conv2d_input",
    "conv2d_weight",
    "conv3d_input",
    "conv3d_weight",
]


def _adjoint(
    linear: Callable[[Tensor, Tensor], Tensor],
    size: Sequence[int],
    fixed: Tensor,
    grad_output: Tensor,
) -> Tensor:
    """The gradient of `linear(x, fixed)`, which is the same at every x."""
    is_recorded = is_grad_enabled() and (fixed.requires_grad or grad_output.requires_grad)
    with inference_mode(False), enable_grad():
        x = fixed.new_zeros(tuple(size)).requires_grad_()
        result = linear(x, fixed.clone() if fixed.is_inference() else fixed)
        return grad(result, x, grad_output, create_graph=is_recorded)[0]


def _for_input(rank: int) -> Callable[..., Tensor]:
    def gradient(
        input_size: Sequence[int],
        weight: Tensor,
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of the convolution's input, which has `input_size`."""
        settings = None, stride, padding, dilation, groups
        return _adjoint(
            lambda x, w: convolve(rank, x, w, *settings), input_size, weight, grad_output
        )

    gradient.__name__ = gradient.__qualname__ = f"conv{rank}d_input"
    return gradient


def _for_weight(rank: int) -> Callable[..., Tensor]:
    def gradient(
        input: Tensor,
        weight_size: Sequence[int],
        grad_output: Tensor,
        stride: Sizes = 1,
        padding: Sizes = 0,
        dilation: Sizes = 1,
        groups: int = 1,
    ) -> Tensor:
        """The gradient of the convolution's weight, which has `weight_size`."""
        settings = None, stride, padding, dilation, groups
        return _adjoint(
            lambda w, x: convolve(rank, x, w, *settings), weight_size, input, grad_output
        )

    gradient.__name__ = gradient.__qualname__ = f"conv{rank}d_weight"
    return gradient


conv1d_input, conv2d_input, conv3d_input = map(_for_input, (1, 2, 3))
conv1d_weight, conv2d_weight, conv3d_weight = map(_for_weight, (1, 2, 3))
