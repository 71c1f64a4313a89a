"""What the engine tells an observer of this thread, beyond the ops that an interceptor sees.

A capture is the one observer. Hot code asks `intercepted` first, and so pays one test of a list.

Note [What a package reads]
A capture also reads the names in the code that runs. A package or module of autobit says how its
own code is to be read with `__capture__`, and its parts inherit that. Without it, code is taken to
read no state but tensors.
- "attributes": it reads those of modules, optimizers and the user's objects.
- "options": likewise, and a string in it may name an option of an optimizer.
- "members": likewise, but a name that it computes is always that of a module's member.
- "outside": it uses files or the screen, which a replay would leave out.
- "user": it is read like the user's own.
"""

from __future__ import annotations

import os
import sys
import warnings
from collections.abc import Callable, Iterable
from types import FrameType
from typing import Any, Protocol

from autobit.core.modes import current

PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
_GATES = os.path.join(PACKAGE, "core", "gates.py")


class Observer(Protocol):
    def unwatched(self, function: Callable[..., Any], /, *args: Any) -> Any:
        """Call the engine's code that runs none of the user's, and reads no state."""

    def grad_set(self, tensor: Any, grad: Any) -> None:
        """A `.grad` is about to be rebound."""

    def grad_read(self) -> None:
        """The engine is about to look at a `.grad`, outside a backward pass."""

    def backward_starts(self, roots: Iterable[Any]) -> None:
        """A backward pass is about to start from these nodes."""

    def members_replaced(self, names: Iterable[str]) -> None:
        """Parameters and buffers of these names are about to have others stand in for them."""

    def options_shown(self) -> None:
        """All the options of an optimizer are about to be handed out, or replaced."""

    def unrepeatable(self, what: str, remedy: str) -> None:
        """The function does something that a replay would leave out."""

    def tensor_asked(self, name: str, asker: FrameType) -> None:
        """Some code asks what may differ between tensors of one layout, such as an address."""


def announce(event: str, *details: Any) -> None:
    """Call the observer's method of this name, if there is an observer."""
    if current.observer is not None:
        getattr(current.observer, event)(*details)


def warn(message: str, category: type[Warning] = UserWarning, *, above: int = 0) -> None:
    """Warn at the user's line. An op's function that does so is never deferred as a whole."""
    current.pulse.is_unusual = True
    frame, level = sys._getframe(), 1
    while frame.f_back and frame.f_code.co_filename.startswith(PACKAGE):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level + above)


def announce_question(name: str) -> None:
    """For the first line of a public function: `tensor_asked`, with that function's caller."""
    if current.observer is not None:
        asker = sys._getframe(2)
        while asker.f_back and asker.f_code.co_filename == _GATES:
            asker = asker.f_back
        current.observer.tensor_asked(name, asker)
