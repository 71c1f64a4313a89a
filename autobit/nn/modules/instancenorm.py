"""Instance normalization layers."""

from __future__ import annotations

import warnings

from autobit.core import dtypes
from autobit.core.device import DeviceLike
from autobit.nn.functional.normalization import instance_norm

# So that the lazy layers are found here too, where PyTorch has them.
from autobit.nn.modules import __getattr__ as __getattr__
from autobit.nn.modules.batchnorm import _NormBase
from autobit.tensor import Tensor

__all__ = ["InstanceNorm1d", "InstanceNorm2d", "InstanceNorm3d"]


class _InstanceNorm(_NormBase):
    """By default it has no parameters, and no running statistics for evaluation to use."""

    def __init__(
        self,
        num_features: int,
        eps: float = 1e-5,
        momentum: float | None = 0.1,
        affine: bool = False,
        track_running_stats: bool = False,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
        *,
        bias: bool = True,
    ) -> None:
        super().__init__(
            num_features, eps, momentum, affine, track_running_stats, device, dtype, bias=bias
        )

    def _get_no_batch_dim(self) -> int:
        return self._input_ndims[0]

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.dim() != self._get_no_batch_dim()
        x = input if batched else input.unsqueeze(0)
        if x.shape[1] != self.num_features:
            message = (
                f"{self._get_name()}: got {x.shape[1]} channels, but num_features is "
                f"{self.num_features}; make them match"
            )
            if self.affine:
                raise ValueError(message)
            warnings.warn(message, stacklevel=3)
        state = self.running_mean, self.running_var, self.weight, self.bias
        by_input = self.training or not self.track_running_stats
        result = instance_norm(x, *state, by_input, self.momentum or 0.0, self.eps)
        return result if batched else result.squeeze(0)


class InstanceNorm1d(_InstanceNorm):
    """Standardizes each channel of each sample of ([N,] C, L)."""

    _input_ndims = (2, 3)


class InstanceNorm2d(_InstanceNorm):
    """Standardizes each channel of each sample of ([N,] C, H, W)."""

    _input_ndims = (3, 4)


class InstanceNorm3d(_InstanceNorm):
    """Standardizes each channel of each sample of ([N,] C, D, H, W)."""

    _input_ndims = (4, 5)
