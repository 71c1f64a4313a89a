"""The handle that registering a hook returns."""

from autobit.tensor.history import RemovableHandle

__all__ = ["RemovableHandle"]
