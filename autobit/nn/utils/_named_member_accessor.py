"""Exchanging a module's tensors, without the checks and hooks of an assignment."""

from __future__ import annotations

from typing import Any

from autobit.core.events import announce
from autobit.nn.modules.module import Module
from autobit.tensor import Tensor

_MISSING: Any = object()


def table_of(module: Module, name: str) -> dict[str, Any]:
    """The dict in which the module keeps this name, or would."""
    return next((x for x in (module._parameters, module._buffers) if name in x), vars(module))


def swap_tensor(module: Module, name: str, tensor: Any, allow_missing: bool = False) -> Any:
    """Put a tensor or None under a name, and return what was there. `_MISSING` is no entry."""
    if not name or "." in name:
        raise KeyError(f"swap_tensor: the name is {name!r}; pass one word, without dots")
    table = table_of(module, name)
    if name not in table and not (allow_missing or hasattr(module, name)):
        raise AttributeError(f"swap_tensor: {module._get_name()} has no {name!r}; check the name")
    old = table[name] if name in table else getattr(module, name, _MISSING)
    for x in tensor, old:
        if not (x is None or x is _MISSING or isinstance(x, Tensor)):
            raise TypeError(f"swap_tensor: got a {type(x).__name__} for {name!r}; swap tensors")
    announce("members_replaced", [name])
    if tensor is _MISSING:
        table.pop(name, None)
    elif table is vars(module):
        setattr(module, name, tensor)
    else:
        table[name] = tensor
    return old
