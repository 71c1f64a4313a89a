"""The layers that take their number of input features from their first input."""

from __future__ import annotations

from typing import Any

from autobit.core import dtypes
from autobit.core.base import layout_of
from autobit.core.device import DeviceLike
from autobit.nn.modules import batchnorm, conv, instancenorm
from autobit.nn.modules.lazy import LazyModuleMixin
from autobit.nn.modules.linear import Linear
from autobit.nn.parameter import UninitializedBuffer, UninitializedParameter, is_lazy
from autobit.ops.layers.sliding import Sizes
from autobit.tensor import Tensor

__all__ = [
    "LazyBatchNorm1d",
    "LazyBatchNorm2d",
    "LazyBatchNorm3d",
    "LazyConv1d",
    "LazyConv2d",
    "LazyConv3d",
    "LazyConvTranspose1d",
    "LazyConvTranspose2d",
    "LazyConvTranspose3d",
    "LazyInstanceNorm1d",
    "LazyInstanceNorm2d",
    "LazyInstanceNorm3d",
    "LazyLinear",
]


class _LazyLayer(LazyModuleMixin):
    """It is built with no input features, and then forgets the shapes of its tensors."""

    def _forget_shapes(self, *names: str) -> None:
        for name in names:
            if (old := getattr(self, name)) is not None:
                kind = UninitializedParameter if name in self._parameters else UninitializedBuffer
                setattr(self, name, kind(device=old.device, dtype=old.dtype))

    def _features_of(self, input: Tensor, dim: int, *ndims: int) -> int:
        shape = layout_of(op := self._get_name(), input).shape
        if len(shape) not in ndims if ndims else not shape:
            raise RuntimeError(
                f"{op}: got an input of shape {list(shape)}; pass one with "
                f"{' or '.join(map(str, ndims or ['1 or more']))} dimensions"
            )
        return shape[dim]

    def _materialize(self, **shapes: tuple[int, ...]) -> None:
        """Fill the tensors that have no shape yet. Those that were loaded keep their values."""
        tensors = {name: x for name in shapes if (x := getattr(self, name)) is not None}
        if not any(map(is_lazy, tensors.values())):
            return
        loaded = [(x.detach(), x.detach().clone()) for x in tensors.values() if not is_lazy(x)]
        for name, tensor in tensors.items():
            if is_lazy(tensor):
                tensor.materialize(shapes[name])
        self.reset_parameters()
        for tensor, values in loaded:
            tensor.copy_(values)


