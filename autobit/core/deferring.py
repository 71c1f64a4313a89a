"""Where the engine meets the stream, which defers the calls of a loop that repeats.

Note [The stream]
While the stream is awake, `current.pulse.stream` is set in the main thread and `intercepted` is not
empty, so every op and every `deferrable` function is offered to it. It may answer with a tensor
that has only its layout. Such a tensor lacks the fields `_array`, `_storage`, `_node` and `_base`,
and asking for one has the stream catch up. What is left to declare is the use of an ordinary
tensor that a deferred call still needs: `before_use` and `before_change`.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable, Iterable
from types import SimpleNamespace
from typing import Any, ParamSpec, TypeVar

from autobit.core.gates import meets_override
from autobit.core.loading import load_module
from autobit.core.modes import FIRST_PASSES, FIRST_PATIENCE, NEVER, current

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

# What these count for, in calls.
BACKWARD_BEATS, READ_BEATS = 200, 20
# By then NumPy has lost about as much time as compiling the eager kernels takes.
_MOST_ELEMENTS_WAITED, _ELEMENTS_OF_A_CALL = 1 << 28, 4096
_HEAVY_STEP, _HEAVY_CALL = 1 << 20, 1 << 14  # in elements

_main = SimpleNamespace(pulse=current.pulse)
streams: list[Any] = []  # the one stream, once it has been loaded


class Frozen(tuple[Any, ...]):
    """Constants that the stream may take as one value."""

    __slots__ = ()


when_hope_changes: list[Callable[[], None]] = []


def _setting() -> str:
    setting = os.environ.get("AUTOBIT_DEFER") or "auto"
    if setting not in ("auto", "always", "never"):
        raise ValueError(f"AUTOBIT_DEFER is {setting!r}; set it to auto, always or never")
    return setting


class Settings:
    defer = _setting()
    vetoes: frozenset[str] = frozenset()  # the names of the switches that forbid deferring
    is_hopeful = False
    elements_waited = 0
    rebindings = 0  # how often any tensor has been given other memory


def is_allowed() -> bool:
    return Settings.defer != "never" and not Settings.vetoes


def why_not() -> str | None:
    """What keeps this thread's calls from being deferred."""
    if Settings.defer == "never":
        return "AUTOBIT_DEFER is never"
    if Settings.vetoes:
        return f"{min(Settings.vetoes)} is on"
    return (
        None
        if threading.current_thread() is threading.main_thread()
        else "this is not the main thread"
    )


def hope(is_hopeful: bool) -> None:
    if is_hopeful != Settings.is_hopeful:
        Settings.is_hopeful = is_hopeful
        for forget in when_hope_changes:
            forget()


def expects_fusing() -> bool:
    """Whether this thread's eager ops are likely to be only the first steps of a fused loop.

    Compiling a kernel for each of them would then take longer than all their runs.
    """
    return Settings.is_hopeful and current.pulse is _main.pulse


def note_waiting(elements: int) -> None:
    """An op has made do without a kernel of its own. In the end, they all get theirs."""
    Settings.elements_waited += elements + _ELEMENTS_OF_A_CALL
    if Settings.elements_waited > _MOST_ELEMENTS_WAITED:
        hope(False)


def restart() -> None:
    """Catch up and forget what was learnt, so that what follows depends on nothing before it."""
    for stream in streams:
        stream.restart()
    hope(is_allowed())
    Settings.elements_waited = 0
    first = (1, 0) if Settings.defer == "always" else (FIRST_PATIENCE, FIRST_PASSES)
    _main.pulse.patience, _main.pulse.passes_left = first


def restart_in_main_thread() -> None:
    if current.pulse is _main.pulse:
        restart()


def veto(switch: str, is_on: bool) -> None:
    if is_on != (switch in Settings.vetoes):
        Settings.vetoes ^= {switch}
        restart()


def wake() -> None:
    """For a thread whose patience has run out. Only the main one is served."""
    pulse = current.pulse
    pulse.patience, pulse.passes_left = NEVER, 0
    if threading.current_thread() is threading.main_thread():
        _main.pulse = pulse
        if pulse.is_held:
            pulse.patience = READ_BEATS
        elif is_allowed():
            load_module("autobit.stream.cursor").STREAM.wake(pulse)


