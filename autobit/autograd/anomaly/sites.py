"""Remembering, for each node of the tape, the call that made it."""

from __future__ import annotations

import sys
import weakref
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from types import FrameType
from typing import Any, NamedTuple

from autobit.core.base import TensorBase, alias
from autobit.core.listeners import Line, Listener, Run, tensors_in, users_line
from autobit.tape import engine
from autobit.tape.nodes import Node, Output


class Site(NamedTuple):
    """A call in the user's terms: autobit's function and class that it went through, if any."""

    op: str
    line: Line
    function: str | None = None
    owner: str | None = None
    within: Site | None = None  # the forward call whose backward pass this is part of
    # Whether the engine or an optimizer made the call. Nothing masks what they compute.
    by_engine: bool = False
    by_optimizer: bool = False
    stores_gradient: bool = False

    @property
    def name(self) -> str:
        if self.function is None or self.function.rstrip("_") == self.op:
            name = self.function or self.op
        else:
            name = f"{self.function} (its op {self.op})"
        return f"{name} in {self.owner}" if self.owner else name

    def __str__(self) -> str:
        if self.within and self.within.line == self.line:
            return f"{self.name} in the backward of {self.within}"
        within = f", in the backward of {self.within}" if self.within else ""
        return f"{self.name} at {self.line}{within}"


def _own_frames(line: Line) -> Iterator[FrameType]:
    """The frames between the listener and the user's line, innermost first."""
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code.co_filename != line.file:
        yield frame
        frame = frame.f_back


def _site_of(op: str, within: Site | None) -> Site:
    line, function, owner = users_line(), None, None
    for frame in _own_frames(line):
        name, module = frame.f_code.co_name, frame.f_globals
        if module is vars(engine):
            if frame.f_code is engine.summed.__code__:
                return Site(op, line, by_engine=True, stores_gradient=True)
            if within:
                return Site(op, within.line, function, owner, within)
            return Site(op, line, by_engine=True)
        if name == "write_to_input":
            function = frame.f_locals["op"]
        elif name == frame.f_code.co_qualname:
            if name in module.get("__all__", ()) and not name.startswith("_"):
                function = name
        elif name == "forward" and "self" in frame.f_locals:
            owner = owner or type(frame.f_locals["self"]).__name__
        elif name == "step" and str(module.get("__package__")).startswith("autobit.optim"):
            owner = f"{type(frame.f_locals['self']).__name__}.step"
            return Site(op, line, None, owner, by_optimizer=True)
        elif (
            str(module.get("__package__")).startswith("autobit.distributions") and name[0].isalpha()
        ):
            function = frame.f_code.co_qualname
    return Site(op, line, function, owner, within)


class Call:
    """An op or a Function, and the operands that it had."""

    def __init__(self, site: Site, op: Any, operands: Sequence[Any]) -> None:
        self.site, self.op = site, op
        # An alias has no history, so that a call does not keep its own node alive.
        self._operands: list[tuple[Any, int | None]] = [
            (alias(x), x._storage.version) if isinstance(x, TensorBase) else (x, None)
            for x in operands
        ]
        # The faults that its result held.
        self.faults: tuple[Any, ...] = ()

    @property
    def operands(self) -> list[Any]:
        """None stands for one that has been written to since."""
        return [x if v is None or x._storage.version == v else None for x, v in self._operands]

    def preserve(self, target: TensorBase, copy: TensorBase) -> None:
        """Swap an operand that an in-place op is about to overwrite for its copy."""
        self._operands = [
            (copy, None) if v is not None and x._array is target._array else (x, v)
            for x, v in self._operands
        ]


# Shared, since the backward pass may run in another block or thread than the forward pass.
CALLS: weakref.WeakKeyDictionary[Node, Call] = weakref.WeakKeyDictionary()


def maker_of(tensor: TensorBase) -> Node | None:
    """The node whose backward the engine runs for this tensor."""
    node = tensor._node
    return node.source if isinstance(node, Output) else node


class Witness(Listener):
    """Notes each call, and adds its line to any error of its backward pass."""

    def __init__(self) -> None:
        self._within: Site | None = None

    def site(self, op: str) -> Site:
        return _site_of(op, self._within)

    def called(self, name: str, op: Any, operands: Sequence[Any], result: Any) -> Call | None:
        """The record of a call, if it is on the tape."""
        nodes = [node for x in tensors_in(result) if (node := maker_of(x))]
        if not nodes:
            return None
        call = Call(self.site(name), op, operands)
        for node in nodes:
            CALLS.setdefault(node, call)
        return call

    @contextmanager
    def _in_backward_of(self, node: Node) -> Iterator[None]:
        before, call = self._within, CALLS.get(node)
        self._within = call.site if call else Site(node.name(), users_line())
        try:
            yield
        except Exception as error:
            if call:
                error.add_note(f"This is the backward of {call.site}.")
            raise
        finally:
            self._within = before

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        result = run()
        self.called(op.name, op, operands, result)
        return result

    def function(self, function: type, args: Sequence[Any], run: Run) -> Any:
        result = run()
        self.called(function.__name__, function, args, result)
        return result

    def node(self, node: Any, grad: Any, needs: Sequence[Any], run: Run) -> Any:
        with self._in_backward_of(node):
            return run()
