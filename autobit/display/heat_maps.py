"""A matrix as a small picture in HTML. matplotlib is loaded on use, and may be missing."""

from __future__ import annotations

import base64
import importlib.util
import io

import numpy as np

from autobit.core.layout import Array
from autobit.core.loading import load_module

NO_MATPLOTLIB = "for a heat map: pip install 'autobit[notebook]'"
MOST_CELLS = 64  # along each side

_SIDE, _LARGEST_CELL, _THINNEST = 160, 20, 12  # in pixels
_NOT_FINITE = (0.5, 0.5, 0.5)


def can_draw() -> bool:
    return importlib.util.find_spec("matplotlib") is not None


def small_print(html: str) -> str:
    """In the page's own colour, so that it reads on light and dark."""
    return f'<div style="font-size:11px;line-height:16px;opacity:0.75">{html}</div>'


def heat_map(matrix: Array, reach: float | None = None) -> str:
    """The picture over its key. Real colours span `-reach` to `reach`, or else the values."""
    finite = np.isfinite(matrix)
    values = np.where(finite, matrix, 0).astype(np.result_type(matrix.dtype, np.float64))
    with np.errstate(all="ignore"):
        if matrix.dtype.kind == "c":
            colours, key = _by_phase(values)
        else:
            colours, key = _by_value(values, values[finite], reach)
    colours[~finite] = _NOT_FINITE
    if not finite.all():
        key += "<br>grey: NaN or inf"
    cell = max(min(_SIDE // max(matrix.shape), _LARGEST_CELL), 1)
    height, width = (max(cell, -(-_THINNEST // n)) for n in matrix.shape)
    picture = _image(colours.repeat(height, 0).repeat(width, 1), "heat map")
    return f"<div>{picture}</div>{small_print(key)}"


def _by_value(values: Array, finite: Array, reach: float | None) -> tuple[Array, str]:
    colormaps = load_module("matplotlib").colormaps
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    if reach is None and low < 0 < high:
        reach = max(-low, high)
    if reach is None:
        # Halved, since the whole range may overflow.
        palette, places = colormaps["viridis"], (values / 2 - low / 2) / (high / 2 - low / 2 or 1)
    else:
        palette, places = colormaps["RdBu_r"], values / (reach or 1) / 2 + 0.5
        low, high = 0 - reach, reach
    bar = _bar(palette(np.linspace(0, 1, 48))[:, :3])
    return palette(places)[..., :3], f"{low:.3g} {bar} {high:.3g}"


def _by_phase(values: Array) -> tuple[Array, str]:
    hsv_to_rgb = load_module("matplotlib.colors").hsv_to_rgb

    def paint(phase: Array, brightness: Array | float) -> Array:
        hue = phase / (2 * np.pi) % 1
        return hsv_to_rgb(np.stack(np.broadcast_arrays(hue, 0.75, brightness), -1))

    halves = np.hypot(values.real / 2, values.imag / 2)
    bar = _bar(paint(np.linspace(-np.pi, np.pi, 48), 1.0))
    key = f"phase -&pi; {bar} &pi;<br>brightness: size 0 to {2 * halves.max():.3g}"
    return paint(np.angle(values), halves / (halves.max() or 1)), key


def _bar(colours: Array) -> str:
    return _image(colours[None].repeat(8, 0), "colour scale")


def _image(colours: Array, alt: str) -> str:
    imsave = load_module("matplotlib.image").imsave
    png = io.BytesIO()
    pixels = np.rint(colours * 255).astype(np.uint8)
    imsave(png, pixels, format="png", origin="upper", metadata={"Software": None})
    return (
        f'<img alt="{alt}" style="border:1px solid #8b949e;margin:0" '
        f'src="data:image/png;base64,{base64.b64encode(png.getvalue()).decode()}">'
    )
