"""The layers that are named `autobit.NAME`, where they have other arguments than in `functional`.

The flags for cuDNN choose between kernels on a GPU, so they change nothing here.
"""

from __future__ import annotations

from collections.abc import Sequence

from autobit.core.base import layout_of
from autobit.core.layout import Shape
from autobit.nn import functional as F
from autobit.nn.functional.lookup import renormalise
from autobit.ops.copies.writes import in_place
from autobit.ops.layers.normalization import STATISTICS, trailing_dims
from autobit.ops.layers.sliding import Sizes
from autobit.ops.pointwise.double_precision import doubled, rounded_to
from autobit.ops.reductions.statistics import var_mean
from autobit.ops.reductions.sums import widened
from autobit.tensor import Tensor

__all__ = [
    "adaptive_max_pool1d",
    "affine_grid_generator",
    "alpha_dropout",
    "alpha_dropout_",
    "batch_norm",
    "conv_tbc",
    "convolution",
    "dropout",
    "dropout_",
    "embedding",
    "embedding_renorm_",
    "feature_alpha_dropout",
    "feature_alpha_dropout_",
    "feature_dropout",
    "feature_dropout_",
    "grid_sampler",
    "grid_sampler_2d",
    "grid_sampler_3d",
    "group_norm",
    "instance_norm",
    "layer_norm",
    "native_batch_norm",
    "native_channel_shuffle",
    "native_dropout",
    "native_group_norm",
    "native_layer_norm",
]

_Three = tuple[Tensor, Tensor, Tensor]

adaptive_max_pool1d = F.adaptive_max_pool1d_with_indices
native_channel_shuffle = F.channel_shuffle


def numbered(op: str, name: str, number: int, choices: Sequence[str]) -> str:
    """The choice that an integer stands for."""
    if number not in range(len(choices)):
        raise RuntimeError(f"{op}: {name} is {number!r}; pass a position in {list(choices)}")
    return choices[number]


def batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`functional.batch_norm`, with the weight and bias first."""
    return F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)


def instance_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    use_input_stats: bool,
    momentum: float,
    eps: float,
    cudnn_enabled: bool,
) -> Tensor:
    """`functional.instance_norm`, with the weight and bias first."""
    running = running_mean, running_var
    return F.instance_norm(input, *running, weight, bias, use_input_stats, momentum, eps)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enable: bool = True,
) -> Tensor:
    """Standardize over the last dimensions, which have `normalized_shape`; then scale and shift."""
    return F.layer_norm(input, normalized_shape, weight, bias, eps)


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
    cudnn_enabled: bool = True,
) -> Tensor:
    """Standardize each group of channels in each sample of (N, C, ...); then scale and shift."""
    return F.group_norm(input, num_groups, weight, bias, eps)


def _with_statistics(result: Tensor, x: Tensor, dims: Shape, eps: float, shape: Shape) -> _Three:
    mean, _, scale = STATISTICS.results(widened(x.detach()).contiguous(), dims=dims, eps=float(eps))
    return result, mean.reshape(shape).to(x._dtype), scale.reshape(shape).to(x._dtype.to_real())


def native_batch_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    training: bool,
    momentum: float,
    eps: float,
) -> _Three:
    """`batch_norm`, and the batch's mean and inverse deviation, which are empty unless training."""
    result = F.batch_norm(input, running_mean, running_var, weight, bias, training, momentum, eps)
    if not training:
        return result, input.new_zeros(0), input.new_zeros(0)
    return _with_statistics(result, input, (0, *range(2, input.ndim)), eps, input.shape[1:2])


def native_layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> _Three:
    """`layer_norm`, and the mean and inverse deviation that it used, which have no gradient."""
    result = F.layer_norm(input, normalized_shape, weight, bias, eps)
    dims = trailing_dims("native_layer_norm", input, normalized_shape)
    return _with_statistics(result, input, dims, eps, input.shape[: dims[0]] + (1,) * len(dims))


