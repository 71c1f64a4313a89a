"""A function written in ops, run as just the kernels that it comes to.

Note [Shortcuts]
Backward rules and the kernels of fused ops are functions of their arguments alone. Given the same
layouts and numbers they call the same kernels, so once some have come up a few times the calls are
noted, and from then on made directly: no checks, no dispatch, and no tensor for a temporary. The
values cannot differ. A function that reads values, draws, or writes to an argument gets none.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from autobit.core import dtypes, modes
from autobit.core.base import TensorBase
from autobit.core.device import CPU
from autobit.core.layout import refuse_if_too_large
from autobit.core.quiet import quiet
from autobit.tape.tracer import Tracer
from autobit.targets.numpy.plans import PLANS, remember

# Noting the calls costs about as much as this many plain runs.
_patience = 8
_sightings: dict[Any, int] = {}
_MOST_SIGHTINGS = 2048
_LONGEST_LIST = 32
_PLAIN = frozenset([int, bool, str, type(None), type(...), dtypes.dtype, type(dtypes.bfloat16)])
_are_ints = frozenset([int]).issuperset


@contextmanager
def impatient() -> Iterator[None]:
    """Forget all shortcuts, and make each anew on its first call, so that tests reach it."""
    global _patience
    before, _patience = _patience, 0
    PLANS.clear()
    try:
        yield
    finally:
        _patience = before


def describe(values: Iterable[Any], key: list[Any], tensors: list[Any]) -> bool:
    """Add to `key` all that a function could tell these values by, and to `tensors` their tensors.

    Returns False if that cannot be listed.
    """
    for x in values:
        if isinstance(x, TensorBase):
            key.append(x._layout)
            tensors.append(x)
            continue
        kind = type(x)
        if kind in _PLAIN or (kind is float and x) or (kind is tuple and _are_ints(map(type, x))):
            key += kind, x
        elif kind is float or kind is complex or kind is slice:
            key += kind, repr(x)  # tells -0.0 from 0.0
        elif (kind is tuple or kind is list) and len(x) <= _LONGEST_LIST:
            key += list, len(x)
            if not describe(x, key, tensors):
                return False
        else:
            return False
    return True


def run_or_cut_short(
    name: str, key: Any, tensors: list[Any], function: Callable[..., Any], args: tuple[Any, ...]
) -> Any:
    """`function(*args)`, which depends on `key` and the values of `tensors` alone.

    It returns a tensor, or a sequence of tensors and None, and records nothing on the tape. Call
    this with no mode on.
    """
    shortcut = PLANS.get(key)
    if shortcut:
        try:
            return quiet().run(shortcut, tensors)
        except (MemoryError, ValueError) as error:
            refuse_if_too_large(name, error)
            raise
    if (
        shortcut is not None
        or not _is_due(key)
        or any(x._layout.device is not CPU for x in tensors)
    ):
        return function(*args)
    tracer = Tracer(tensors)
    try:
        modes.intercepted.append(None)
        result = modes.call_switched({"interceptors": (tracer,)}, function, *args)
    finally:
        modes.intercepted.pop()
    remember(key, tracer.shortcut(result) or False)
    return result


def _is_due(key: Any) -> bool:
    count = _sightings.pop(key, 0)
    if len(_sightings) >= _MOST_SIGHTINGS:
        _sightings.clear()
    if count < _patience:
        _sightings[key] = count + 1
    return count >= _patience
