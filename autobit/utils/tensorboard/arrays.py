"""From tensors and figures to arrays, and from those to pictures."""

from __future__ import annotations

import io
import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from PIL import Image

from autobit.core import dtypes
from autobit.core.layout import Array
from autobit.core.loading import load_module
from autobit.dispatch import read
from autobit.tensor import Tensor


def make_np(x: Any) -> Array:
    """The values of a tensor, an array or some numbers, which must be real."""
    if isinstance(x, Tensor):
        x = read(x.detach().float() if x.dtype is dtypes.bfloat16 else x, "TensorBoard")
    array = np.asarray(x)
    if array.dtype.kind == "c":
        raise TypeError("TensorBoard shows no complex numbers; log .real, .imag or .abs()")
    if array.dtype.kind not in "biuf":
        raise NotImplementedError(f"TensorBoard got a {type(x).__name__}; pass numbers or a tensor")
    return array


def as_bytes(pixels: Array) -> Array:
    """uint8 stays as it is. Any other dtype runs from 0 to 1."""
    if pixels.dtype == np.uint8:
        return pixels
    return (np.nan_to_num(pixels.astype(np.float32)) * 255).clip(0, 255).astype(np.uint8)


def tiled(images: Array, columns: int, rows: int | None = None) -> Array:
    """NHWC images side by side, as one HWC image."""
    count, height, width, channels = images.shape
    rows = rows or math.ceil(count / columns)
    cells = np.pad(images, [(0, rows * columns - count), (0, 0), (0, 0), (0, 0)])
    grid = cells.reshape(rows, columns, height, width, channels).swapaxes(1, 2)
    return grid.reshape(rows * height, columns * width, channels)


def as_batch(images: Any, dataformats: str) -> Array:
    """As NHWC bytes, with grey turned to RGB."""
    array, letters = make_np(images), dataformats.upper()
    if len(letters) != array.ndim or sorted(letters) not in map(sorted, _FORMATS):
        raise ValueError(
            f"an image of shape {list(array.shape)} does not fit dataformats={dataformats!r}; "
            "name each dimension with one of N, C, H and W"
        )
    letters += "".join(x for x in "NC" if x not in letters)
    array = array.reshape(array.shape + (1,) * (4 - array.ndim))
    array = as_bytes(array.transpose([letters.index(x) for x in "NHWC"]))
    if not array.size or array.shape[3] > 4:
        raise ValueError(
            f"with dataformats={dataformats!r}, the images have the shape {list(array.shape)} as "
            "NHWC; pass some pixels, with 1 to 4 channels"
        )
    return array.repeat(3, 3) if array.shape[3] == 1 else array


_FORMATS = "HW", "CHW", "NHW", "NCHW"


def picture(images: Any, dataformats: str) -> Image.Image:
    """One image, or a batch in rows of eight."""
    batch = as_batch(images, dataformats)
    return Image.fromarray(tiled(batch, min(len(batch), 8)))


def encoded(image: Image.Image, format: str = "PNG", **options: Any) -> bytes:
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def figure_to_image(figures: Any, close: bool = True) -> Array:
    """A Matplotlib figure as CHW, or a list of them as NCHW."""
    if isinstance(figures, Sequence):
        return np.stack([figure_to_image(figure, close) for figure in figures])
    canvas = load_module("matplotlib.backends.backend_agg").FigureCanvasAgg(figures)
    canvas.draw()
    pixels = np.array(canvas.buffer_rgba())[..., :3].transpose(2, 0, 1)
    if close:
        load_module("matplotlib.pyplot").close(figures)
    return pixels
