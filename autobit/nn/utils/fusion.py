"""Fold a batch norm in evaluation into the layer before it."""

from __future__ import annotations

import copy
from typing import Any, TypeVar

from autobit.core.grad_mode import no_grad
from autobit.nn.modules.module import Module
from autobit.nn.parameter import Parameter
from autobit.ops.reductions.sums import widened
from autobit.tensor import Tensor

__all__ = [
    "fuse_conv_bn_eval",
    "fuse_conv_bn_weights",
    "fuse_linear_bn_eval",
    "fuse_linear_bn_weights",
]

M = TypeVar("M", bound=Module)


@no_grad()
def fuse_conv_bn_weights(
    conv_w: Tensor,
    conv_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
    transpose: bool = False,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a convolution that includes the norm with these statistics."""
    scale = (widened(bn_rv) + bn_eps).rsqrt() * (1 if bn_w is None else bn_w)
    bias = scale * (-bn_rm if conv_b is None else conv_b - bn_rm) + (0 if bn_b is None else bn_b)
    outputs = conv_w.shape[int(transpose)]
    # A transposed convolution has its groups along dimension 0, and one group's outputs along 1.
    groups = max(len(scale) // outputs, 1) if transpose else 1
    if len(scale) not in (1, groups * outputs) or len(conv_w) % groups:
        raise RuntimeError(
            f"fuse_conv_bn_weights: a weight of shape {list(conv_w.shape)} does not fit a norm of "
            f"{len(scale)} channels; pass the norm that follows the layer"
        )
    if transpose:
        factors = scale.view(groups, -1).repeat_interleave(len(conv_w) // groups, 0)
    else:
        factors = scale.view(-1, 1)
    weight = conv_w * factors.view(*factors.shape, *[1] * (conv_w.ndim - 2))
    like = conv_w if conv_b is None else conv_b
    return (
        Parameter(weight.to(conv_w.dtype), conv_w.requires_grad),
        Parameter(
            bias.expand(groups * outputs).to(like.dtype).clone(),
            conv_b is not None and conv_b.requires_grad,
        ),
    )


def fuse_linear_bn_weights(
    linear_w: Tensor,
    linear_b: Tensor | None,
    bn_rm: Tensor,
    bn_rv: Tensor,
    bn_eps: float,
    bn_w: Tensor | None,
    bn_b: Tensor | None,
) -> tuple[Parameter, Parameter]:
    """The weight and bias of a linear layer that includes the norm with these statistics."""
    return fuse_conv_bn_weights(linear_w, linear_b, bn_rm, bn_rv, bn_eps, bn_w, bn_b)


def _fused(op: str, layer: M, bn: Module, transpose: bool) -> M:
    if layer.training or bn.training or bn.running_mean is None or bn.running_var is None:
        raise AssertionError(
            f"{op}: only a norm that uses running statistics can be fused; keep "
            "track_running_stats on, and call eval() on both layers"
        )
    fused: Any = copy.deepcopy(layer)
    norm = bn.running_mean, bn.running_var, bn.eps, bn.weight, bn.bias
    fused.weight, fused.bias = fuse_conv_bn_weights(fused.weight, fused.bias, *norm, transpose)
    return fused


def fuse_conv_bn_eval(conv: M, bn: Module, transpose: bool = False) -> M:
    """A copy of a convolution, which may be a transposed one, that gives `bn(conv(x))`."""
    return _fused("fuse_conv_bn_eval", conv, bn, transpose or getattr(conv, "transposed", False))


def fuse_linear_bn_eval(linear: M, bn: Module) -> M:
    """A copy of a linear layer that gives `bn(linear(x))`."""
    return _fused("fuse_linear_bn_eval", linear, bn, False)
