"""The views of one storage: what the memory holds, and under it what each view shows."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from autobit.core.base import offset_of, wrap
from autobit.core.device import CPU
from autobit.core.layout import Array, Layout, Shape
from autobit.core.shapes import as_int
from autobit.core.storage import no_values_error
from autobit.dispatch import read_unresolved
from autobit.display.tensors import bit_badges
from autobit.targets.numpy.pointwise import resolved
from autobit.tensor import Tensor
from autobit.viz import labels
from autobit.viz.labels import dot_badges, dot_table, dot_text, form_of, printable
from autobit.viz.names import named_things
from autobit.viz.picture import Picture


class _Cell(NamedTuple):
    """It starts `offset` bytes into the storage."""

    offset: int
    value: str
    place: str


class _Row(NamedTuple):
    name: str
    details: str
    bits: int
    itemsize: int
    cells: list[_Cell]
    goes_on: bool  # beyond the part that is drawn


def views(tensors: Mapping[str, Tensor], *, limit: int = 12) -> Picture:
    """Draw one storage, and under each element what each of these named views shows there.

    At most `limit` stored elements are drawn, from the first that any of the views reads.
    """
    named: list[tuple[str, Tensor]] = named_things("views", tensors, (Tensor,))
    if as_int("views", "limit", limit) < 1:
        raise ValueError(f"views: limit is {limit}; pass 1 or more")
    if not named:
        raise ValueError("views: got no tensors; pass a dict such as {'x': x, 'x.T': x.T}")
    storage = named[0][1]._storage
    for name, tensor in named:
        if tensor._storage.root is not storage.root:
            raise ValueError(
                f"views: {name!r} does not share its storage with {named[0][0]!r}, so one is a "
                "copy and not a view; draw them in two pictures"
            )
    if storage.device is not CPU:
        raise no_values_error("views", storage.device)
    memory = wrap(storage.memory().view(storage.root.dtype), 0, storage)
    size = storage.root.itemsize
    first = min((offset_of(x) for _, x in named if x._layout.size), default=0)
    start = first - first % size
    end = min(start + limit * size, memory._layout.nbytes)
    stored = _row("stored", memory[start // size :], end, start // size)
    rows = [stored._replace(details=form_of(memory.shape, memory.dtype))]
    rows += [_row(name, tensor, end) for name, tensor in named]
    # A column is as many bytes as divide every cell.
    unit = math.gcd(*(n for row in rows for n in (row.itemsize, *(x.offset for x in row.cells))))
    spans = [list(_spans(row, start, end, unit)) for row in rows]
    return Picture(_dot(rows, spans), _text(rows, spans))


def _elements_before(array: Array, end: int) -> dict[int, Shape]:
    """For each offset below `end` that the array reads, the first index that does."""
    found: dict[int, Shape] = {0: ()} if array.size else {}
    for size, stride in zip(array.shape, array.strides):
        outer, found = found, {}
        for offset, index in outer.items():
            for n in range(min(size, (end - offset) // stride + 1) if stride else 1):
                found.setdefault(offset + n * stride, (*index, n))
    return {offset: index for offset, index in found.items() if offset + array.itemsize <= end}


def _row(name: str, tensor: Tensor, end: int, first_index: int = 0) -> _Row:
    array: Any = read_unresolved(tensor)
    start = tensor._storage.offset_of(array)
    cells = [
        _Cell(
            start + offset,
            labels.number(resolved(array[(*index, ...)], tensor._bits).item()),
            str([n + first_index for n in index]),
        )
        for offset, index in sorted(_elements_before(array, end - start).items())
    ]
    details = f"{form_of(tensor.shape, tensor.dtype)}, strides {list(tensor.stride())}"
    goes_on = bool(array.size) and start + Layout.of(array).span > end
    return _Row(name, details, tensor._bits, array.itemsize, cells, goes_on)


_Spans = list[tuple[int, _Cell | None]]


def _spans(row: _Row, start: int, end: int, unit: int) -> Iterator[tuple[int, _Cell | None]]:
    """A row's cells and the gaps between them, each with the number of columns that it covers."""
    cells = {cell.offset: cell for cell in row.cells}
    while start < end:
        width = row.itemsize if start in cells else unit
        yield width // unit, cells.get(start)
        start += width


def _dot(rows: list[_Row], spans: list[_Spans]) -> str:
    def card(lines: list[str], fill: str, columns: int = 1) -> str:
        style = f'border="1" color="{labels.LINE}" bgcolor="{fill}" colspan="{columns}"'
        return f"<td {style}>{'<br/>'.join(lines)}</td>"

    table = []
    for row, parts in zip(rows, spans):
        fill = labels.AMBER if row is rows[0] else labels.BLUE
        heading = [dot_text(row.name, bold=True), dot_text(row.details, labels.FAINT_INK, 9)]
        line = card(heading, labels.PLAIN)
        line += f"<td>{dot_badges(bit_badges(row.bits)) if row.bits else ''}</td>"
        for columns, cell in parts:
            if cell is None:
                line += '<td width="24"></td>'
            else:
                lines = [dot_text(cell.value), dot_text(cell.place, labels.FAINT_INK, 9)]
                line += card(lines, fill, columns)
        table.append(line + (card([dot_text("...")], fill) if row.goes_on else ""))
    return labels.dot_graph([f"views [shape=plain label=<{dot_table(table, 3, 4)}>]"])


def _text(rows: list[_Row], spans: list[_Spans]) -> str:
    texts = [[(n, f"{x.place} {x.value}" if x else "") for n, x in parts] for parts in spans]
    column = max((-(-(len(text) + 2) // n) for parts in texts for n, text in parts), default=0)
    names = [
        " ".join([printable(row.name), *(f"({badge.text})" for badge in bit_badges(row.bits))])
        for row in rows
    ]
    lines, width = [], max(map(len, names))
    for name, row, parts in zip(names, rows, texts):
        cells = "".join(text.ljust(n * column) for n, text in parts)
        more = "..." if row.goes_on else ""
        lines.append(f"{name:<{width}}  {cells}{more}".rstrip())
    lines += ["", *(f"{name:<{width}}  {row.details}" for name, row in zip(names, rows))]
    return "\n".join(lines)
