"""The nodes of the tape, and control over what it keeps for the backward pass."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from autobit.autograd.multi_hooks import register_multi_grad_hook
from autobit.core.base import layout_of
from autobit.core.deferring import before_change
from autobit.core.events import announce
from autobit.core.modes import current, intercepted
from autobit.tape.edges import GradientEdge
from autobit.tape.nodes import Node
from autobit.tape.packing import Hooks
from autobit.tensor import Tensor
from autobit.tensor.history import required_node

__all__ = [
    "GradientEdge",
    "Node",
    "allow_mutation_on_saved_tensors",
    "disable_saved_tensors_hooks",
    "get_gradient_edge",
    "increment_version",
    "register_multi_grad_hook",
    "save_on_cpu",
    "saved_tensors_hooks",
]


class _Ban(threading.local):
    message: str | None = None


_ban = _Ban()


class saved_tensors_hooks:
    """A block in which the tape keeps `pack_hook(tensor)` in place of each tensor that it saves.

    The backward pass, inside the block or later, gets the tensor back from `unpack_hook`. Only the
    innermost pair applies, and only in this thread. Neither hook is recorded. If what comes back is
    the original's memory and that has been written since, backward raises as it does without hooks.
    """

    def __init__(
        self, pack_hook: Callable[[Tensor], Any], unpack_hook: Callable[[Any], Tensor]
    ) -> None:
        for name, hook in ("pack_hook", pack_hook), ("unpack_hook", unpack_hook):
            if not callable(hook):
                raise TypeError(f"saved_tensors_hooks: {name} is {hook!r}; pass a function")
        self.pack_hook, self.unpack_hook = pack_hook, unpack_hook

    def __enter__(self) -> None:
        if _ban.message is not None:
            raise RuntimeError(_ban.message)
        intercepted.append(None)
        current.saving += (Hooks(self.pack_hook, self.unpack_hook),)

    def __exit__(self, *exception: object) -> None:
        current.saving = current.saving[:-1]
        intercepted.pop()


class save_on_cpu(saved_tensors_hooks):
    """A block whose saved tensors are kept in the host's memory, where all tensors are already.

    `pin_memory` and `device_type` prepare the way back to an accelerator, and change no value.
    """

    def __init__(self, pin_memory: bool = False, device_type: str = "cuda") -> None:
        super().__init__(Tensor.cpu, Tensor.cpu)


def allow_mutation_on_saved_tensors() -> contextlib.AbstractContextManager[None]:
    """A block in which the tape saves copies, so that the originals may be written to."""
    return saved_tensors_hooks(Tensor.clone, Tensor.detach)


@contextlib.contextmanager
def disable_saved_tensors_hooks(error_message: str) -> Iterator[None]:
    """A block in which hooks on saved tensors raise a `RuntimeError` with this message."""
    if any(current.saving):
        raise RuntimeError(error_message)
    before, _ban.message = _ban.message, error_message
    try:
        yield
    finally:
        _ban.message = before


def get_gradient_edge(tensor: Tensor) -> GradientEdge:
    """Where the gradient of the tensor's present value arrives. It does not hold the tensor."""
    node = required_node("get_gradient_edge", tensor)
    return GradientEdge(*node.edge(), node)


def increment_version(tensor: Tensor | Iterable[Tensor]) -> None:
    """Tell the tape of a write that it could not see, such as one through NumPy."""
    announce("unrepeatable", "calls `increment_version`", "call it outside")
    tensors = [tensor] if isinstance(tensor, Tensor) else list(tensor)
    for x in tensors:
        layout_of("increment_version", x)
    for x in tensors:
        before_change(x)
        x._storage.version += 1
