"""Convolution in one to three dimensions.

Its three primitives are the three ways to leave one factor out of `sum(y * conv(x, weight))`. Each
is bilinear and has the other two as its adjoints, so derivatives of any order stay among them.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autobit.core import dtypes
from autobit.core.autocast import in_lower_precision
from autobit.core.base import layout_of
from autobit.core.deferring import deferrable
from autobit.core.layout import Array, Shape
from autobit.core.levels import Batch
from autobit.core.loaded_weights import widened_beside
from autobit.core.modes import autocasting
from autobit.core.shapes import as_int
from autobit.dispatch import Op, Operands, Params
from autobit.ops.as_programs import compiled
from autobit.ops.layers.sliding import Sizes, as_batch, like_input, per_dim, slide
from autobit.ops.reductions.sums import widened
from autobit.ops.shape_rules import row_major_of
from autobit.ops.views.reshaping import VIEW
from autobit.targets.numpy import convolution as kernels
from autobit.targets.numpy.plans import repays_compiling
from autobit.targets.numpy.sliding import Window

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["conv1d", "conv2d", "conv3d"]

# Work is counted in the elements that are gathered into columns.
_WORTH_A_PROGRAM, _MULTIPLY_ADDS_OF_AN_ELEMENT = 1 << 22, 64


def _side_by_side(level: Batch, signal: Tensor) -> Tensor:
    """The channels of all the samples of a level, as those of one signal."""
    return level.batch_of(signal).transpose(0, 1).flatten(1, 2)


def _batch_filtering(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor | None:
    """Samples that share their filters are more signals, and those that do not are more groups."""
    signal, weight = operands
    if not level.has(weight):
        result = op(level.batch_of(signal).flatten(0, 1), weight, **params)
        return result.unflatten(0, (level.size, len(signal)))
    if not level.size:
        return None
    filters, groups = level.batch_of(weight).flatten(0, 1), level.size * params["groups"]
    result = op(_side_by_side(level, signal), filters, **params | {"groups": groups})
    return result.unflatten(1, (level.size, result.shape[1] // level.size)).transpose(0, 1)


def _batch_weight(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor | None:
    if not level.size:
        return None
    y, x = [_side_by_side(level, signal) for signal in operands]
    result = op(y, x, **params | {"groups": level.size * params["groups"]})
    return result.unflatten(0, (level.size, len(result) // level.size))


def _computed(op: Op, by_columns: Callable[..., Array], *operands: Array, **params: Any) -> Array:
    """The lowering is several times quicker, which soon repays compiling a large one."""
    (first, second), window, groups = operands, params["window"], params["groups"]
    filters, channels = len(second), second.shape[1] * groups
    if op is CONV_WEIGHT:
        filters, channels = first.shape[1], second.shape[1]
    gathered = len(first) * channels * window.positions * window.taps
    work = gathered + gathered * filters // (groups * _MULTIPLY_ADDS_OF_AN_ELEMENT)
    is_large = work >= _WORTH_A_PROGRAM and repays_compiling((work,))
    layer = filters, channels, window._replace(input=(), output=())
    results = is_large and compiled(op, operands, params, layer)
    return results[0] if results else by_columns(*operands, **params)


def _convolve(x: Array, weight: Array, *, window: Window, groups: int) -> Array:
    return _computed(CONV, kernels.convolve, x, weight, window=window, groups=groups)


def _for_input(y: Array, weight: Array, *, window: Window, groups: int) -> Array:
    return _computed(
        CONV_INPUT, kernels.transpose_for_input, y, weight, window=window, groups=groups
    )


def _for_weight(y: Array, x: Array, *, window: Window, groups: int) -> Array:
    return _computed(CONV_WEIGHT, kernels.transpose_for_weight, y, x, window=window, groups=groups)


CONV: Op = Op(
    "convolution",
    _convolve,
    [
        lambda grad, weight, window, groups: CONV_INPUT(
            grad, weight.conj(), window=window, groups=groups
        ),
        lambda grad, x, window, groups: CONV_WEIGHT(grad, x.conj(), window=window, groups=groups),
    ],
    shape=row_major_of(kernels.output_shape),
    can_fail=False,
    linear="each",
    batching=_batch_filtering,
    lowering="products.convolution",
)
CONV_INPUT: Op = Op(
    "convolution_input",
    _for_input,
    [
        lambda grad, weight, window, groups: CONV(
            grad, weight.conj(), window=window, groups=groups
        ),
        lambda grad, y, window, groups: CONV_WEIGHT(y.conj(), grad, window=window, groups=groups),
    ],
    shape=row_major_of(kernels.input_shape),
    can_fail=False,
    linear="each",
    batching=_batch_filtering,
    lowering="products.convolution_input",
)
CONV_WEIGHT: Op = Op(
    "convolution_weight",
    _for_weight,
    [
        lambda grad, x, window, groups: CONV(x.conj(), grad, window=window, groups=groups),
        lambda grad, y, window, groups: CONV_INPUT(y.conj(), grad, window=window, groups=groups),
    ],
    shape=row_major_of(kernels.weight_shape),
    can_fail=False,
    linear="each",
    batching=_batch_weight,
    lowering="products.convolution_weight",
)


def _check_filters(op: str, x: Tensor, weight: Tensor, groups: int) -> None:
    shape, channels = layout_of(op, weight).shape, x._layout.shape[1]
    if len(shape) != x._layout.ndim or 0 in (shape[0], *shape[2:]):
        raise RuntimeError(
            f"{op}: the weight has shape {list(shape)}; pass out_channels, in_channels / groups "
            f"and {x._layout.ndim - 2} kernel sizes, with at least one filter and one tap"
        )
    if groups < 1 or shape[0] % groups:
        raise RuntimeError(
            f"{op}: groups is {groups}; pass a positive divisor of the {shape[0]} output channels"
        )
    if channels != shape[1] * groups:
        raise RuntimeError(
            f"{op}: given groups={groups} and a weight of shape {list(shape)}, expected the input "
            f"to have {shape[1] * groups} channels, but got {channels}; make them match"
        )


def checked_operands(
    op: str, x: Tensor, weight: Tensor, bias: Tensor | None, channels: int
) -> tuple[Tensor, Tensor, Tensor | None]:
    """The operands in their one dtype, with a bias for each of the channels."""
    if bias is not None and layout_of(op, bias).shape != (channels,):
        raise RuntimeError(
            f"{op}: the bias has shape {list(bias.shape)}; pass one of shape [{channels}]"
        )
    if weight._dtype is not x._dtype or (bias is not None and bias._dtype is not x._dtype):
        x, weight, bias = widened_beside(x, weight, bias)
    for name, operand in ("weight", weight), ("bias", bias):
        if operand is not None and operand._dtype is not x._dtype:
            raise RuntimeError(
                f"{op}: input type {x._dtype} and {name} type {operand._dtype} should be the same; "
                "convert one with .to(dtype)"
            )
    if x._dtype is dtypes.bool:
        raise NotImplementedError(f"{op}: got {x._dtype}; convert the operands with .float()")
    return x, weight, bias


def _window(
    op: str, input: Shape, kernel: Shape, stride: Sizes, padding: Sizes | str, dilation: Sizes
) -> Window:
    rank = len(input)
    steps, gaps = per_dim(op, "stride", stride, rank), per_dim(op, "dilation", dilation, rank)
    if not isinstance(padding, str):
        return slide(op, input, kernel, steps, per_dim(op, "padding", padding, rank, 0), gaps)
    if padding == "valid":
        return slide(op, input, kernel, steps, (0,) * rank, gaps)
    if padding != "same":
        raise RuntimeError(f"{op}: invalid padding {padding!r}; pass 'same', 'valid' or integers")
    if max(steps) > 1:
        raise RuntimeError(
            f"{op}: padding='same' is not supported for strided convolutions, got stride "
            f"{list(steps)}; pass the padding as integers"
        )
    before = tuple([gap * (taps - 1) // 2 for gap, taps in zip(gaps, kernel)])
    return Window(input, kernel, steps, before, gaps, input)


@deferrable
def convolve(
    rank: int,
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes | str,
    dilation: Sizes,
    groups: int,
) -> Tensor:
    if autocasting:
        input, weight, bias = in_lower_precision(input, weight, bias)
    op = f"conv{rank}d"
    x, groups = as_batch(op, input, rank), as_int(op, "groups", groups)
    _check_filters(op, x, weight, groups)
    x, weight, bias = checked_operands(op, x, weight, bias, weight._layout.shape[0])
    window = _window(op, x._layout.shape[2:], weight._layout.shape[2:], stride, padding, dilation)
    result = CONV(widened(x), widened(weight), window=window, groups=groups)
    if bias is not None:
        result = result + VIEW(bias, shape=bias._layout.shape + (1,) * rank)
    return like_input(result.to(x._dtype), input, weight)


def conv1d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, C / groups, k) over ([N,] C, L), without conjugating."""
    return convolve(1, input, weight, bias, stride, padding, dilation, groups)


def conv2d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, C / groups, kH, kW) over ([N,] C, H, W), without conjugating."""
    return convolve(2, input, weight, bias, stride, padding, dilation, groups)


def conv3d(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    stride: Sizes = 1,
    padding: Sizes | str = 0,
    dilation: Sizes = 1,
    groups: int = 1,
) -> Tensor:
    """Slide filters (out, C / groups, kD, kH, kW) over ([N,] C, D, H, W), without conjugating."""
    return convolve(3, input, weight, bias, stride, padding, dilation, groups)
