"""Each kind of record, as the protocol buffer that TensorBoard reads."""

from __future__ import annotations

import io
import json
import math
import warnings
import wave
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image, ImageDraw
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.compat.proto.tensor_pb2 import TensorProto
from tensorboard.plugins.custom_scalar import layout_pb2
from tensorboard.plugins.mesh import metadata as mesh_metadata
from tensorboard.plugins.mesh.plugin_data_pb2 import MeshPluginData
from tensorboard.plugins.pr_curve.plugin_data_pb2 import PrCurvePluginData
from tensorboard.util.tensor_util import make_tensor_proto

from autobit.core.layout import Array
from autobit.utils.tensorboard.arrays import as_batch, encoded, make_np, picture, tiled
from autobit.utils.tensorboard.experiments import hparams, plugin

__all__ = [
    "audio",
    "custom_scalars",
    "histogram",
    "histogram_raw",
    "hparams",
    "image",
    "image_boxes",
    "make_histogram",
    "mesh",
    "pr_curve",
    "pr_curve_raw",
    "scalar",
    "tensor_proto",
    "text",
    "video",
]

# TensorBoard draws a curve of no more points.
_MOST_THRESHOLDS = 127


def _one(tag: str, **fields: Any) -> Any:
    return Summary(value=[Summary.Value(tag=tag, **fields)])


def scalar(
    name: str,
    tensor: Any,
    collections: object = None,
    new_style: bool = False,
    double_precision: bool = False,
) -> Any:
    """One number. With `new_style` it is stored as a tensor, which may have double precision."""
    if (array := make_np(tensor)).size != 1:
        raise ValueError(f"scalar: {name} has the shape {list(array.shape)}; pass one number")
    value = float(array.item())
    if not new_style:
        return _one(name, simple_value=value)
    if double_precision:
        stored = TensorProto(dtype="DT_DOUBLE", double_val=[value])
    else:
        stored = TensorProto(dtype="DT_FLOAT", float_val=[value])
    return _one(name, tensor=stored, metadata=plugin("scalars"))


def tensor_proto(tag: str, tensor: Any) -> Any:
    """A whole tensor."""
    is_complex = getattr(tensor, "is_complex", bool)()
    array = tensor.numpy(force=True) if is_complex else make_np(tensor)
    return _one(tag, tensor=make_tensor_proto(array), metadata=plugin("tensor"))


def histogram_raw(
    name: str,
    min: float,
    max: float,
    num: float,
    sum: float,
    sum_squares: float,
    bucket_limits: Sequence[float],
    bucket_counts: Sequence[float],
) -> Any:
    """A histogram that is already counted. Each bucket is given by its upper limit."""
    if len(bucket_limits) != len(bucket_counts):
        raise ValueError(
            f"histogram_raw: got {len(bucket_limits)} limits for {len(bucket_counts)} counts; "
            "pass one for each"
        )
    totals = {"min": min, "max": max, "num": num, "sum": sum, "sum_squares": sum_squares}
    return _one(name, histo=_histogram_proto(bucket_limits, bucket_counts, **totals))


def _histogram_proto(limits: Any, counts: Any, **totals: Any) -> Any:
    return HistogramProto(
        bucket_limit=map(float, limits),
        bucket=map(float, counts),
        **{name: float(total) for name, total in totals.items()},
    )


