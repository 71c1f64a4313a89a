"""Loading data, sharing it with other libraries, and trading computation for memory."""

import typing as _typing

from autobit.core.loading import load_module as _load_module
from autobit.utils import checkpoint as checkpoint, data as data, dlpack as dlpack, hooks as hooks
from autobit.utils.swapping import swap_tensors as swap_tensors

__capture__ = "attributes"  # see Note [What a package reads]

# Loaded when first asked for.
_SUBMODULES = (
    "_contextlib",
    "_foreach_utils",
    "_pytree",
    "benchmark",
    "flop_counter",
    "model_zoo",
    "weak",
)


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _load_module(f"autobit.utils.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
