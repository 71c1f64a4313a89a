"""The padding layers. `padding` is one width for all sides, or a pair for each dimension,
from the last one back.
"""

from __future__ import annotations

from typing import ClassVar

from autobit.core.base import Number
from autobit.core.shapes import as_ints
from autobit.nn.modules.module import Module
from autobit.ops.copies.padding import pad
from autobit.ops.layers.sliding import Sizes
from autobit.tensor import Tensor

__all__ = [
    "CircularPad1d",
    "CircularPad2d",
    "CircularPad3d",
    "ConstantPad1d",
    "ConstantPad2d",
    "ConstantPad3d",
    "ReflectionPad1d",
    "ReflectionPad2d",
    "ReflectionPad3d",
    "ReplicationPad1d",
    "ReplicationPad2d",
    "ReplicationPad3d",
    "ZeroPad1d",
    "ZeroPad2d",
    "ZeroPad3d",
]


class _PadNd(Module):
    _rank: ClassVar[int]
    _mode: ClassVar[str]

    def __init__(self, padding: Sizes) -> None:
        super().__init__()
        widths = as_ints(self._get_name(), (padding,))
        self.padding = widths if isinstance(padding, (tuple, list)) else widths * (2 * self._rank)

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, self._mode)

    def extra_repr(self) -> str:
        return str(self.padding)


class _ConstantPadNd(_PadNd):
    def __init__(self, padding: Sizes, value: Number) -> None:
        super().__init__(padding)
        self.value = value

    def forward(self, input: Tensor) -> Tensor:
        return pad(input, self.padding, "constant", self.value)

    def extra_repr(self) -> str:
        return f"padding={self.padding}, value={self.value}"


class ConstantPad1d(_ConstantPadNd):
    """Pads (..., L) with `value`."""

    _rank = 1


class ConstantPad2d(_ConstantPadNd):
    """Pads (..., H, W) with `value`."""

    _rank = 2


class ConstantPad3d(_ConstantPadNd):
    """Pads (..., D, H, W) with `value`."""

    _rank = 3


class _ZeroPadNd(_ConstantPadNd):
    value: Number = 0

    def __init__(self, padding: Sizes) -> None:
        super().__init__(padding, 0)

    extra_repr = _PadNd.extra_repr


class ZeroPad1d(_ZeroPadNd, ConstantPad1d):
    """Pads (..., L) with zeros."""


class ZeroPad2d(_ZeroPadNd, ConstantPad2d):
    """Pads (..., H, W) with zeros."""


class ZeroPad3d(_ZeroPadNd, ConstantPad3d):
    """Pads (..., D, H, W) with zeros."""


class ReflectionPad1d(_PadNd):
    """Pads ([N,] C, L) with its mirror image, without repeating the edge."""

    _rank, _mode = 1, "reflect"


class ReflectionPad2d(_PadNd):
    """Pads ([N,] C, H, W) with its mirror image, without repeating the edge."""

    _rank, _mode = 2, "reflect"


class ReflectionPad3d(_PadNd):
    """Pads ([N,] C, D, H, W) with its mirror image, without repeating the edge."""

    _rank, _mode = 3, "reflect"


class ReplicationPad1d(_PadNd):
    """Pads ([N,] C, L) by repeating the edge."""

    _rank, _mode = 1, "replicate"


class ReplicationPad2d(_PadNd):
    """Pads ([N,] C, H, W) by repeating the edge."""

    _rank, _mode = 2, "replicate"


class ReplicationPad3d(_PadNd):
    """Pads ([N,] C, D, H, W) by repeating the edge."""

    _rank, _mode = 3, "replicate"


class CircularPad1d(_PadNd):
    """Pads ([N,] C, L) by wrapping around."""

    _rank, _mode = 1, "circular"


class CircularPad2d(_PadNd):
    """Pads ([N,] C, H, W) by wrapping around."""

    _rank, _mode = 2, "circular"


class CircularPad3d(_PadNd):
    """Pads ([N,] C, D, H, W) by wrapping around."""

    _rank, _mode = 3, "circular"
