"""`tensor[key]` and `tensor[key] = value`."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autobit.ops.views import SLICE

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__: list[str] = []


class Methods:
    def __getitem__(self: Any, key: Any) -> Tensor:
        key = key if isinstance(key, tuple) else (key,)
        return SLICE(self, key=key if ... in key else (*key, ...))
