"""A tensor as HTML, for notebooks. Styles are inline, since notebooks drop style sheets."""

from __future__ import annotations

from html import escape
from typing import TYPE_CHECKING, Any, NamedTuple

from autobit.bits import bit_names
from autobit.dispatch import read_unresolved
from autobit.display.heat_maps import MOST_CELLS, NO_MATPLOTLIB, can_draw, heat_map, small_print
from autobit.targets.numpy.pointwise import resolved

if TYPE_CHECKING:
    from autobit.tensor import Tensor


class Badge(NamedTuple):
    """White text on a colour that stands out from both a light page and a dark one."""

    text: str
    colour: str


_BIT_COLOURS = {"neg": "#0b7f75", "conj": "#8250df"}
_TAPE_COLOUR = "#2f6fc4"


def bit_badges(bits: int) -> list[Badge]:
    return [Badge(name, _BIT_COLOURS[name]) for name in bit_names(bits)]


def side_by_side(*panels: str) -> str:
    style = "display:inline-block;vertical-align:top;margin:4px 18px 4px 0;max-width:100%"
    return "<div>" + "".join(f'<div style="{style}">{panel}</div>' for panel in panels) + "</div>"


def tensor_html(tensor: Tensor, values: str) -> str:
    """A line of facts, over a heat map and the `values` as text."""
    badges = bit_badges(tensor._bits)
    if tensor.grad_fn is not None:
        badges.append(Badge(f"grad_fn {tensor.grad_fn.name()}", _TAPE_COLOUR))
    elif tensor.requires_grad:
        badges.append(Badge("requires_grad", _TAPE_COLOUR))
    facts = [f"<b>{escape(type(tensor).__name__)}</b>", tensor._layout.dtype.name]
    facts += [f"shape {list(tensor.shape)}", f"strides {list(tensor.stride())}"]
    facts += ["on meta, with no values"] * tensor.is_meta
    header = " &middot; ".join(facts) + "".join(map(_badge_html, badges))
    panels = [f'<pre style="margin:0;max-height:220px;overflow:auto">{escape(values)}</pre>']
    if tensor._layout.size > 1 and tensor.is_cpu:
        panels.insert(0, _picture(tensor) if can_draw() else small_print(escape(NO_MATPLOTLIB)))
    return f'<div><div style="font-size:13px">{header}</div>{side_by_side(*panels)}</div>'


def _badge_html(badge: Badge) -> str:
    style = f"background-color:{badge.colour};color:#fff;border-radius:8px;padding:1px 7px"
    return f' <span style="{style};font-size:12px">{escape(badge.text)}</span>'


def _picture(tensor: Tensor) -> str:
    """A heat map of the first matrix, thinned so that its cost is the same at any size."""
    shape = tensor._layout.shape
    steps = [-(-n // MOST_CELLS) for n in shape[-2:]]
    first = [0] * (len(shape) - 2)
    key: Any = *first, *(slice(None, None, step) for step in steps)
    part = read_unresolved(tensor)[key]
    picture = heat_map(resolved(part, tensor._bits).reshape(-1, part.shape[-1]))
    if part.size == tensor._layout.size:
        return picture
    index = [*map(str, first), *(f"::{step}" if step > 1 else ":" for step in steps)]
    return picture + small_print(f"only [{', '.join(index)}] is drawn")
