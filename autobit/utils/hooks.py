"""The handle that registering a hook returns."""

from autobit.ops.history import RemovableHandle

__all__ = ["RemovableHandle"]
