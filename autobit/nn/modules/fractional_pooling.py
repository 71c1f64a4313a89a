"""Max pooling by a factor that need not be whole."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

from autobit.nn.functional.fractional import fractional_max_pool2d, fractional_max_pool3d
from autobit.nn.modules.module import Module
from autobit.nn.modules.utils import _ntuple
from autobit.ops.layers.sliding import Sizes
from autobit.tensor import Tensor

__all__ = ["FractionalMaxPool2d", "FractionalMaxPool3d"]


class _FractionalMaxPool(Module):
    _spatial_dims: ClassVar[int]
    _pool: Callable[..., Any]

    def __init__(
        self,
        kernel_size: Sizes,
        output_size: Sizes | None = None,
        output_ratio: float | Sequence[float] | None = None,
        return_indices: bool = False,
        _random_samples: Tensor | None = None,
    ) -> None:
        super().__init__()
        each = _ntuple(self._spatial_dims)
        self.kernel_size, self.return_indices = each(kernel_size), return_indices
        self.output_size = None if output_size is None else each(output_size)
        self.output_ratio = None if output_ratio is None else each(output_ratio)
        are_shares = all(0 < ratio < 1 for ratio in self.output_ratio or ())
        if (output_size is None) == (output_ratio is None) or not are_shares:
            raise ValueError(
                f"{self._get_name()}: output_size is {output_size} and output_ratio is "
                f"{output_ratio}; pass either a size, or a ratio between 0 and 1"
            )
        self.register_buffer("_random_samples", _random_samples)

    def forward(self, input: Tensor) -> Any:
        sizes = self.kernel_size, self.output_size, self.output_ratio
        return self._pool(input, *sizes, self.return_indices, self._random_samples)


class FractionalMaxPool2d(_FractionalMaxPool):
    """Takes maxima of windows placed at random on ([N,] C, H, W), down to a size or a ratio."""

    _spatial_dims, _pool = 2, staticmethod(fractional_max_pool2d)


class FractionalMaxPool3d(_FractionalMaxPool):
    """Takes maxima of windows placed at random on ([N,] C, D, H, W), down to a size or a ratio."""

    _spatial_dims, _pool = 3, staticmethod(fractional_max_pool3d)
