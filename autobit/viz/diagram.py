"""Boxes and arrows, as DOT and as text. A list of boxes has each one after those that feed it."""

from __future__ import annotations

import itertools
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from autobit.core.shapes import as_int
from autobit.display.tensors import Badge, bit_badges
from autobit.viz import labels
from autobit.viz.labels import counted, dot_badges, dot_table, dot_text, printable
from autobit.viz.picture import Picture

FOLDED, COPIED = Badge("folded", "#1f7f3c"), Badge("copied", labels.ALARM)
_FRAME_TITLE = "#667080"
# A diagram with no longer path than this fits across a page.
_LONGEST_ACROSS = 6
_BOX_WIDTH = 36  # in characters


@dataclass(eq=False)
class Frame:
    """An outline around some boxes."""

    title: str


class Arrow(NamedTuple):
    source: Box
    bits: int = 0
    fate: Badge | None = None  # what its target did with the bits

    @property
    def badges(self) -> list[Badge]:
        return bit_badges(self.bits) + ([self.fate] if self.fate else [])


@dataclass(eq=False, repr=False)
class Box:
    title: str
    details: list[str]
    fill: str = labels.PLAIN
    frames: tuple[Frame, ...] = ()  # outermost first
    arrows: list[Arrow] = field(default_factory=list)  # that lead into it
    counts: Counter[str] = field(default_factory=Counter)  # what it adds to a box that absorbs it
    alarm: str = ""
    badges: list[Badge] = field(default_factory=list)


def summary(title: str, members: Sequence[Box], frames: tuple[Frame, ...] = ()) -> Box:
    """A box to stand for several, with their totals and their latest alarm."""
    counts: Counter[str] = Counter()
    for member in members:
        counts.update(member.counts)
    totals = [counted(count, thing) for thing, count in sorted(counts.items()) if count]
    alarm = next((member.alarm for member in reversed(members) if member.alarm), "")
    return Box(title, totals, labels.AMBER, frames, [], counts, alarm)


def merged(boxes: Sequence[Box], summaries: Mapping[Box, Box]) -> list[Box]:
    """Copies of the boxes, with each summary in the place of the last box that it stands for."""
    new = {box: summaries.get(box) or replace(box, arrows=[]) for box in boxes}
    seen: set[tuple[Box, Arrow]] = set()
    for box in boxes:
        for old in box.arrows:
            arrow = old._replace(source=new[old.source])
            repeated = (new[box], arrow) in seen and (box in summaries or old.source in summaries)
            if arrow.source is not new[box] and not repeated:
                seen.add((new[box], arrow))
                new[box].arrows.append(arrow)
    return list(dict.fromkeys(reversed(new.values())))[::-1]


def checked_limit(op: str, limit: int) -> int:
    if as_int(op, "limit", limit) < 3:
        raise ValueError(f"{op}: limit is {limit}; allow at least 3 boxes")
    return limit


def picture_of(boxes: Sequence[Box], limit: int) -> Picture:
    """Of more than `limit` boxes, the first and the last are drawn, and one for those between."""
    if len(boxes) > limit:
        middle = boxes[limit // 2 : len(boxes) - (limit - 1) // 2]
        boxes = merged(boxes, dict.fromkeys(middle, summary("left out", middle)))
    numbers = {box: n for n, box in enumerate(boxes, 1)}
    return Picture(_dot(numbers), "\n".join(_text_lines(numbers)))


def _dot(numbers: dict[Box, int]) -> str:
    statements = []
    ranks: dict[Box, int] = {}
    for box, number in numbers.items():
        ranks[box] = 1 + max((ranks.get(arrow.source, 0) for arrow in box.arrows), default=0)
        for arrow in box.arrows:
            style = ""
            if badges := arrow.badges:
                colour = bit_badges(arrow.bits)[-1].colour
                style = f' [color="{colour}" penwidth=2 label=<{dot_badges(badges)}>]'
            statements.append(f"n{numbers[arrow.source]} -> n{number}{style}")
    across = max(ranks.values(), default=0) <= _LONGEST_ACROSS
    nodes = _dot_nodes(numbers, list(numbers), 0, across)
    return labels.dot_graph([*nodes, *statements], "LR" if across else "TB")


def _dot_nodes(
    numbers: dict[Box, int], boxes: list[Box], depth: int, across: bool
) -> Iterator[str]:
    framed: dict[Frame, list[Box]] = {}
    for box in boxes:
        if len(box.frames) > depth:
            framed.setdefault(box.frames[depth], []).append(box)
            continue
        lines = [dot_text(line, bold=True) for line in _wrapped(box.title)]
        details = box.details if across else _packed(box.details)
        lines += [dot_text(detail, labels.FAINT_INK, 9) for detail in details]
        lines += [dot_text(box.alarm, labels.ALARM, 9, bold=True)] if box.alarm else []
        lines += [dot_badges(box.badges)] if box.badges else []
        label = dot_table([f"<td>{line}</td>" for line in lines], padding=0)
        style = f'shape=box style="rounded,filled" fillcolor="{box.fill}"'
        style += f' color="{labels.ALARM}" penwidth=2' if box.alarm else ""
        yield f"n{numbers[box]} [{style} label=<{label}>]"
    for frame, members in framed.items():
        yield f"subgraph cluster_{numbers[members[0]]}_{depth} {{"
        title = dot_badges([Badge(frame.title, _FRAME_TITLE)])
        yield f'style="rounded,dashed" color="{labels.LINE}" labeljust=l label=<{title}>'
        yield from _dot_nodes(numbers, members, depth + 1, across)
        yield "}"


def _wrapped(title: str) -> list[str]:
    return textwrap.wrap(printable(title), _BOX_WIDTH, break_long_words=False) or [""]


def _packed(details: list[str]) -> list[str]:
    """On fewer lines, for a diagram that runs down the page."""
    lines = details[:1]
    for detail in details[1:]:
        if len(lines[-1] + detail) > _BOX_WIDTH:
            lines.append(detail)
        else:
            lines[-1] += f" \N{MIDDLE DOT} {detail}"
    return lines


def _text_lines(numbers: dict[Box, int]) -> Iterator[str]:
    def operand(arrow: Arrow) -> str:
        return " ".join([f"#{numbers[arrow.source]}", *(badge.text for badge in arrow.badges)])

    rows: list[tuple[str, str]] = []
    opened: tuple[Frame, ...] = ()
    for box, number in numbers.items():
        shared = len(list(itertools.takewhile(lambda x: x[0] is x[1], zip(opened, box.frames))))
        opened = box.frames
        for depth in range(shared, len(opened)):
            rows.append(("  " * depth + f"[{printable(opened[depth].title)}]", ""))
        operands = " <- " + ", ".join(map(operand, box.arrows)) if box.arrows else ""
        head = f"{'  ' * len(opened)}#{number} {printable(box.title)}{operands}"
        details = *box.details, box.alarm, " ".join(badge.text for badge in box.badges)
        rows.append((head, "; ".join(printable(x) for x in details if x)))
    width = min(max((len(head) for head, _ in rows), default=0), 48)
    return (f"{head:<{width}}  {details}".rstrip() for head, details in rows)
