"""Names for annotations."""

from collections.abc import Sequence

from autobit.core.device import DeviceLike, device, layout
from autobit.core.dtypes import dtype
from autobit.core.shapes import Size
from autobit.tensor import Tensor

__all__ = ["Device", "Number"]

Device = DeviceLike
Number = int | float | bool

_bool, _complex, _float, _int = bool, complex, float, int
_device, _dtype, _layout = device, dtype, layout
_size = Size | list[int] | tuple[int, ...]
_TensorOrTensors = Tensor | Sequence[Tensor]
