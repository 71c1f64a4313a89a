"""Text on its way into a picture. All of it passes through `dot_text`, and so stays text.

A picture has no background. Its text lies on fills of its own, and its lines are a middle grey,
so that it reads on a light page and on a dark one.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from html import escape
from typing import Any

from autobit.core.dtypes import dtype
from autobit.display.tensors import Badge

INK, FAINT_INK, LINE, ALARM = "#1f2328", "#4b535d", "#848d97", "#cf222e"
PLAIN, BLUE, GREEN, AMBER, GREY = "#f6f8fa", "#d7e9ff", "#d5f3dd", "#ffedbd", "#dde1e6"

# All have the same widths, so that what Graphviz measures is what a browser shows.
FONTS = '"Helvetica,Arial,Liberation Sans,sans-serif"'
_LONGEST = 160


def printable(text: str) -> str:
    """One line of bounded length, with control characters spelled out as Python does."""
    if len(text) > _LONGEST:
        text = f"{text[: _LONGEST // 2]}...{text[3 - _LONGEST // 2 :]}"
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


def dot_text(text: str, colour: str = INK, size: int = 11, *, bold: bool = False) -> str:
    """Text for one of Graphviz's HTML-like labels, in which a backslash is an escape too."""
    inner = escape(printable(text) or " ").replace("\\", "\\\\")
    inner = f"<b>{inner}</b>" if bold else inner
    return f'<font color="{colour}" point-size="{size}">{inner}</font>'


def dot_table(rows: Iterable[str], spacing: int = 0, padding: int = 1) -> str:
    """Each row is a run of `<td>` cells."""
    body = "".join(f"<tr>{row}</tr>" for row in rows)
    return f'<table border="0" cellspacing="{spacing}" cellpadding="{padding}">{body}</table>'


def dot_badges(badges: Sequence[Badge]) -> str:
    cells = (
        f'<td bgcolor="{colour}">{dot_text(text, "#ffffff", 9, bold=True)}</td>'
        for text, colour in badges
    )
    return dot_table(["".join(cells)], spacing=1, padding=2)


def dot_graph(statements: Iterable[str], direction: str = "TB") -> str:
    lines = [
        f"graph [bgcolor=transparent fontname={FONTS} rankdir={direction} pad=0.05]",
        f"graph [nodesep=0.25 ranksep={0.2 if direction == 'TB' else 0.3} newrank=true]",
        f'node [fontname={FONTS} color="{LINE}" width=0 height=0 margin="0.11,0.05"]',
        f'edge [fontname={FONTS} color="{LINE}" arrowsize=0.6]',
        *statements,
    ]
    return "digraph {\n" + "".join(f"  {line}\n" for line in lines) + "}\n"


def form_of(shape: Sequence[int], kind: dtype) -> str:
    return f"{kind._numpy.name} {list(shape)}"


def number(value: Any) -> str:
    return str(value) if isinstance(value, int) else f"{value:.4g}"


def counted(count: int, thing: str) -> str:
    plural = thing[:-1] + "ies" if thing.endswith("y") else thing + "s"
    return f"{count:,} {thing if count == 1 else plural}"
