"""Exchanging all that two tensor objects hold."""

from __future__ import annotations

from autobit.core.base import alias, layout_of, rebind
from autobit.core.deferring import before_change
from autobit.tensor import Tensor


def swap_tensors(t1: Tensor, t2: Tensor) -> None:
    """Give each of two leaves the memory, class, attributes, gradient and hooks of the other."""
    for x in t1, t2:
        layout_of("swap_tensors", x)
        if x.grad_fn is not None:
            raise RuntimeError(f"swap_tensors: a tensor came from {x.grad_fn.name()}; detach it")
        before_change(x)
    # A node that has saved either must find it changed.
    t1._storage.version = t2._storage.version = max(t1._version, t2._version) + 1
    held = [(alias(x), type(x), dict(vars(x)), x.requires_grad, x.grad) for x in (t2, t1)]
    watchers = [x._node.watchers if x._node else None for x in (t2, t1)]
    for x, (memory, cls, attributes, requires_grad, grad), hooks in zip((t1, t2), held, watchers):
        x.requires_grad_(False).detach_()
        x._base_node = None  # where its node would wait, hooks and all
        rebind(x, memory)
        x.__class__, x.__dict__ = cls, attributes
        x.requires_grad_(requires_grad).grad = grad
        if hooks and x._node:
            x._node.watchers = hooks
