"""What the current thread has switched on."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from autobit.core.dtypes import bfloat16

Result = TypeVar("Result")


# So that a short script pays nothing for it, the stream first sleeps through this many backward
# passes, or this many calls with none between them.
FIRST_PASSES, FIRST_PATIENCE, NEVER = 32, 8000, 1 << 29


class Pulse:
    """How a thread stands with the stream; see `core/deferring.py`."""

    __slots__ = (
        "is_held",
        "is_unusual",
        "ops_eager",
        "ops_fused",
        "passengers",
        "passes_left",
        "patience",
        "stream",
    )

    def __init__(self) -> None:
        self.stream: Any = None
        self.patience = FIRST_PATIENCE  # the calls until the stream wakes
        self.passes_left = FIRST_PASSES
        self.is_held = False  # inside a call that the stream must keep out of
        self.is_unusual = False  # set by a call that does what deferring would leave out
        self.passengers: list[Any] | None = None  # see Note [Stages]
        self.ops_fused = self.ops_eager = 0  # the second is whole only while a report is open


class ThreadModes(threading.local):
    def __init__(self) -> None:
        self.pulse = Pulse()

    grad_enabled = True
    inference = False
    # Grad mode on and inference mode off, kept as one flag for the dispatch path.
    recording = True
    interceptors: tuple[Any, ...] = ()
    listeners: tuple[Any, ...] = ()
    observer: Any = None  # see `core/events.py`
    # The open levels of `vmap` and of forward mode, oldest first.
    vmaps: tuple[Any, ...] = ()
    duals: tuple[Any, ...] = ()
    # The open calls of `func.vjp` and its kin; see `func/derivatives.py`.
    recordings: tuple[Any, ...] = ()
    # Who decides what becomes of saved tensors, outermost first; see `tape/packing.py`.
    saving: tuple[Any, ...] = ()
    # The default device, and then that of each open `with device(...)` block. None is the CPU.
    devices: tuple[Any, ...] = (None,)
    # See `core/overriding.py`: the open modes, oldest first, and who is asked.
    function_modes: tuple[Any, ...] = ()
    overriding = 2
    # See `core/autocast.py`.
    autocast = False
    autocast_dtype = bfloat16
    outer_autocast: Any = None  # these three, as they stood outside the innermost block


current = ThreadModes()

# One entry for each use, in any thread. While it is empty, the dispatch path is spared the slower
# look at `current`.
intercepted: list[None] = []
# Likewise, until some thread first enters inference mode.
inferring: list[None] = []
# Likewise, until some thread first switches autocast on.
autocasting: list[None] = []


def grad_modes(grad_enabled: bool, inference: bool) -> dict[str, bool]:
    """The values of the three flags, for `current.__dict__.update` or `call_switched`."""
    if inference and not inferring:
        inferring.append(None)
    recording = grad_enabled and not inference
    return {"grad_enabled": grad_enabled, "inference": inference, "recording": recording}


def call_switched(modes: dict[str, Any], function: Callable[..., Result], /, *args: Any) -> Result:
    """Call a function with other values for some of this thread's modes.

    Ctrl-C can keep any Python function from starting, even an `__exit__`, so none restores them.
    """
    before, own = {}, current.__dict__
    for name in modes:
        before[name] = getattr(current, name)
    try:
        own.update(modes)
        return function(*args)
    finally:
        own.update(before)


class switched:
    """A block with other values for some of this thread's modes."""

    def __init__(self, **modes: Any) -> None:
        self._modes = modes

    def __enter__(self) -> None:
        self._before = {name: getattr(current, name) for name in self._modes}
        vars(current).update(self._modes)

    def __exit__(self, *exception: object) -> None:
        vars(current).update(self._before)


def is_in_a_mode() -> bool:
    """Whether anything in this thread has to see each op."""
    return bool(
        current.listeners
        or current.interceptors
        or current.vmaps
        or current.duals
        or current.saving
        or current.function_modes
    )


def differentiating() -> bool:
    """Whether what runs now may be differentiated, in either direction."""
    return current.recording or bool(current.duals)


@contextmanager
def interceptors(stack: tuple[Any, ...]) -> Iterator[None]:
    """Replace this thread's stack of interceptors for a block."""
    before = current.interceptors
    intercepted.append(None)
    try:
        current.interceptors = stack
        yield
    finally:
        current.interceptors = before
        intercepted.pop()
