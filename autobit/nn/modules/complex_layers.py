"""Layers that are defined on the complex plane. `docs/complex.md` compares them."""

from __future__ import annotations

import math

from autobit.core import dtypes
from autobit.core.device import DeviceLike
from autobit.nn import init
from autobit.nn.functional import complex_layers as F
from autobit.nn.modules.batchnorm import _BatchNorm
from autobit.nn.modules.configured import Configured
from autobit.nn.modules.module import Module
from autobit.nn.parameter import Parameter
from autobit.ops.creation.filled import empty
from autobit.ops.indexing.primitives import with_ndim
from autobit.tensor import Tensor

__all__ = [
    "CReLU",
    "Cardioid",
    "ModReLU",
    "WhiteningBatchNorm1d",
    "WhiteningBatchNorm2d",
    "WhiteningBatchNorm3d",
    "ZReLU",
]


class CReLU(Module):
    """`ReLU` of the real part and of the imaginary part."""

    def forward(self, input: Tensor) -> Tensor:
        return F.crelu(input)


class ZReLU(Module):
    """`z` where neither part is negative, and 0 elsewhere."""

    def forward(self, input: Tensor) -> Tensor:
        return F.zrelu(input)


class Cardioid(Module):
    """`z * (1 + cos(angle(z))) / 2`, which is `ReLU` on the real axis."""

    def forward(self, input: Tensor) -> Tensor:
        return F.cardioid(input)


class ModReLU(Configured):
    """`relu(abs(z) + bias)`, with the phase of `z`.

    The bias is real and learned: one for all, or one for each feature along `dim`.
    """

    _settings = ("num_features", "dim")

    def __init__(
        self,
        num_features: int = 1,
        init: float = 0.0,
        dim: int = 1,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.num_features, self.init, self.dim = num_features, init, dim
        real = None if dtype is None else dtypes.as_dtype("ModReLU", dtype).to_real()
        self.bias = Parameter(empty(num_features, device=device, dtype=real))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Set every bias to `init`."""
        init.constant_(self.bias, self.init)

    def forward(self, input: Tensor) -> Tensor:
        # Casting the layer to a complex dtype makes the bias complex too.
        bias = self.bias.real
        if self.num_features == 1:
            return F.modrelu(input, bias.view(()))
        if input.size(self.dim) != self.num_features:
            raise RuntimeError(
                f"ModReLU: got shape {list(input.shape)}; pass {self.num_features} features in "
                f"dimension {self.dim}"
            )
        return F.modrelu(input, with_ndim(bias, input.dim() - self.dim % input.dim()))


def _set_diagonals(matrices: Tensor | None, value: float) -> None:
    if matrices is not None:
        matrices.detach().zero_().diagonal(0, 1, 2).fill_(value)


class _WhiteningBatchNorm(_BatchNorm):
    """A batch norm whose `weight` and `running_var` are a real 2 by 2 matrix for each channel."""

    _normalize = staticmethod(F.whitening_batch_norm)

    def _allocate(self, bias: bool, device: DeviceLike, dtype: dtypes.dtype | None) -> None:
        real = empty(0, dtype=dtype).dtype.to_real()
        super()._allocate(bias, device, real.to_complex())
        if self.affine:
            self.weight = Parameter(empty(self.num_features, 2, 2, dtype=real, device=device))
        if self.track_running_stats:
            self.running_var = empty(self.num_features, 2, 2, dtype=real, device=device)

    def reset_running_stats(self) -> None:
        """Forget the batches seen so far, and assume a mean of 0 and a mean square of 1."""
        super().reset_running_stats()
        _set_diagonals(self.running_var, 0.5)

    def reset_parameters(self) -> None:
        """Forget the batches seen so far, and scale the result to a mean square of 1."""
        super().reset_parameters()
        _set_diagonals(self.weight, math.sqrt(0.5))


class WhiteningBatchNorm1d(_WhiteningBatchNorm):
    """Decorrelates and standardizes the two parts of each complex channel of (N, C[, L])."""

    _input_ndims = (2, 3)


class WhiteningBatchNorm2d(_WhiteningBatchNorm):
    """Decorrelates and standardizes the two parts of each complex channel of (N, C, H, W)."""

    _input_ndims = (4,)


class WhiteningBatchNorm3d(_WhiteningBatchNorm):
    """Decorrelates and standardizes the two parts of each complex channel of (N, C, D, H, W)."""

    _input_ndims = (5,)
