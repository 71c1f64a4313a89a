"""The files in a log's folder: its events, and the tables of the embedding projector."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable, Sequence
from typing import Any

from google.protobuf import text_format
from PIL import Image
from tensorboard.compat import tf
from tensorboard.compat.proto.event_pb2 import Event
from tensorboard.plugins.projector.projector_config_pb2 import ProjectorConfig
from tensorboard.summary.writer.event_file_writer import EventFileWriter

from autobit.utils.tensorboard.arrays import as_batch, encoded, make_np, tiled


class FileWriter:
    """Writes events to a new file in `log_dir`, from a thread of its own."""

    def __init__(
        self,
        log_dir: str | os.PathLike[str],
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        self._options = os.fspath(log_dir), max_queue, flush_secs, filename_suffix
        self.event_writer = EventFileWriter(*self._options)

    def get_logdir(self) -> str:
        """The folder."""
        return self._options[0]

    def add_event(self, event: Any, step: Any = None, walltime: float | None = None) -> None:
        """Write an `Event`, with this step and time."""
        event.wall_time = time.time() if walltime is None else walltime
        if step is not None:
            event.step = int(step)
        self.event_writer.add_event(event)

    def add_summary(
        self, summary: Any, global_step: Any = None, walltime: float | None = None
    ) -> None:
        """Write a `Summary`."""
        self.add_event(Event(summary=summary), global_step, walltime)

    def flush(self) -> None:
        """Wait until all events are in the file."""
        self.event_writer.flush()

    def close(self) -> None:
        """Flush, and close the file."""
        self.event_writer.close()

    def reopen(self) -> None:
        """Go on in a new file."""
        self.close()
        self.event_writer = EventFileWriter(*self._options)


def _write(path: str, data: bytes) -> None:
    with tf.io.gfile.GFile(path, "wb") as file:
        file.write(data)


def _table(rows: Iterable[Iterable[Any]]) -> bytes:
    return "".join(["\t".join(map(str, row)) + "\n" for row in rows]).encode()


def write_embedding(
    log_dir: str,
    tag: str,
    step: int,
    mat: Any,
    labels: Any,
    images: Any,
    header: Sequence[str] | None,
) -> None:
    """Write the vectors with their labels and images, and list them for the projector."""
    if (vectors := make_np(mat)).ndim != 2:
        raise ValueError(f"add_embedding: mat has the shape {list(vectors.shape)}; pass (N, D)")
    for name, given in ("metadata", labels), ("label_img", images):
        if given is not None and len(given) != len(vectors):
            raise ValueError(f"add_embedding: {name} has {len(given)} rows; pass {len(vectors)}")
    escaped = "".join([f"%{ord(x):02x}" if x in "%/\\" else x for x in tag])
    folder = f"{step:05}/{escaped}"
    files = {"tensors.tsv": _table(vectors.tolist())}
    entry: dict[str, Any] = {"tensor_path": f"{folder}/tensors.tsv"}
    if labels is not None:
        listed = labels.tolist() if hasattr(labels, "tolist") else labels
        if header and any(len(row) != len(header) for row in listed):
            raise ValueError(f"add_embedding: give each row of metadata the columns {header}")
        files["metadata.tsv"] = _table([header, *listed] if header else [[x] for x in listed])
        entry["metadata_path"] = f"{folder}/metadata.tsv"
    if images is not None:
        batch, side = as_batch(images, "NCHW"), math.ceil(math.sqrt(len(images)))
        files["sprite.png"] = encoded(Image.fromarray(tiled(batch, side, side)))
        size = batch.shape[2], batch.shape[1]
        entry["sprite"] = {"image_path": f"{folder}/sprite.png", "single_image_dim": size}
    tf.io.gfile.makedirs(os.path.join(log_dir, folder))
    for name, data in files.items():
        _write(os.path.join(log_dir, folder, name), data)
    _list_embedding(os.path.join(log_dir, "projector_config.pbtxt"), f"{tag}:{step:05}", entry)


def _list_embedding(path: str, name: str, entry: dict[str, Any]) -> None:
    old = ProjectorConfig()
    if tf.io.gfile.exists(path):
        with tf.io.gfile.GFile(path, "rb") as file:
            text_format.Parse(file.read(), old)
    config = ProjectorConfig(embeddings=[x for x in old.embeddings if x.tensor_name != name])
    config.embeddings.add(tensor_name=name, **entry)
    _write(path, text_format.MessageToString(config).encode())
