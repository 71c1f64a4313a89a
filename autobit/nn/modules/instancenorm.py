"""Instance normalization layers."""

from __future__ import annotations

import warnings
from typing import Any

from autobit.core import dtypes
from autobit.core.device import DeviceLike
from autobit.nn.functional.normalization import instance_norm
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

    def _load_from_state_dict(
        self,
        state_dict: dict[str, Any],
        prefix: str,
        local_metadata: dict[str, Any],
        strict: bool,
        missing_keys: list[str],
        unexpected_keys: list[str],
        error_msgs: list[str],
    ) -> None:
        keys = [prefix + x for x in ("running_mean", "running_var") if prefix + x in state_dict]
        if keys and local_metadata.get("version") is None and not self.track_running_stats:
            # Early releases of PyTorch tracked them by default, and evaluated with them.
            error_msgs.append(
                f"Unexpected running stats buffer(s) {keys} for a {self._get_name()} that tracks "
                "none; pass track_running_stats=True to use them, or delete those keys"
            )
            state_dict = {key: x for key, x in state_dict.items() if key not in keys}
        super()._load_from_state_dict(
            state_dict, prefix, local_metadata, strict, missing_keys, unexpected_keys, error_msgs
        )

    def forward(self, input: Tensor) -> Tensor:
        self._check_input_dim(input)
        batched = input.dim() == self._input_ndims[-1]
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
