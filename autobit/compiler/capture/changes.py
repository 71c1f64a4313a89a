"""What a function did to the Python state that it can reach.

A replay can flip a flag again, and store a new tensor over one that it has no use for. Any other
change may be a first-time set-up, as of an optimizer's moments, after which the next call is
captured; or it recurs, and rules a replay out.
"""

from __future__ import annotations

import functools
from collections.abc import Callable

import numpy as np

from autobit.compiler.capture.facts import ITEM, LENGTH, NODE, Fact
from autobit.compiler.capture.kinds import is_a
from autobit.compiler.capture.owners import is_toggled
from autobit.compiler.keys import is_plain, signature
from autobit.tape.nodes import Leaf
from autobit.tensor import Tensor


def switch_for(change: Fact) -> Callable[[], object] | None:
    """How to make the change again, if it is only that of `train`, `requires_grad_` or the like."""
    old, new = change.value, change.now()
    if change.expression is NODE and is_toggled(old, new):
        return functools.partial(change.owner.requires_grad_, new is not None)
    return change.setter(new) if type(old) is type(new) is bool else None


def swaps_tensors(change: Fact) -> bool:
    """Whether an attribute, a global or an item got another tensor, neither of them trainable."""
    return (
        change.expression is ITEM
        and type(change.owner) is dict
        and all(
            is_plain(x) and type(x._node) is not Leaf and x._grad is None
            for x in (change.value, change.now())
        )
    )


def holds_its_like(change: Fact) -> Callable[[], bool]:
    """A test that the place holds a tensor that differs from the old one only in its values."""
    owner, key, expected = change.owner, change.key, signature(change.value)
    return lambda: is_plain(x := owner[key]) and signature(x) == expected


def recurs(change: Fact) -> bool:
    """Whether it is the change of a counter, a log or a running value, and not of a set-up."""
    old, new = change.value, change.now()
    if change.expression is LENGTH:
        return is_a(change.owner, list)
    if type(old) is not type(new):
        return False
    if is_a(old, (Tensor, np.ndarray)):
        return (old.shape, old.dtype) == (new.shape, new.dtype)
    return type(old) is float or (type(old) is int and abs(new - old) == 1)
