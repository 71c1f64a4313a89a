"""What is known of a call without looking at any state: its arguments, and the modes."""

from __future__ import annotations

import inspect
from collections.abc import Callable
from typing import Any, TypeAlias

from autobit.compiler.constants import essence_of, is_plain_container
from autobit.core import dtypes, threads
from autobit.core.base import is_writable
from autobit.core.modes import current
from autobit.core.trees import flatten
from autobit.tape.nodes import Leaf
from autobit.tape.views import is_sealed, node_of
from autobit.tensor import Tensor

# The outline of each argument, a description of each leaf, which leaves coincide, and the modes.
Key: TypeAlias = tuple[tuple[Any, ...], tuple[Any, ...], tuple[int, ...], tuple[Any, ...]]


def signature(tensor: Tensor) -> tuple[Any, ...]:
    """All that a replay assumes of a tensor that may be another one on each call."""
    is_view = tensor._base is not None
    node = node_of(tensor) if is_view else tensor._node
    return (
        type(tensor),
        tensor._layout,
        is_writable(tensor),
        node and (type(node) is Leaf, node.watchers),
        tensor._grad is None,
        is_view and is_sealed(tensor),
        tensor._storage.inference,
    )


def is_plain(leaf: Any) -> bool:
    """Whether it is only a tensor. One with attributes of its own is state, like any object."""
    return issubclass(type(leaf), Tensor) and not leaf.__dict__


def key_of(
    args: tuple[Any, ...], kwargs: dict[str, Any], leaves: list[Any], tensors: list[Tensor]
) -> Key:
    """The key of a call. It fills `leaves`, and `tensors` with the tensors among those."""
    outline: list[Any] = []
    for x in args:
        if type(x) is Tensor:
            leaves.append(x)
            outline.append(None)
        else:
            outline.append(flatten(x, leaves, is_plain_container))
    outline.append(flatten(kwargs, leaves, is_plain_container) if kwargs else ())
    kinds: list[Any] = []
    first: dict[int, int] = {}
    sharing: list[int] = []
    for n, leaf in enumerate(leaves):
        if issubclass(type(leaf), Tensor):
            tensors.append(leaf)
            kinds.append((id(leaf), signature(leaf)) if leaf.__dict__ else signature(leaf))
            sharing += first.setdefault(id(leaf), n), first.setdefault(id(leaf._array), n)
        else:
            essence = essence_of(leaf)
            kinds.append(id(leaf) if essence is None else (type(leaf), essence))
    modes = (
        current.grad_enabled,
        current.inference,
        current.devices[-1],
        current.autocast,
        current.autocast_dtype,
        dtypes._default,
        threads._count,
        current.overriding,
    )
    return tuple(outline), tuple(kinds), tuple(sharing), modes


def _without_numbers(kind: Any) -> Any:
    if type(kind) is tuple and len(kind) > 2:
        return kind[0], kind[1].dtype, kind[1].ndim, *kind[2:]
    return kind[0] if type(kind) is tuple and kind[0] in (int, float) else kind


def are_alike(key: Key, other: Key) -> bool:
    """Whether two calls differ only in the state, or in the numbers and sizes that they have."""
    kinds, others = ([*map(_without_numbers, kinds)] for kinds in (key[1], other[1]))
    return key[0] == other[0] and kinds == others and key[2:] == other[2:]


def shapes_in(key: Key) -> list[Any]:
    return [x[1].shape for x in key[1] if type(x) is tuple and len(x) > 2]


def difference(
    function: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], other: Key
) -> str:
    """How a call differs from one that had another key, in the user's terms."""
    outline, kinds, sharing, modes = key_of(args, kwargs, [], [])
    names = [*_argument_names(function, len(args)), "a keyword argument"]
    if len(outline) != len(other[0]):
        return "the number of arguments"
    for name, new, old in zip(names, outline, other[0]):
        if new != old:
            return f"the value of {name}"
    holders: list[str] = []
    for name, argument in zip(names, (*args, kwargs)):
        leaves: list[Any] = []
        flatten(argument, leaves, is_plain_container)
        holders += [name] * len(leaves)
    for name, new, old in zip(holders, kinds, other[1]):
        if new != old:
            if type(new) is tuple and len(new) == 2 and type(new[0]) is not int:
                return f"the value of {name}"
            is_object = type(new) is int or type(new[0]) is int
            return f"the {'identity' if is_object else 'shape, strides, dtype or bits'} of {name}"
    if sharing != other[2]:
        return "which arguments are the same tensor"
    if modes == other[3]:
        return "the state"
    return (
        "the default device"
        if modes[2] is not other[3][2]
        else "the grad mode, autocast, default dtype or thread count"
    )


def _argument_names(function: Callable[..., Any], count: int) -> list[str]:
    try:
        parameters = list(inspect.signature(function).parameters.values())
    except (TypeError, ValueError):
        parameters = []
    names = [f"`{x.name}`" for x in parameters if x.kind < x.VAR_POSITIONAL]
    return [f"argument {names[n] if n < len(names) else n}" for n in range(count)]