def hurry() -> None:
    """Wake the stream now, for code that has asked to be fast."""
    if current.pulse.stream is None and not current.pulse.is_held:
        wake()


def awake(beats: int) -> Any:
    """The stream, if this thread's calls go to it. Otherwise its wait grows shorter."""
    pulse = current.pulse
    if pulse.stream is None:
        pulse.patience -= beats
        if pulse.patience <= 0:
            wake()
    return pulse.stream


def heaviness(elements: int, calls: int) -> int:
    """As how many steps one counts. Fusing large tensors saves more for the same compiling."""
    return 1 + min(elements // _HEAVY_STEP, elements // (_HEAVY_CALL * calls + 1))


def is_first_pass() -> bool:
    return current.pulse.passes_left == FIRST_PASSES - 1


def note_heaviness(of_first_pass: int) -> None:
    current.pulse.passes_left = max(FIRST_PASSES // of_first_pass - 1, 1)


def awake_for_pass(create_graph: bool) -> Any:
    """`awake`, for a backward pass. One that is recorded seldom ends a step."""
    pulse = current.pulse
    if pulse.passes_left and not create_graph:
        pulse.passes_left -= 1
        pulse.patience = FIRST_PATIENCE if pulse.passes_left else 0
    return awake(BACKWARD_BEATS)


def _offering(function: Callable[Arguments, Result], is_view: bool) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def offered(*args: Any, **kwargs: Any) -> Result:
        pulse = current.pulse
        try:
            if (stream := pulse.stream) is not None:
                if is_view and args and stream.is_apart(args[0]):
                    return function(*args, **kwargs)
                return stream.call(function, args, kwargs)
            pulse.patience -= 1
            if pulse.patience <= 0:
                wake()
            return function(*args, **kwargs)
        except Exception:
            if not meets_override(args, kwargs):
                raise
        return offered(*args, **kwargs)

    return offered


def deferrable(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Let the stream take a call as a whole, and so skip its checks when they have passed before.

    The function must depend on its arguments and the modes alone, and change only tensors.
    """
    return _offering(function, False)


def deferrable_view(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """The same for one that picks from its first argument, perhaps at another place each time."""
    return _offering(function, True)


def as_one_call(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Call a function that works on the fields of tensors, as a whole or after catching up."""
    stream = current.pulse.stream
    if stream is None:
        return function(*args, **kwargs)
    return stream.call(function, args, kwargs, stream.plainly)


def plainly(function: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Result:
    """Catch up, and call a function whose ops all run at once."""
    pulse = current.pulse
    if pulse.stream is not None:
        return pulse.stream.plainly(function, args, kwargs)
    was_held = pulse.is_held
    try:
        pulse.is_held = True
        return function(*args, **kwargs)
    finally:
        pulse.is_held = was_held


def aside(function: Callable[..., Result], /, *args: Any) -> Result:
    """Call a function whose ops run at once, and catch up only if they need it."""
    stream = current.pulse.stream
    return plainly(function, *args) if stream is None else stream.aside(function, args, {})


def never_deferred(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`plainly`, as a decorator."""

    @functools.wraps(function)
    def plain(*args: Any, **kwargs: Any) -> Result:
        return plainly(function, *args, **kwargs)

    return plain


def catch_up(reason: str = "") -> None:
    """Run all that has been deferred, in any thread."""
    for stream in streams:
        stream.catch_up(reason)


def before_use(read: Iterable[Any], written: Any = None) -> None:
    """For a kernel that runs at once: catch up if the order of the two would matter."""
    # A call that the stream itself is making has passengers, if only an empty list of them.
    for stream in streams if current.pulse.passengers is None else ():
        stream.trace.give_way(read, written)


def before_asking_for_offset(tensor: Any) -> None:
    """No key tells where a tensor from outside lies, so a call that asks cannot be deferred."""
    if any(id(tensor._storage.root) in stream.trace.roots for stream in streams):
        current.pulse.is_unusual = True


def before_change(tensor: Any) -> None:
    """For a change to the fields of a tensor, or a handing out of its address."""
    if tensor._trace is not None:
        tensor._trace.complete(tensor)
    for stream in streams:
        stream.trace.give_way((), tensor)


restart()
