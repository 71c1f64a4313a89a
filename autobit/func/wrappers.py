"""What PyTorch needs since its transforms wrap tensors. Here they do not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from autobit.core.base import alias, layout_of
from autobit.tensor import Tensor


def functionalize(func: Callable[..., Any], *, remove: str = "mutations") -> Callable[..., Any]:
    """`func` itself: the transforms and `compile` take writes and views as they are.

    PyTorch's has the same results and the same effect on its arguments, and differs only to a
    tracer of ops, of which autobit has none.
    """
    if remove not in ("mutations", "mutations_and_views"):
        raise RuntimeError(
            f"functionalize: remove is {remove!r}; pass 'mutations' or 'mutations_and_views'"
        )
    return func


def debug_unwrap(tensor: Tensor, *, recurse: bool = True) -> Tensor:
    """Inside `vmap`, the values of all the samples, off the tape, for a look while debugging.

    The outermost map gives the first dimension. Without `recurse`, only the innermost is undone.
    """
    layout_of("debug_unwrap", tensor)
    levels: Any = tensor._storage.levels
    for level in reversed(levels if recurse else levels[-1:]):
        tensor = alias(level.batch_of(alias(tensor)))
    return tensor
