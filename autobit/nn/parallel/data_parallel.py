"""The wrapper that spreads a batch over devices. autobit has one device."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import chain
from typing import Any

from autobit.core import gpu
from autobit.core.device import CUDA, DeviceLike
from autobit.nn.modules.module import Module
from autobit.nn.parallel.scatter_gather import scatter

__all__ = ["DataParallel", "data_parallel"]


class DataParallel(Module):
    """Calls `module` on the whole batch, which it first moves to the GPU if the module is there.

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
        return _called(self.module, inputs, kwargs)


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
    return _called(module, inputs, module_kwargs or {})


def _called(module: Module, inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if gpu.State.driver and any(x.is_cuda for x in chain(module.parameters(), module.buffers())):
        inputs, keywords = scatter((inputs, keywords), [CUDA])[0]
    return module(*inputs, **keywords)
