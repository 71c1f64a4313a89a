"""ATen's `*_backward` ops, which libraries call for an adjoint. Each differentiates its forward."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from autobit.core.grad_mode import enable_grad, inference_mode, is_grad_enabled
from autobit.core.loading import load_module
from autobit.tape.backward import grad
from autobit.tensor import Tensor

Grads = tuple[Tensor | None, ...]


def _pulled_back(
    forward: Callable[..., Tensor],
    operands: Sequence[Tensor],
    mask: Sequence[bool],
    grad_output: Tensor,
) -> Grads:
    """The gradients of the operands that the mask asks for, and None for the others."""
    if len(mask) != len(operands):
        raise ValueError(f"output_mask is {list(mask)}; pass {len(operands)} flags")
    is_recorded = is_grad_enabled() and any(x.requires_grad for x in (*operands, grad_output))
    with inference_mode(False), enable_grad():
        # Copies, so that an operand that depends on another gets only its own share.
        own = [(x if is_recorded else x.detach()).clone() for x in operands]
        if not (wanted := [x.requires_grad_() for x, is_asked in zip(own, mask) if is_asked]):
            return (None,) * len(mask)
        found = iter(
            grad(
                forward(*own), wanted, grad_output, create_graph=is_recorded, materialize_grads=True
            )
        )
    return tuple([next(found) if is_asked else None for is_asked in mask])


def _grid_sampler_backward(
    grad_output: Tensor,
    input: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
    output_mask: Sequence[bool],
) -> Grads:
    sample = load_module("autobit").grid_sampler
    settings = interpolation_mode, padding_mode, align_corners
    return _pulled_back(lambda *xs: sample(*xs, *settings), (input, grid), output_mask, grad_output)


def _convolution_backward(
    grad_output: Tensor,
    input: Tensor,
    weight: Tensor,
    bias_sizes: Sequence[int] | None,
    stride: Sequence[int],
    padding: Sequence[int],
    dilation: Sequence[int],
    transposed: bool,
    output_padding: Sequence[int],
    groups: int,
    output_mask: Sequence[bool],
) -> Grads:
    """`bias_sizes` only repeats the number of channels of `grad_output`."""
    convolve = load_module("autobit").convolution
    settings = stride, padding, dilation, transposed, output_padding, groups
    operands = input, weight, weight.new_zeros(grad_output.shape[1])
    return _pulled_back(lambda *xs: convolve(*xs, *settings), operands, output_mask, grad_output)


def _upsample_backward(mode: str) -> Callable[..., Tensor | None]:
    def with_corners(
        grad_output: Tensor,
        output_size: Sequence[int],
        input_size: Sequence[int],
        align_corners: bool | None,
        *scales: float | None,
    ) -> Tensor | None:
        resize = load_module("autobit.nn.functional").interpolate
        target = (None, scales) if any(scales) else (output_size, None)
        x = grad_output.new_zeros(tuple(input_size))
        return _pulled_back(
            lambda x: resize(x, *target, mode, align_corners), [x], [True], grad_output
        )[0]

    def nearest(
        grad_output: Tensor, output_size: Any, input_size: Any, *scales: float | None
    ) -> Tensor | None:
        return with_corners(grad_output, output_size, input_size, None, *scales)

    return nearest if mode == "nearest" else with_corners


BACKWARD_OPS: dict[str, Callable[..., Any]] = {
    "convolution_backward": _convolution_backward,
    **{f"grid_sampler_{n}d_backward": _grid_sampler_backward for n in (2, 3)},
    **{
        f"upsample_{mode}{n}d_backward": _upsample_backward(mode)
        for mode, n in [
            *[("nearest", n) for n in (1, 2, 3)],
            *[("linear", 1), ("bilinear", 2), ("bicubic", 2), ("trilinear", 3)],
        ]
    },
}