class LazyLinear(_LazyLayer, Linear):
    """A `Linear` that takes `in_features` from its first input."""

    cls_to_become = Linear

    def __init__(
        self,
        out_features: int,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__(0, out_features, bias, device, dtype)
        self._forget_shapes("weight", "bias")

    def reset_parameters(self) -> None:
        """Does nothing until the shapes are known."""
        if not self.has_uninitialized_params() and self.weight.shape[1]:
            super().reset_parameters()

    def initialize_parameters(self, input: Tensor) -> None:
        """Shape the weight for this input."""
        shape = self.out_features, self._features_of(input, -1)
        self.in_features = shape[1] if is_lazy(self.weight) else self.weight.shape[1]
        self._materialize(weight=shape, bias=shape[:1])


class _LazyConvXdMixin(_LazyLayer):
    def reset_parameters(self) -> None:
        """Does nothing until the shapes are known."""
        if not self.has_uninitialized_params() and self.weight.numel():
            super().reset_parameters()  # type: ignore[misc]

    def initialize_parameters(self, input: Tensor, *args: Any, **kwargs: Any) -> None:
        """Shape the weight for this input."""
        rank = len(self.kernel_size)
        channels = self._features_of(input, -rank - 1, rank + 1, rank + 2)
        if not is_lazy(self.weight):
            rows, columns, *_ = self.weight.shape
            channels = rows if self.transposed else columns * self.groups
        if channels % self.groups:
            raise ValueError(
                f"{self._get_name()}: the input has {channels} channels; they must be divisible "
                f"by groups ({self.groups})"
            )
        self.in_channels = channels
        shape = self._weight_shape(channels, self.out_channels)
        self._materialize(weight=shape, bias=(self.out_channels,))


class _LazyConv(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes | str = 0,
        dilation: Sizes = 1,
        groups: int = 1,
        bias: bool = True,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        window = kernel_size, stride, padding, dilation
        super().__init__(0, out_channels, *window, groups, bias, padding_mode, device, dtype)
        self._forget_shapes("weight", "bias")


class _LazyConvTranspose(_LazyConvXdMixin):
    def __init__(
        self,
        out_channels: int,
        kernel_size: Sizes,
        stride: Sizes = 1,
        padding: Sizes = 0,
        output_padding: Sizes = 0,
        groups: int = 1,
        bias: bool = True,
        dilation: Sizes = 1,
        padding_mode: str = "zeros",
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        window = kernel_size, stride, padding, output_padding
        super().__init__(
            0, out_channels, *window, groups, bias, dilation, padding_mode, device, dtype
        )
        self._forget_shapes("weight", "bias")


_PER_CHANNEL = ("weight", "bias", "running_mean", "running_var")


class _LazyNormBase(_LazyLayer):
    def __init__(
        self,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = True,
        track_running_stats: bool = True,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(0, eps, momentum, affine, track_running_stats, device, dtype, bias=bias)
        self._forget_shapes(*_PER_CHANNEL)

    def reset_parameters(self) -> None:
        """Does nothing until the shapes are known."""
        if not self.has_uninitialized_params():
            super().reset_parameters()  # type: ignore[misc]

    def initialize_parameters(self, input: Tensor) -> None:
        """Shape the weight and the statistics for this input."""
        self._check_input_dim(input)
        is_instance = isinstance(self, instancenorm._InstanceNorm)
        channels = input.shape[-self._get_no_batch_dim() if is_instance else 1]
        tensors = (getattr(self, name) for name in _PER_CHANNEL)
        loaded = (len(x) for x in tensors if not (x is None or is_lazy(x)))
        self.num_features = next(loaded, channels)
        shapes = dict.fromkeys(_PER_CHANNEL, (self.num_features,))
        self._materialize(**shapes, num_batches_tracked=())


class LazyConv1d(_LazyConv, conv.Conv1d):
    """A `Conv1d` that takes `in_channels` from its first input."""

    cls_to_become = conv.Conv1d


class LazyConv2d(_LazyConv, conv.Conv2d):
    """A `Conv2d` that takes `in_channels` from its first input."""

    cls_to_become = conv.Conv2d


class LazyConv3d(_LazyConv, conv.Conv3d):
    """A `Conv3d` that takes `in_channels` from its first input."""

    cls_to_become = conv.Conv3d


class LazyConvTranspose1d(_LazyConvTranspose, conv.ConvTranspose1d):
    """A `ConvTranspose1d` that takes `in_channels` from its first input."""

    cls_to_become = conv.ConvTranspose1d


class LazyConvTranspose2d(_LazyConvTranspose, conv.ConvTranspose2d):
    """A `ConvTranspose2d` that takes `in_channels` from its first input."""

    cls_to_become = conv.ConvTranspose2d


class LazyConvTranspose3d(_LazyConvTranspose, conv.ConvTranspose3d):
    """A `ConvTranspose3d` that takes `in_channels` from its first input."""

    cls_to_become = conv.ConvTranspose3d


class LazyBatchNorm1d(_LazyNormBase, batchnorm.BatchNorm1d):
    """A `BatchNorm1d` that takes `num_features` from its first input."""

    cls_to_become = batchnorm.BatchNorm1d


class LazyBatchNorm2d(_LazyNormBase, batchnorm.BatchNorm2d):
    """A `BatchNorm2d` that takes `num_features` from its first input."""

    cls_to_become = batchnorm.BatchNorm2d


class LazyBatchNorm3d(_LazyNormBase, batchnorm.BatchNorm3d):
    """A `BatchNorm3d` that takes `num_features` from its first input."""

    cls_to_become = batchnorm.BatchNorm3d


class LazyInstanceNorm1d(_LazyNormBase, instancenorm.InstanceNorm1d):
    """An `InstanceNorm1d` that takes `num_features` from its first input."""

    cls_to_become = instancenorm.InstanceNorm1d


class LazyInstanceNorm2d(_LazyNormBase, instancenorm.InstanceNorm2d):
    """An `InstanceNorm2d` that takes `num_features` from its first input."""

    cls_to_become = instancenorm.InstanceNorm2d


class LazyInstanceNorm3d(_LazyNormBase, instancenorm.InstanceNorm3d):
    """An `InstanceNorm3d` that takes `num_features` from its first input."""

    cls_to_become = instancenorm.InstanceNorm3d
