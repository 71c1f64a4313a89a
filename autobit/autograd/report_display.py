"""A gradcheck report as HTML: both Jacobians, and their difference."""

from __future__ import annotations

from html import escape
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.display.heat_maps import MOST_CELLS, NO_MATPLOTLIB, can_draw, heat_map, small_print
from autobit.display.tensors import side_by_side


def as_html(report: Any) -> str:
    """The report's text over heat maps of `analytic` and `numeric`, which share one scale."""
    text = f'<pre style="margin:0;white-space:pre-wrap">{escape(str(report))}</pre>'
    analytic, numeric = report.analytic, report.numeric
    if not analytic.size:
        return text
    if not can_draw():
        return text + small_print(escape(NO_MATPLOTLIB))
    with np.errstate(all="ignore"):
        difference = analytic - numeric
    part, note = _around_worst(difference, report.worst)
    if any(x is not None and list(x) != list(range(len(x))) for x in (report.rows, report.columns)):
        note += " These are a sample; the report's rows and columns say which."
    analytic, numeric, difference = analytic[part], numeric[part], difference[part]
    reach = max(_largest(analytic), _largest(numeric))
    panels = {
        "analytic": heat_map(analytic, reach),
        "numeric": heat_map(numeric, reach),
        "analytic &minus; numeric": heat_map(difference, _largest(difference)),
    }
    pictures = side_by_side(*(f"<div><b>{name}</b></div>{x}" for name, x in panels.items()))
    return text + pictures + small_print(note)


def _largest(matrix: Array) -> float:
    return float(np.abs(matrix[np.isfinite(matrix)]).max(initial=0))


def _around_worst(difference: Array, worst: Any) -> tuple[tuple[slice, ...], str]:
    """The part to draw, and its caption. Thinning a large matrix could skip the wrong entry."""
    # `argmax` takes a NaN for the largest.
    worst = worst or np.unravel_index(np.abs(difference).argmax(), difference.shape)
    starts = [
        max(min(int(at) - MOST_CELLS // 2, n - MOST_CELLS), 0)
        for at, n in zip(worst, difference.shape)
    ]
    rows, columns = (slice(x, min(x + MOST_CELLS, n)) for x, n in zip(starts, difference.shape))
    note = "Rows are outputs and columns inputs; a complex element takes two."
    if max(difference.shape) > MOST_CELLS:
        note += (
            f" Only [{rows.start}:{rows.stop}, {columns.start}:{columns.stop}] of "
            f"{list(difference.shape)} is drawn, around the worst entry."
        )
    return (rows, columns), note
