"""What every picture is: DOT source that Graphviz draws, and the same facts as text."""

from __future__ import annotations

import base64
import functools
import os
import re
from html import escape
from pathlib import Path
from typing import Any

from autobit.core.loading import load_module
from autobit.viz.labels import FONTS

_SUFFIXES = (".svg", ".png", ".pdf", ".dot", ".txt")


class Picture:
    """A drawing in a notebook, and text when it is printed. It does not change once made."""

    def __init__(self, dot: str, text: str) -> None:
        self._dot, self._text = dot, text

    def dot(self) -> str:
        """Its source in Graphviz's language."""
        return self._dot

    def text(self) -> str:
        """Its form for a terminal."""
        return self._text

    def svg(self) -> str:
        """Its drawing, on a clear background. This needs pygraphviz."""
        svg = self._drawn("svg").decode()
        # Graphviz's titles are its own names for the nodes, which would show as tooltips.
        svg = re.sub(r"(<!--.*?-->|<title>.*?</title>)\n", "", svg[svg.index("<svg") :])
        font = f" font-family={FONTS}"
        return svg.replace(font, "").replace("<svg", f"<svg{font}", 1)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write it in the form that the suffix names: .svg, .png, .pdf, .dot or .txt."""
        file = Path(path)
        suffix = file.suffix.lower()
        if suffix not in _SUFFIXES:
            raise ValueError(
                f"save: cannot write {file.name!r}; end the name in one of {_SUFFIXES}"
            )
        form = {".svg": self.svg, ".dot": self.dot, ".txt": self.text}.get(suffix)
        file.write_bytes(form().encode() if form else self._drawn(suffix[1:]))

    def _drawn(self, format: str) -> bytes:
        return _graphviz().AGraph(string=self._dot).draw(format=format, prog="dot")

    def __repr__(self) -> str:
        return self._text

    def _repr_mimebundle_(self, include: Any = None, exclude: Any = None) -> dict[str, str]:
        try:
            svg = self.svg()
        except ImportError as missing:
            return {"text/plain": f"{self._text}\n\n{missing}"}
        # Jupyter hides the bare SVG of a notebook that it has not run, but shows it as an image.
        source = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
        html = f'<img alt="{escape(self._text)}" style="max-width:100%" src="{source}">'
        return {"text/html": html, "image/svg+xml": svg, "text/plain": self._text}


def _graphviz() -> Any:
    try:
        pygraphviz = load_module("pygraphviz")
    except ImportError as missing:
        raise ImportError(
            "drawing a picture needs pygraphviz: pip install 'autobit[notebook]'; "
            "text() and dot() work without it"
        ) from missing
    _load_fonts(pygraphviz)
    return pygraphviz


@functools.cache
def _load_fonts(pygraphviz: Any) -> None:
    """In silence: the wheel's own fontconfig warns, from C, of each newer system setting."""
    with open(os.devnull, "w") as nowhere, os.fdopen(os.dup(2), "w") as stderr:
        try:
            os.dup2(nowhere.fileno(), 2)
            pygraphviz.AGraph(string="graph { a }").draw(format="svg", prog="dot")
        finally:
            os.dup2(stderr.fileno(), 2)
