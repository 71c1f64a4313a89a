"""The wrapper that spreads a batch over devices. autobit has one device."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from autobit.core.device import DeviceLike
from autobit.nn.modules.module import Module

__all__ = ["DataParallel", "data_parallel"]


class DataParallel(Module):
    """Calls `module` on the whole batch, as PyTorch's does without a GPU.

    The keys of its `state_dict` start with `module.`.
    """

    def __init__(
        self,
        module: Module,
        device_ids: Sequence[DeviceLike] | None = None,
        output_device: DeviceLike = None,
        dim: int = 0,
    ) -> None:
        super().__init__()
        self.module = module
        self.device_ids: list[DeviceLike] = []

    def forward(self, *inputs: Any, **kwargs: Any) -> Any:
        """The result of the wrapped module."""
        return self.module(*inputs, **kwargs)


def data_parallel(
    module: Module,
    inputs: Any,
    device_ids: Sequence[DeviceLike] | None = None,
    output_device: DeviceLike = None,
    dim: int = 0,
    module_kwargs: dict[str, Any] | None = None,
) -> Any:
    """One call of `DataParallel(module)`."""
    inputs = () if inputs is None else inputs if isinstance(inputs, tuple) else (inputs,)
    return module(*inputs, **(module_kwargs or {}))
