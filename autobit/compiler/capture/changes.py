"""What a function did to the Python state that it can reach.

A replay can flip a flag again. Any other change may be a first-time set-up, as of an optimizer's
moments, after which the next call is captured; or it recurs, and rules a replay out.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable

import numpy as np

from autobit.compiler.capture.facts import CELL, ITEM, LENGTH, NODE, Fact
from autobit.compiler.capture.owners import is_toggled
from autobit.tensor import Tensor


def switch_for(change: Fact) -> Callable[[], object] | None:
    """How to make the change again, if it is only that of `train`, `requires_grad_` or the like."""
    expression, owner, key, old, _ = change
    new = change.now()
    if expression is NODE and is_toggled(old, new):
        return functools.partial(owner.requires_grad_, new is not None)
    if type(old) is type(new) is bool:
        if expression is ITEM and type(owner) is dict:
            return functools.partial(operator.setitem, owner, key, new)
        if expression is CELL:
            return functools.partial(setattr, owner, "cell_contents", new)
    return None


def recurs(change: Fact) -> bool:
    """Whether it is the change of a counter, a log or a running value, and not of a set-up."""
    old, new = change.value, change.now()
    if change.expression is LENGTH:
        return isinstance(change.owner, list)
    if type(old) is not type(new):
        return False
    if isinstance(old, (Tensor, np.ndarray)):
        return (old.shape, old.dtype) == (new.shape, new.dtype)
    return type(old) is float or (type(old) is int and abs(new - old) == 1)