def make_histogram(values: Array, bins: Any, max_bins: int | None = None) -> Any:
    """The buckets from the first to the last that has a value, after an empty one."""
    flat = make_np(values).astype(float).ravel()
    counts, edges = np.histogram(flat, bins)
    if not counts.any():
        raise ValueError(
            f"histogram: none of the {flat.size} values is in a bin; pass some that are"
        )
    if max_bins is not None and len(counts) > max_bins:
        starts = np.arange(0, len(counts), len(counts) // max_bins)
        counts, edges = np.add.reduceat(counts, starts), np.append(edges[starts], edges[-1])
    first, last = np.flatnonzero(counts)[[0, -1]]
    totals = {"min": flat.min(), "max": flat.max(), "sum": flat.sum(), "sum_squares": flat @ flat}
    return _histogram_proto(
        edges[first : last + 2], [0, *counts[first : last + 1]], num=flat.size, **totals
    )


def histogram(name: str, values: Any, bins: Any, max_bins: int | None = None) -> Any:
    """The distribution of some values. `bins` is as for `numpy.histogram`."""
    return _one(name, histo=make_histogram(values, bins, max_bins))


def _image(tag: str, shown: Image.Image, data: bytes) -> Any:
    size = {"height": shown.height, "width": shown.width, "colorspace": len(shown.getbands())}
    return _one(tag, image=Summary.Image(encoded_image_string=data, **size))


def image(tag: str, tensor: Any, rescale: float = 1, dataformats: str = "NCHW") -> Any:
    """An image, or a grid of them. uint8 runs to 255, and any other dtype to 1."""
    return image_boxes(tag, tensor, (), rescale, dataformats)


def image_boxes(
    tag: str,
    tensor_image: Any,
    tensor_boxes: Any,
    rescale: float = 1,
    dataformats: str = "CHW",
    labels: Sequence[str] | None = None,
) -> Any:
    """An image with a red frame for each row `(xmin, ymin, xmax, ymax)`."""
    shown, boxes = picture(tensor_image, dataformats), make_np(tensor_boxes).reshape(-1, 4).tolist()
    labels = [labels] if isinstance(labels, str) else labels
    if labels is not None and len(labels) != len(boxes):
        raise ValueError(f"image_boxes: got {len(labels)} labels; pass {len(boxes)}, one a box")
    pen = ImageDraw.Draw(shown)
    for (left, top, right, bottom), label in zip(boxes, labels or [""] * len(boxes)):
        corners = [(left, top), (left, bottom), (right, bottom), (right, top), (left, top)]
        pen.line(corners, "red", 2)
        if label:
            pen.text((left + 2, top + 1), label, "red")
    shown = shown.resize((int(shown.width * rescale), int(shown.height * rescale)))
    return _image(tag, shown, encoded(shown))


def video(tag: str, tensor: Any, fps: float = 4) -> Any:
    """A grid of clips of shape (N, T, C, H, W), as a GIF."""
    if (clips := make_np(tensor)).ndim != 5 or not clips.size:
        raise ValueError(f"video: got the shape {list(clips.shape)}; pass (N, T, C, H, W)")
    columns = math.ceil(math.sqrt(len(clips)))
    first, *rest = [
        Image.fromarray(tiled(as_batch(frames, "NCHW"), columns)) for frames in clips.swapaxes(0, 1)
    ]
    data = encoded(first, "GIF", save_all=True, append_images=rest, duration=1000 / fps, loop=0)
    return _image(tag, first, data)


def audio(tag: str, tensor: Any, sample_rate: int = 44100) -> Any:
    """One channel of samples between -1 and 1, as a WAV file."""
    if (samples := make_np(tensor).squeeze()).ndim != 1:
        raise ValueError(f"audio: got the shape {list(samples.shape)}; pass one row of samples")
    if abs(samples).max(initial=0) > 1:
        warnings.warn(f"audio: {tag} has samples beyond -1 and 1, which are clipped", stacklevel=3)
    file = io.BytesIO()
    with wave.open(file, "wb") as sound:
        sound.setparams((1, 2, sample_rate, len(samples), "NONE", ""))
        sound.writeframes((samples.astype(float).clip(-1, 1) * 32767).astype(np.int16).tobytes())
    record = Summary.Audio(
        sample_rate=sample_rate,
        num_channels=1,
        length_frames=len(samples),
        encoded_audio_string=file.getvalue(),
        content_type="audio/wav",
    )
    return _one(tag, audio=record)


def text(tag: str, text: str) -> Any:
    """Markdown."""
    stored = TensorProto(
        dtype="DT_STRING", string_val=[text.encode()], tensor_shape={"dim": [{"size": 1}]}
    )
    return _one(f"{tag}/text_summary", tensor=stored, metadata=plugin("text"))


def custom_scalars(layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> Any:
    """Charts by category and title: `["Multiline", tags]` or `["Margin", [value, low, high]]`."""
    described = layout_pb2.Layout()
    for heading, charts in layout.items():
        category = described.category.add(title=heading)
        for title, (kind, tags) in charts.items():
            if kind != "Margin":
                category.chart.add(title=title, multiline={"tag": tags})
            elif len(tags) == 3:
                series = dict(zip(("value", "lower", "upper"), tags))
                category.chart.add(title=title, margin={"series": [series]})
            else:
                raise ValueError(f"custom_scalars: the margin chart has {tags}; pass three tags")
    stored = TensorProto(dtype="DT_STRING", string_val=[described.SerializeToString()])
    return _one("custom_scalars__config__", tensor=stored, metadata=plugin("custom_scalars"))


def pr_curve_raw(
    tag: str,
    tp: Any,
    fp: Any,
    tn: Any,
    fn: Any,
    precision: Any,
    recall: Any,
    num_thresholds: int = 127,
    weights: object = None,
) -> Any:
    """A curve of precision and recall, from its counts at each threshold."""
    if weights is not None:
        raise ValueError("pr_curve_raw: weights cannot be applied to counts; weigh those yourself")
    rows = np.stack([make_np(x) for x in (tp, fp, tn, fn, precision, recall)]).astype(np.float32)
    content = PrCurvePluginData(num_thresholds=min(num_thresholds, _MOST_THRESHOLDS))
    return _one(tag, tensor=make_tensor_proto(rows), metadata=plugin("pr_curves", content))


def pr_curve(
    tag: str, labels: Any, predictions: Any, num_thresholds: int = 127, weights: Any = None
) -> Any:
    """The same, from labels of 0 and 1 and from probabilities."""
    count = min(num_thresholds, _MOST_THRESHOLDS)
    buckets = np.floor(make_np(predictions) * (count - 1))
    truth, weight = make_np(labels).astype(float), make_np(1 if weights is None else weights)
    tp, fp = (
        np.histogram(buckets, count, (0, count - 1), weights=x * weight)[0][::-1].cumsum()[::-1]
        for x in (truth, 1 - truth)
    )
    precision, recall = tp / np.maximum(tp + fp, 1e-7), tp / max(tp[0], 1e-7)
    return pr_curve_raw(tag, tp, fp, fp[0] - fp, tp[0] - tp, precision, recall, count)


def mesh(
    tag: str,
    vertices: Any,
    colors: Any,
    faces: Any,
    config_dict: Mapping[str, Any] | None,
    display_name: str | None = None,
    description: str | None = None,
) -> Any:
    """Points or triangles in space. Each part has the shape (B, N, 3)."""
    kinds = MeshPluginData.VERTEX, MeshPluginData.FACE, MeshPluginData.COLOR
    parts = {kind: make_np(x) for kind, x in zip(kinds, (vertices, faces, colors)) if x is not None}
    present, config = mesh_metadata.get_components_bitmask(parts), json.dumps(config_dict or {})
    summary = Summary()
    for kind, part in parts.items():
        if part.ndim != 3:
            raise ValueError(f"mesh: got the shape {list(part.shape)}; pass (B, N, 3)")
        summary.value.add(
            tag=mesh_metadata.get_instance_name(tag, kind),
            tensor=make_tensor_proto(part.astype(np.float32)),
            metadata=mesh_metadata.create_summary_metadata(
                tag, display_name, kind, present, part.shape, description, json_config=config
            ),
        )
    return summary
