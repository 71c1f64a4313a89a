"""Watching the engine from above the tape. Tools that explain a program are built on this."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

from autobit.core.base import TensorBase
from autobit.core.deferring import catch_up
from autobit.core.events import PACKAGE
from autobit.core.modes import current, intercepted

Run = Callable[[], Any]


class Listener:
    """Each method wraps one kind of event: it calls `run` once, and returns what that returned.

    Events nest: a fused op, a Function and a node's backward all call ops.
    """

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        """An op or a view. Its result is on the tape when `run` returns."""
        return run()

    def write(self, op: Any, target: Any, operands: Sequence[Any], run: Run) -> Any:
        """A change to the memory of `target`. Its node, if it gets one, is made afterwards."""
        return run()

    def function(self, function: type, args: Sequence[Any], run: Run) -> Any:
        """A call of `Function.apply`."""
        return run()

    def node(self, node: Any, grad: Any, needs: Sequence[Any], run: Run) -> Any:
        """A node's backward, from its gradient (or a list of them) to one for each parent."""
        return run()

    def read(self, tensor: Any, run: Run) -> Any:
        """A tensor's values leaving for Python."""
        return run()

    def materialise(self, tensor: Any, run: Run) -> Any:
        """A copy of a bit view that is made only for the sake of its bits."""
        return run()

    def loop(self, op: Any, run: Run) -> Any:
        """An op that `vmap` calls once for each sample, since it has no way to batch it."""
        return run()


def with_listeners(event: str, run: Run, *details: Any) -> Any:
    """Run an event inside this thread's listeners."""
    for listener in current.listeners:
        run = functools.partial(getattr(listener, event), *details, run)
    return run()


@contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """Add a listener to this thread for a block. Blocks may end in any order."""
    catch_up()
    intercepted.append(None)
    try:
        current.listeners = (*current.listeners, listener)
        yield
    finally:
        current.listeners = tuple([x for x in current.listeners if x is not listener])
        intercepted.pop()


@contextmanager
def without_listeners() -> Iterator[None]:
    """A block for a listener's own use of ops."""
    before = current.listeners
    try:
        current.listeners = ()
        yield
    finally:
        current.listeners = before


def tensors_in(values: Any) -> list[TensorBase]:
    """The tensors among an event's operands or results."""
    listed = values if isinstance(values, (tuple, list)) else (values,)
    return [x for x in listed if isinstance(x, TensorBase)]


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def users_frame() -> FrameType:
    """The innermost one of the call stack that is not autobit's own."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith((PACKAGE, "<frozen")):
        frame = frame.f_back
    return frame


def users_line() -> Line:
    frame = users_frame()
    return Line(frame.f_code.co_filename, frame.f_lineno)
