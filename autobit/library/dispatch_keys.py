"""PyTorch's names for the occasions on which a kernel runs. Those of other devices never arise."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any, NoReturn

# In each, the first that an op has is the one that runs.
AUTOGRAD_KEYS = "AutogradCPU", "Autograd"
_COMPOSITE_KEYS = (
    "CompositeExplicitAutogradNonFunctional",
    "CompositeExplicitAutograd",
    "CompositeImplicitAutograd",
)
KERNEL_KEYS, GPU_KEYS = ("CPU", *_COMPOSITE_KEYS), ("CUDA", *_COMPOSITE_KEYS)
_KEY_OF_DEVICE = {
    "cpu": "CPU",
    "cuda": "CUDA",
    "meta": "Meta",
    "default": "CompositeExplicitAutograd",
}


def names_devices(given: Any) -> bool:
    """Whether it is None, a string or some strings."""
    return given is None or (isinstance(given, Iterable) and all(isinstance(x, str) for x in given))


def keys_for(types: str | Iterable[str] | None) -> list[str]:
    """The key for each of these devices or keys."""
    listed = [types or "default"] if types is None or isinstance(types, str) else types
    return [_KEY_OF_DEVICE.get(name, name) for name in listed]


def fallthrough_kernel() -> NoReturn:
    """Register this for a key to pass on to the next kernel."""
    raise NotImplementedError("fallthrough_kernel: it is only a mark; pass it to Library.impl")
