"""Layer normalization, and the learned scale and shift that it shares with batch normalization."""

from __future__ import annotations

from collections.abc import Sequence

from autobit.core import dtypes
from autobit.core.device import DeviceLike
from autobit.core.layout import Shape
from autobit.core.shapes import as_shape
from autobit.nn import init
from autobit.nn.modules.module import Module
from autobit.nn.parameter import Parameter
from autobit.ops.factories import empty
from autobit.ops.normalization import layer_norm
from autobit.tensor import Tensor

__all__ = ["LayerNorm"]


class Affine(Module):
    """Holds an optional weight and bias, which start out as the identity."""

    weight: Parameter | None
    bias: Parameter | None

    def _register_affine(
        self, shape: Shape, weight: bool, bias: bool, device: DeviceLike, dtype: dtypes.dtype | None
    ) -> None:
        for name, wanted in ("weight", weight), ("bias", weight and bias):
            memory = empty(shape, device=device, dtype=dtype)
            self.register_parameter(name, Parameter(memory) if wanted else None)

    def reset_parameters(self) -> None:
        """Set the weight to one and the bias to zero."""
        if self.weight is not None:
            init.ones_(self.weight)
        if self.bias is not None:
            init.zeros_(self.bias)


class LayerNorm(Affine):
    """Standardizes each sample over its last dimensions, which have `normalized_shape`."""

    def __init__(
        self,
        normalized_shape: int | Sequence[int],
        eps: float = 1e-5,
        elementwise_affine: bool = True,
        bias: bool = True,
        device: DeviceLike = None,
        dtype: dtypes.dtype | None = None,
    ) -> None:
        super().__init__()
        self.normalized_shape = as_shape("LayerNorm", (normalized_shape,))
        self.eps, self.elementwise_affine = eps, elementwise_affine
        self._register_affine(self.normalized_shape, elementwise_affine, bias, device, dtype)
        self.reset_parameters()

    def forward(self, input: Tensor) -> Tensor:
        return layer_norm(input, self.normalized_shape, self.weight, self.bias, self.eps)

    def extra_repr(self) -> str:
        return (
            f"{self.normalized_shape}, eps={self.eps}, "
            f"elementwise_affine={self.elementwise_affine}, bias={self.bias is not None}"
        )
