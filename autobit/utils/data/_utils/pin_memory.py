"""What a batch class calls in its own `pin_memory` method."""

from typing import TypeVar

from autobit.core.device import DeviceLike

Batch = TypeVar("Batch")


def pin_memory(data: Batch, device: DeviceLike = None) -> Batch:
    """The batch itself, as `Tensor.pin_memory` gives each tensor itself."""
    return data
