"""The standard library's `multiprocessing`. A tensor sent to another process arrives as a copy."""

import multiprocessing
from typing import Any

from autobit.compat.refusals import refusing

__all__ = list(multiprocessing.__all__)


def __getattr__(name: str) -> Any:
    if name in __all__:
        return getattr(multiprocessing, name)
    raise AttributeError(f"module 'autobit.multiprocessing' has no attribute {name!r}")


def set_sharing_strategy(new_strategy: str) -> None:
    """Does nothing, since tensors are copied between processes and never shared."""


spawn = refusing(
    "multiprocessing.spawn",
    "only mpiexec can start the ranks of a job; run `mpiexec -n N python script.py`, and call the "
    "function with distributed.get_rank()",
    NotImplementedError,
)
