"""Running the hooks that users put on nodes, as opposed to tensors.

They share the table of the tensor's hooks, so whatever watches that table sees them too. A pass
that meets one is neither deferred nor replayed.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.base import TensorBase
from autobit.core.events import announce
from autobit.tape.nodes import Grads, Node, NodeHook, Parents, private_copy, projected
from autobit.tape.views import as_plain

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def hooks_on(node: Node | None, when: str) -> list[Callable[..., Any]]:
    table = node.watchers.hooks if node is not None and node.watchers else {}
    hooks = [x.function for x in table.values() if type(x) is NodeHook and x.when == when]
    if hooks:
        announce("unrepeatable", "runs a hook of a `grad_fn`", "put the hook on a tensor")
    return hooks


def has_node_hooks(node: Any) -> bool:
    return NodeHook in map(type, node.watchers.hooks.values())


def checked_replacement(hook: Any, new: Any, grad: Tensor) -> Tensor:
    """What a hook has returned in place of a gradient."""
    if not isinstance(new, TensorBase):
        raise TypeError(f"hook {hook!r} returned {new!r}; return a tensor or None")
    changed: Any = new
    if (changed.shape, changed.dtype) != (grad.shape, grad.dtype):
        raise RuntimeError(
            f"hook {hook!r} changed a {grad.dtype} gradient of shape {list(grad.shape)} to "
            f"{changed.dtype} of shape {list(changed.shape)}; keep its dtype and shape"
        )
    return as_plain(changed)


def _copies(grads: Grads) -> tuple[Tensor | None, ...]:
    return tuple([None if x is None else private_copy(x) for x in grads])


def _through(hooks: Sequence[Callable[..., Any]], grads: Grads, *others: Grads) -> Grads:
    """The gradients after each hook has had the chance to replace them."""
    if hooks:
        grads, others = _copies(grads), tuple(map(_copies, others))
    for hook in hooks:
        if (returned := hook(grads, *others)) is None:
            continue
        if not isinstance(returned, tuple):
            raise TypeError(f"hook {hook!r} returned {returned!r}; return a tuple or None")
        if len(returned) != len(grads):
            raise RuntimeError(
                f"hook {hook!r} returned an incorrect number of values (got {len(returned)}, "
                f"expected {len(grads)}); return one for each gradient that it was given"
            )
        if any(old is None and new is not None for old, new in zip(grads, returned)):
            raise RuntimeError(f"hook {hook!r} replaced a None gradient; return None there")
        pairs: Any = zip(returned, grads)
        grads = tuple([x if x is None else checked_replacement(hook, x, old) for x, old in pairs])
    return grads


def before(node: Node | None, grad_outputs: Grads) -> Grads:
    """The gradients that a node is to take."""
    return _through(hooks_on(node, "before"), grad_outputs)


def after(node: Node | None, grad_inputs: Grads, grad_outputs: Grads) -> Grads:
    """The gradients that a node is to pass on."""
    return _through(hooks_on(node, "after"), grad_inputs, grad_outputs)


def around(node: Node, grad: Any, needs: Parents, backward: Callable[[Any], Grads]) -> Grads:
    """A node's `backward` between its hooks. One with several results takes a list."""
    is_several = type(grad) is list
    grad_outputs = before(node, grad if is_several else [grad])
    grads: list[Tensor | None] = [None] * len(needs)
    if any(x is not None for x in grad_outputs):
        made = backward([*grad_outputs] if is_several else grad_outputs[0])
        for n, (parent, x) in enumerate(zip(needs, made)):
            grads[n] = None if parent is None or x is None else projected(x, parent)
    places = node.input_places()
    for n, x in zip(places, after(node, [grads[n] for n in places], grad_outputs)):
        grads[n] = x
    return grads
