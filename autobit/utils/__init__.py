"""Loading data, sharing it with other libraries, and trading computation for memory."""

import typing as _typing

from autobit.core.loading import load_module as _load_module
from autobit.utils import checkpoint as checkpoint, data as data, dlpack as dlpack, hooks as hooks

__capture__ = "attributes"  # see Note [What a package reads]

# Loaded when first asked for.
_SUBMODULES = "_pytree", "model_zoo"


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _load_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
