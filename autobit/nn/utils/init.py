"""Building a module without the cost of its starting values."""

from __future__ import annotations

import inspect
from typing import Any, TypeVar

from autobit.core.device import CPU, META
from autobit.nn.modules.module import Module

__all__ = ["skip_init"]

M = TypeVar("M", bound=Module)


def skip_init(module_cls: type[M], *args: Any, **kwargs: Any) -> M:
    """`module_cls(*args, **kwargs)`, with parameters and buffers whose values are not specified.

    It is built on the meta device, so the class must hand a `device` keyword to all that it makes.
    """
    if not (isinstance(module_cls, type) and issubclass(module_cls, Module)):
        raise RuntimeError(f"skip_init: got {module_cls!r}; pass a subclass of nn.Module")
    if "device" not in inspect.signature(module_cls).parameters:
        raise RuntimeError(
            f"skip_init: {module_cls.__name__} has no 'device' parameter; add one, or build it "
            'inside `with autobit.device("meta")` and call to_empty'
        )
    device = kwargs.get("device") or CPU
    return module_cls(*args, **kwargs | {"device": META}).to_empty(device=device)
