"""One hook for the gradients of several tensors."""

from __future__ import annotations

import functools
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from autobit.tape.engine import Walk
from autobit.tape.handles import RemovableHandle, check_hook
from autobit.tape.nodes import Node, NodeHook, private_copy
from autobit.tensor import Tensor
from autobit.tensor.history import required_node


class _Gathering:
    """The gradients that one backward pass has brought so far."""

    def __init__(self, fn: Callable[..., Any], count: int, awaited: set[int]) -> None:
        self.fn, self.awaited, self.is_done = fn, awaited, False
        self.grads: list[Tensor | None] = [None] * count

    def finish(self) -> None:
        if not self.is_done:
            grads, self.grads, self.is_done = self.grads, [], True
            self.fn(grads)


def register_multi_grad_hook(
    tensors: Sequence[Tensor], fn: Callable[..., Any], *, mode: str = "all"
) -> RemovableHandle:
    """Call `fn(grads)` once in each backward pass, when all that it computes of them are known.

    `grads` has None for the others. With `mode="any"`, `fn` gets the first gradient alone.
    """
    op = "register_multi_grad_hook"
    if mode not in ("all", "any"):
        raise ValueError(f"{op}: mode is {mode!r}; pass 'all' or 'any'")
    check_hook(fn)
    nodes = [required_node(op, x) for x in tensors if mode == "all" or x.requires_grad]
    places = [*map(weakref.ref, nodes)]  # a node must not hold itself through its hook
    passes: weakref.WeakKeyDictionary[Node, _Gathering] = weakref.WeakKeyDictionary()

    def arrive(position: int, walk: Walk, grad: Tensor) -> None:
        if walk not in passes:
            reached = walk.reached() if mode == "all" else ()
            awaited = {n for n, node in enumerate(places) if node() in reached}
            passes[walk] = _Gathering(fn, len(places), awaited)
            if mode == "any":
                fn(private_copy(grad))
            else:
                # A gradient may never come: a Function can return None for it.
                walk.at_end += (passes[walk].finish,)
        if position in (gathering := passes[walk]).awaited:
            gathering.grads[position] = private_copy(grad)
            gathering.awaited.remove(position)
            if not gathering.awaited:
                gathering.finish()

    tables = [node.watched().hooks for node in nodes]
    handle = RemovableHandle({}, extra_dict=tables)
    for table in tables:
        positions = [n for n, other in enumerate(tables) if other is table]
        table[handle.id] = NodeHook("arrival", functools.partial(_for_each, arrive, positions))
    return handle


def _for_each(arrive: Callable[..., None], positions: list[int], *details: Any) -> None:
    for position in positions:
        arrive(position, *details)
