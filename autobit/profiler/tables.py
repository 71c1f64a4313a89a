"""Events added up by name, and laid out as text."""

from __future__ import annotations

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from autobit.profiler.events import MATERIALISATION, Event
from autobit.profiler.traces import write_trace

_TOTALS = (
    *("cpu_time_total", "self_cpu_time_total", "bytes_moved"),
    *("cpu_memory_usage", "self_cpu_memory_usage", "materialisations"),
)
_SORT_KEYS = ("count", "cpu_time", *_TOTALS)
_MOST_CAUSES = 10


@dataclass
class Average:
    """The `count` events of one name in one pass. The other numbers are sums, as in `Event`."""

    key: str
    is_backward: bool = False
    input_shapes: list[list[int]] = field(default_factory=list)
    stack: tuple[str, ...] = ()
    count: int = 0
    cpu_time_total: float = 0.0
    self_cpu_time_total: float = 0.0
    bytes_moved: int = 0
    cpu_memory_usage: int = 0
    self_cpu_memory_usage: int = 0
    materialisations: int = 0

    @property
    def cpu_time(self) -> float:
        """The mean of the total time."""
        return self.cpu_time_total / (self.count or 1)

    def _add(self, event: Event) -> Average:
        self.count += 1
        for name in _TOTALS:
            setattr(self, name, getattr(self, name) + getattr(event, name))
        return self


@dataclass(frozen=True)
class Materialisation:
    """The `count` copies of bit views that `op` made at `line`, of `bytes` in all."""

    line: str
    op: str
    is_backward: bool
    count: int
    bytes: int


def materialisations_in(events: Sequence[Event]) -> list[Materialisation]:
    """By cause, the largest first. `events` are in the order in which they began."""
    counts: Counter[tuple[str, str, bool]] = Counter()
    sizes = counts.copy()
    around: list[Event] = []
    for event in events:
        del around[event.depth :]
        if event.kind == MATERIALISATION:
            by_op = around and around[-1].kind != "range"
            cause = event.line, around[-1].name if by_op else "(direct)", event.is_backward
            counts[cause] += 1
            sizes[cause] += event.cpu_memory_usage
        around.append(event)
    return [Materialisation(*cause, counts[cause], size) for cause, size in sizes.most_common()]


def _time(microseconds: float) -> str:
    for unit, size in ("s", 1e6), ("ms", 1e3):
        if microseconds >= size:
            return f"{microseconds / size:.2f} {unit}"
    return f"{microseconds:.1f} us"


def _bytes(count: int) -> str:
    for unit, size in ("GB", 1e9), ("MB", 1e6), ("kB", 1e3):
        if count >= size:
            return f"{count / size:.1f} {unit}"
    return f"{count} B"


def _pass(row: Average | Materialisation) -> str:
    return "backward" if row.is_backward else "forward"


def _aligned(rows: list[list[str]], numbers: range) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows)]
    rows.insert(1, ["-" * width for width in widths])
    return [
        "  ".join(
            cell.rjust(width) if n in numbers else cell.ljust(width)
            for n, (cell, width) in enumerate(zip(row, widths))
        ).rstrip()
        for row in rows
    ]


def _cause_lines(causes: list[Materialisation]) -> list[str]:
    lines = [f"Bit materialisations: {sum(x.count for x in causes)}"]
    if causes:
        rows = [[str(x.count), _bytes(x.bytes), x.op, _pass(x), x.line] for x in causes]
        header = ["Copies", "Size", "Op", "Pass", "Line"]
        lines += ["", *_aligned([header, *rows[:_MOST_CAUSES]], range(2))]
    if len(causes) > _MOST_CAUSES:
        lines.append(f"and {len(causes) - _MOST_CAUSES} more in materialisations()")
    return lines


_Row = TypeVar("_Row")


class _Rows(list[_Row]):
    def __init__(self, rows: Iterable[_Row], events: Sequence[Event]) -> None:
        super().__init__(rows)
        self._events = events

    def _averages(self) -> list[Average]:
        raise NotImplementedError

    @property
    def self_cpu_time_total(self) -> float:
        """The time inside any event, in microseconds."""
        return sum(event.self_cpu_time_total for event in self._events)

    def table(
        self,
        sort_by: str | None = None,
        row_limit: int = 100,
        max_name_column_width: int = 55,
        header: str | None = None,
    ) -> str:
        """Text, with the largest `sort_by` first. A negative `row_limit` keeps every row."""
        rows = self._averages()
        if sort_by is not None:
            if sort_by not in _SORT_KEYS:
                raise AttributeError(
                    f"table: cannot sort by {sort_by!r}; pass one of {', '.join(_SORT_KEYS)}"
                )
            rows.sort(key=lambda row: getattr(row, sort_by), reverse=True)
        rows, total = rows if row_limit < 0 else rows[:row_limit], self.self_cpu_time_total
        cells = [
            ["Name", "Pass", "Calls", "Self %", "Self", "Total", "Mean"]
            + ["Moved", "Allocated", "Bit copies"]
        ]
        for row in rows:
            name, width = " ".join(row.key.split()), max(max_name_column_width, 4)
            times = row.self_cpu_time_total, row.cpu_time_total, row.cpu_time
            cells.append(
                [name if len(name) <= width else name[: width - 3] + "...", _pass(row)]
                + [str(row.count), f"{times[0] / (total or 1):.1%}", *map(_time, times)]
                + [_bytes(row.bytes_moved), _bytes(row.cpu_memory_usage), str(row.materialisations)]
            )
        optional = {
            "Input shapes": [str(row.input_shapes or "") for row in rows],
            "Stack": [" < ".join(row.stack) for row in rows],
        }
        for title, column in optional.items():
            if any(column):
                cells = [[*row, cell] for row, cell in zip(cells, [title, *column])]
        lines = [*([header] if header else []), *_aligned(cells, range(2, 10)), ""]
        lines.append(f"Self CPU time total: {_time(total)}")
        return "\n".join(lines + _cause_lines(materialisations_in(self._events)))

    def __str__(self) -> str:
        return self.table()


class Averages(_Rows[Average]):
    """A list with an `Average` for each name and pass, and a `table` of them."""

    def _averages(self) -> list[Average]:
        return list(self)


class Events(_Rows[Event]):
    """A list of `Event`s in the order in which they began, and a `table` of them."""

    def __init__(self, events: Iterable[Event] = ()) -> None:
        super().__init__(listed := list(events), listed)

    def export_chrome_trace(self, path: str | os.PathLike[str]) -> None:
        """Write JSON for Perfetto or chrome://tracing, compressed if `path` ends in `.gz`."""
        write_trace(self, path)

    def _averages(self) -> list[Average]:
        return [Average(x.name, x.is_backward, x.input_shapes, x.stack[:1])._add(x) for x in self]

    def key_averages(
        self,
        group_by_input_shape: bool = False,
        group_by_stack_n: int = 0,
        *,
        group_by_input_shapes: bool = False,
    ) -> Averages:
        """Sums by name and pass, and also by shapes or by the innermost lines of the stack.

        PyTorch spells the first option in both ways.
        """
        groups: dict[Any, Average] = {}
        for event in self:
            shapes = event.input_shapes if group_by_input_shape or group_by_input_shapes else []
            stack = event.stack[:group_by_stack_n]
            key = event.name, event.is_backward, str(shapes), stack
            if key not in groups:
                groups[key] = Average(event.name, event.is_backward, shapes, stack)
            groups[key]._add(event)
        return Averages(groups.values(), self._events)
