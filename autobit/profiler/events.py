"""The public record of one call, and the callbacks that receive it."""

from __future__ import annotations

import contextlib
import sys
import threading
import weakref
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ContextDecorator, contextmanager
from dataclasses import dataclass
from time import perf_counter_ns
from types import FrameType
from typing import Any, Self

import numpy as np

from autobit.core.base import TensorBase, wrap
from autobit.core.events import PACKAGE
from autobit.core.listeners import (
    Listener,
    Run,
    listening,
    tensors_in,
    users_line,
    without_listeners,
)
from autobit.core.modes import current
from autobit.dispatch import FusedOp, ViewOp, read
from autobit.tape import engine
from autobit.tape.nodes import Node, Output
from autobit.tape.views import WriteNode

MATERIALISATION = "materialisation"


@dataclass(frozen=True, slots=True)
class Event:
    """One finished call. It holds no tensor. Times are in microseconds, and memory in bytes.

    `kind` is "op", "view", "write", "function", "node", "range" or "materialisation". `depth`
    counts the events around it. `line` is the user's, and in backward that of the forward call.
    Totals include the events inside it, and the fields named `self_` leave them out.
    """

    name: str
    kind: str
    is_backward: bool
    depth: int
    thread: int
    line: str
    stack: tuple[str, ...]
    input_shapes: list[list[int]]
    start: float
    cpu_time_total: float
    self_cpu_time_total: float
    bytes_moved: int
    cpu_memory_usage: int
    self_cpu_memory_usage: int
    materialisations: int
    args: str | None


def _size(values: Any) -> int:
    return sum([x._layout.nbytes for x in tensors_in(values)])


def _has_samples(values: Any) -> bool:
    """Whether `vmap` will turn this call into one on the whole batch, which is the one to count."""
    return any(x._storage.levels for x in tensors_in(values))


def _frames() -> Iterator[FrameType]:
    frame: FrameType | None = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def _engine_is_running() -> bool:
    """The engine sums and stores gradients between the nodes, where no event is open."""
    module = vars(engine)
    return any(frame.f_globals is module for frame in _frames())


def _users_stack() -> tuple[str, ...]:
    return tuple(
        f"{frame.f_code.co_filename}:{frame.f_lineno}"
        for frame in _frames()
        if not frame.f_code.co_filename.startswith((PACKAGE, contextlib.__file__))
    )


@dataclass(slots=True, eq=False)
class _Span:
    """An event that has begun."""

    name: str
    kind: str
    is_backward: bool
    depth: int
    line: str
    stack: tuple[str, ...]
    input_shapes: list[list[int]]
    start: int = 0
    inner_time: int = 0
    inner_allocated: int = 0
    moved: int = 0
    materialisations: int = 0
    args: str | None = None