def native_group_norm(
    input: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    N: int,
    C: int,
    HxW: int,
    group: int,
    eps: float,
) -> _Three:
    """`group_norm` of (N, C, HxW), and each group's mean and inverse deviation."""
    layout_of("native_group_norm", input)
    result = F.group_norm(input.reshape(N, C, HxW), group, weight, bias, eps).reshape(input.shape)
    variance, mean = var_mean(doubled(input).reshape(N, group, C // group * HxW), 2, correction=0)
    return (
        result,
        rounded_to(mean, input._dtype),
        rounded_to((variance + eps).rsqrt(), input._dtype),
    )


def embedding(
    weight: Tensor,
    indices: Tensor,
    padding_idx: int = -1,
    scale_grad_by_freq: bool = False,
    sparse: bool = False,
) -> Tensor:
    """`functional.embedding` with the table first. A negative `padding_idx` stands for none."""
    padding = None if padding_idx < 0 else padding_idx
    return F.embedding(indices, weight, padding, None, 2.0, scale_grad_by_freq, sparse)


def embedding_renorm_(input: Tensor, indices: Tensor, max_norm: float, norm_type: float) -> Tensor:
    """Shorten the rows of the table at `indices` to at most `max_norm`."""
    if layout_of("embedding_renorm_", input).ndim != 2 or indices.is_floating_point():
        raise RuntimeError(
            f"embedding_renorm_: got shape {list(input.shape)} and {indices.dtype} indices; "
            "pass a 2-D table and integers"
        )
    renormalise(input.detach(), indices.long(), max_norm, norm_type)
    return input


def dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`functional.dropout`."""
    return F.dropout(input, p, train)


def alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`functional.alpha_dropout`."""
    return F.alpha_dropout(input, p, train)


def feature_alpha_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`functional.feature_alpha_dropout`."""
    return F.feature_alpha_dropout(input, p, train)


def feature_dropout(input: Tensor, p: float, train: bool) -> Tensor:
    """`dropout` of whole channels of (N, C, ...)."""
    if len(shape := layout_of("feature_dropout", input).shape) < 2:
        raise RuntimeError(f"feature_dropout: got shape {list(shape)}; pass a batch (N, C, ...)")
    return F.dropout1d(input.unsqueeze(-1).flatten(2), p, train).reshape(shape)


def native_dropout(input: Tensor, p: float, train: bool | None) -> tuple[Tensor, Tensor]:
    """`dropout`, and the mask of what it kept. None trains."""
    shape = layout_of("native_dropout", input).shape
    factors = F.dropout(input.new_ones(shape), p, train is None or train)
    kept = factors != 0
    return (input * factors).where(kept, 0), kept


dropout_, alpha_dropout_ = in_place(dropout), in_place(alpha_dropout)
feature_dropout_, feature_alpha_dropout_ = (
    in_place(feature_dropout),
    in_place(feature_alpha_dropout),
)


def grid_sampler(
    input: Tensor, grid: Tensor, interpolation_mode: int, padding_mode: int, align_corners: bool
) -> Tensor:
    """`grid_sample`. The modes number bilinear, nearest, bicubic; and zeros, border, reflection."""
    op = "grid_sampler"
    mode = numbered(
        op, "interpolation_mode", interpolation_mode, list(F.GRID_SAMPLE_INTERPOLATION_MODES)
    )
    padding = numbered(op, "padding_mode", padding_mode, list(F.GRID_SAMPLE_PADDING_MODES))
    return F.grid_sample(input, grid, mode, padding, align_corners)


grid_sampler_2d = grid_sampler_3d = grid_sampler
affine_grid_generator = F.affine_grid


def convolution(
    input: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    stride: Sizes,
    padding: Sizes,
    dilation: Sizes,
    transposed: bool,
    output_padding: Sizes,
    groups: int,
) -> Tensor:
    """The convolution, or transposed one, in as many dimensions as `weight` has."""
    if (rank := layout_of("convolution", weight).ndim - 2) not in (1, 2, 3):
        raise RuntimeError(
            f"convolution: weight has shape {list(weight.shape)}; pass 3 to 5 dimensions"
        )
    if transposed:
        spread = (F.conv_transpose1d, F.conv_transpose2d, F.conv_transpose3d)[rank - 1]
        return spread(input, weight, bias, stride, padding, output_padding, groups, dilation)
    gather = (F.conv1d, F.conv2d, F.conv3d)[rank - 1]
    return gather(input, weight, bias, stride, padding, dilation, groups)


def conv_tbc(input: Tensor, weight: Tensor, bias: Tensor, pad: int = 0) -> Tensor:
    """`conv1d` of (time, batch, channels), with a weight of (taps, channels in, channels out)."""
    if (layout_of("conv_tbc", input).ndim, layout_of("conv_tbc", weight).ndim) != (3, 3):
        raise RuntimeError(
            f"conv_tbc: got shapes {list(input.shape)} and {list(weight.shape)}; pass 3 dimensions"
        )
    result = F.conv1d(input.permute(1, 2, 0), weight.permute(2, 1, 0), bias, padding=pad)
    return result.permute(2, 0, 1).contiguous()


class Methods:
    hardshrink = F.hardshrink
    prelu = F.prelu
