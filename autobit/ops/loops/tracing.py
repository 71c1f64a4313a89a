"""The body of a scan, from one call of a user's function: its ops, and the tensors that it took."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.core.base import TensorBase
from autobit.core.listeners import Listener, Run, listening, tensors_in
from autobit.core.modes import call_switched, current
from autobit.dispatch import Op
from autobit.tape.views import node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class _Slot(int):
    """A tensor: one of the arguments from 0 up, then the results; a constant from -1 down."""


class _Line(NamedTuple):
    op: Op
    operands: tuple[Any, ...]
    params: dict[str, Any]
    is_recorded: bool


def _comparable(x: Any) -> Any:
    """It tells 1 from 1.0, and 0.0 from -0.0."""
    if isinstance(x, dict):
        x = [*x.items()]
    if isinstance(x, (tuple, list)):
        return tuple(map(_comparable, x))
    return (type(x), repr(x)) if isinstance(x, (int, float, complex, slice)) else x


class Graph:
    """Equal ones do the same, whichever function they came from."""

    def __init__(
        self, lines: Sequence[_Line], arguments: int, results: Any, can_fail: bool
    ) -> None:
        self.lines, self.arguments, self.results, self.can_fail = (
            lines,
            arguments,
            results,
            can_fail,
        )
        self._key = _comparable((lines, arguments, results))
        self._hash = hash(self._key)

    def __hash__(self) -> int:
        return self._hash

    def __eq__(self, other: object) -> bool:
        return type(other) is Graph and self._key == other._key

    def __call__(self, *tensors: Tensor) -> list[Tensor]:
        known, constants = [*tensors[: self.arguments]], tensors[self.arguments :]

        def value(x: Any) -> Any:
            return x if type(x) is not _Slot else known[x] if x >= 0 else constants[~x]

        def run(line: _Line) -> Any:
            return line.op(*map(value, line.operands), **line.params)

        for line in self.lines:
            modes = {} if line.is_recorded else {"recording": False}
            known += tensors_in(call_switched(modes, run, line))  # type: ignore[arg-type]
        return [*map(value, self.results)]

    @property
    def ops(self) -> tuple[Op, ...]:
        return tuple([line.op for line in self.lines])


class _Watcher(Listener):
    def __init__(self, arguments: Sequence[Tensor]) -> None:
        self.lines: list[_Line] = []
        self.constants: list[Tensor] = []
        self.is_plain, self._depth, self._records = True, 0, current.recording
        self.can_fail = False
        self._made: list[Tensor] = []
        self._roots: set[int] = set()  # of the memory that follows from the arguments
        self._slots: dict[int, tuple[_Slot, Any]] = {}  # each with the node that it had
        self._add(arguments)

    def _add(self, tensors: Sequence[Any]) -> None:
        for x in tensors:
            self._slots[id(x)] = _Slot(len(self._made)), node_of(x)
            self._made.append(x)
            self._roots.add(id(x._storage.root))

    def slot_of(self, x: Any) -> Any:
        if not isinstance(x, TensorBase):
            return x
        if id(x) not in self._slots:
            # It was not made by an op, and yet may follow from the arguments.
            self.is_plain &= id(x._storage.root) not in self._roots
            self._slots[id(x)] = _Slot(~len(self.constants)), node_of(x)
            self.constants.append(x)  # type: ignore[arg-type]
        slot, node = self._slots[id(x)]
        self.is_plain &= node is node_of(x)
        return slot

    def has_hooks(self) -> bool:
        return any(node and node.watchers for slot, node in self._slots.values() if slot >= 0)

    def op(self, op: Any, operands: Sequence[Any], params: dict[str, Any], run: Run) -> Any:
        self.can_fail |= op.can_fail and not op.is_composite
        if self._depth:
            return run()
        self.is_plain &= op.repeatable and op.static_shape and not op.is_users
        self.is_plain &= not (current.vmaps or current.duals or current.saving)
        is_recorded = current.recording or not self._records
        self.lines.append(_Line(op, tuple(map(self.slot_of, operands)), params, is_recorded))
        try:
            self._depth += 1
            result = run()
        finally:
            self._depth -= 1
        self._add(tensors_in(result))
        self._roots -= {id(x._storage.root) for x in self.constants if self.is_plain}
        return result

    def _unusual(self, *details: Any) -> Any:
        self.is_plain &= bool(self._depth)
        return details[-1]()

    write = function = node = read = _unusual  # type: ignore[assignment]


def traced(
    function: Callable[..., Sequence[Tensor]], arguments: Sequence[Tensor]
) -> tuple[Sequence[Tensor], Graph | None, list[Tensor]]:
    """Call a function on tensors that nothing else holds: its results, its graph and constants.

    There is no graph if it has done anything but call pure ops.
    """
    with listening(watcher := _Watcher(arguments)):
        results = function(*arguments)
    slots = tuple(map(watcher.slot_of, results))
    if watcher.is_plain and not watcher.has_hooks():
        with contextlib.suppress(TypeError):  # a parameter that cannot be hashed
            graph = Graph(watcher.lines, len(arguments), slots, watcher.can_fail)
            return results, graph, watcher.constants
    return results, None, []