class Observer(Listener):
    """Turns what a listener hears into `Event`s. Its clock stands still while it does that."""

    def __init__(
        self, callback: Callable[[Event], object], record_shapes: bool, with_stack: bool
    ) -> None:
        self._callback, self._record_shapes, self._with_stack = callback, record_shapes, with_stack
        self._spans: list[_Span] = []
        self._lines: weakref.WeakKeyDictionary[Node, str] = weakref.WeakKeyDictionary()
        self._origin = perf_counter_ns()

    def begin(self, name: str, kind: str, inputs: Any = (), line: str | None = None) -> _Span:
        now = perf_counter_ns()
        outer = self._spans[-1] if self._spans else None
        if outer and outer.kind in ("op", "write", "node"):
            is_backward, line = outer.is_backward, line or outer.line
        else:
            is_backward = kind == "node" or _engine_is_running()
        shapes = []
        if self._record_shapes:
            given = inputs if isinstance(inputs, (tuple, list)) else (inputs,)
            shapes = [list(x._layout.shape) if isinstance(x, TensorBase) else [] for x in given]
        stack = _users_stack() if self._with_stack else ()
        line = line or str(users_line())
        span = _Span(name, kind, is_backward, len(self._spans), line, stack, shapes)
        span.start = now - self._origin
        self._spans.append(span)
        self._origin += perf_counter_ns() - now
        return span

    def end(self, span: _Span, reads: Any = (), writes: Any = (), is_new: bool = False) -> None:
        """Report a span, after any range in it that was left open."""
        now = perf_counter_ns()
        while span in self._spans:
            last = self._spans.pop()
            written = _size(writes) if last is span else 0
            last.moved += written + (_size(reads) if last is span else 0)
            self._report(last, now - self._origin - last.start, written if is_new else 0)
        self._origin += perf_counter_ns() - now

    def end_all(self) -> None:
        if self._spans:
            self.end(self._spans[0])

    def _report(self, span: _Span, time: int, own_memory: int) -> None:
        memory = own_memory + span.inner_allocated
        copies = span.materialisations + (span.kind == MATERIALISATION)
        if self._spans:
            outer = self._spans[-1]
            outer.inner_time += time
            outer.inner_allocated += memory
            outer.moved += span.moved
            outer.materialisations += copies
        event = Event(
            name=span.name,
            kind=span.kind,
            is_backward=span.is_backward,
            depth=span.depth,
            thread=threading.get_native_id(),
            line=span.line,
            stack=span.stack,
            input_shapes=span.input_shapes,
            start=span.start / 1e3,
            cpu_time_total=time / 1e3,
            self_cpu_time_total=(time - span.inner_time) / 1e3,
            bytes_moved=span.moved,
            cpu_memory_usage=memory,
            self_cpu_memory_usage=own_memory,
            materialisations=copies,
            args=span.args,
        )
        with without_listeners():
            self._callback(event)

    def _remember_line(self, line: str, result: Any) -> None:
        for tensor in tensors_in(result):
            if (node := tensor._node) is not None:
                self._lines.setdefault(node.source if isinstance(node, Output) else node, line)

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        if _has_samples(operands):
            result = run()
            self._remember_line(str(users_line()), result)
            return result
        is_view, result = isinstance(op, ViewOp), None
        span = self.begin(op.name, "view" if is_view else "op", operands)
        try:
            result = run()
            return result
        finally:
            if is_view or isinstance(op, FusedOp):
                self.end(span)
            else:
                self.end(span, operands, result, is_new=True)
            self._remember_line(span.line, result)

    def write(self, op: Any, target: Any, operands: Sequence[Any], run: Run) -> Any:
        if _has_samples([target, *operands]):
            return run()
        span = self.begin(f"{op.name}_", "write", operands)
        try:
            return run()
        finally:
            self.end(span, operands, target)

    def function(self, function: type, args: Sequence[Any], run: Run) -> Any:
        span, result = self.begin(function.__name__, "function", args), None
        try:
            result = run()
            return result
        finally:
            self.end(span)
            self._remember_line(span.line, result)

    def node(self, node: Any, grad: Any, needs: Sequence[Any], run: Run) -> Any:
        # The node of a write only passes the gradient on, but borrows the name of the op.
        name = "CopyBackwards" if isinstance(node, WriteNode) else node.name()
        span = self.begin(name, "node", grad, self._lines.get(node))
        try:
            return run()
        finally:
            self.end(span)

    def materialise(self, tensor: Any, run: Run) -> Any:
        span = self.begin("materialise", MATERIALISATION, tensor)
        try:
            return run()
        finally:
            # The copy may have been made by an op, which has counted it.
            copied = () if span.moved else tensor
            self.end(span, copied, copied, is_new=True)

    @contextmanager
    def running(self) -> Iterator[None]:
        # Keeps a function that is being compiled from replaying unobserved.
        read(wrap(np.zeros(())), "the profiler")
        with listening(self):
            try:
                yield
            finally:
                self.end_all()


def observe(
    callback: Callable[[Event], object], *, record_shapes: bool = True, with_stack: bool = False
) -> AbstractContextManager[None]:
    """A block in which `callback` gets an `Event` as each call of this thread ends.

    Inner events come before the one around them. Ops that the callback itself runs are not
    reported. Compiled functions run eagerly in the block.
    """
    if not callable(callback):
        raise TypeError(f"observe: callback is {callback!r}; pass a function of one Event")
    return Observer(callback, record_shapes, with_stack).running()


class record_function(ContextDecorator):
    """A block or decorator that shows as a range named `name`. It does nothing unless observed.

    The text `args` shows beside the range in a trace.
    """

    def __init__(self, name: str, args: str | None = None) -> None:
        if not isinstance(name, str):
            raise TypeError(f"record_function: name is {name!r}; pass a string")
        self.name, self.args = name, args
        self._open: list[list[tuple[Observer, _Span]]] = []

    def _recreate_cm(self) -> record_function:
        # Threads may share a decorated function.
        return record_function(self.name, self.args)

    def __enter__(self) -> Self:
        observers = [x for x in current.listeners if isinstance(x, Observer)]
        self._open.append([(x, x.begin(self.name, "range")) for x in observers])
        for _, span in self._open[-1]:
            span.args = self.args
        return self

    def __exit__(self, *exception: object) -> None:
        for observer, span in self._open.pop():
            observer.end(span)
