"""Wrappers that spread a model's work over devices or processes."""

import typing as _typing

from autobit.core.loading import load_module as _load_module
from autobit.nn.parallel.data_parallel import DataParallel, data_parallel
from autobit.nn.parallel.scatter_gather import gather, parallel_apply, replicate, scatter

if _typing.TYPE_CHECKING:
    from autobit.nn.parallel.distributed import DistributedDataParallel

__all__ = [
    "DataParallel",
    "DistributedDataParallel",
    "data_parallel",
    "gather",
    "parallel_apply",
    "replicate",
    "scatter",
]


def __getattr__(name: str) -> _typing.Any:
    # Loaded when first asked for, which keeps `import autobit.nn` quick.
    if name in ("distributed", "DistributedDataParallel"):
        module = _load_module("autobit.nn.parallel.distributed")
        return module if name == "distributed" else module.DistributedDataParallel
    raise AttributeError(f"module 'autobit.nn.parallel' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
