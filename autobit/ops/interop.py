"""Tensors from Python and NumPy data, and back."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.core.base import wrap
from autobit.core.layout import Array
from autobit.dispatch import read

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = ["from_numpy"]


def from_numpy(ndarray: Array) -> Tensor:
    return wrap(ndarray.view(np.ndarray))


class Methods:
    @staticmethod
    def _from_array(array: Array) -> Tensor:
        return from_numpy(array)

    def numpy(self: Any, *, force: bool = False) -> Array:
        return read(self, "numpy()").view()

    def item(self: Any) -> Any:
        return read(self, "item()").item()

    def tolist(self: Any) -> Any:
        return read(self, "tolist()").tolist()
