"""`SummaryWriter`. Every record has a tag, and may be given a step and a time."""

from __future__ import annotations

import os
import socket
import time
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn, Self

from tensorboard.compat.proto.event_pb2 import Event, SessionLog

from autobit.utils.tensorboard import summary
from autobit.utils.tensorboard.arrays import figure_to_image
from autobit.utils.tensorboard.files import FileWriter, write_embedding

__all__ = ["FileWriter", "SummaryWriter"]

Step = Any  # a number, a tensor of one, or None
Time = float | None
# Each is a tenth wider than the last, from 1e-12 to 1e20.
_POSITIVE_EDGES = [1e-12 * 1.1**n for n in range(774)]


class SummaryWriter:
    """Writes a log for TensorBoard to `log_dir`, or to a new folder under `runs/`.

    With `purge_step`, TensorBoard hides what earlier logs there have from that step on.
    """

    def __init__(
        self,
        log_dir: str | os.PathLike[str] | None = None,
        comment: str = "",
        purge_step: int | None = None,
        max_queue: int = 10,
        flush_secs: float = 120,
        filename_suffix: str = "",
    ) -> None:
        dated = f"{time.strftime('%b%d_%H-%M-%S')}_{socket.gethostname()}{comment}"
        self.log_dir = log_dir or os.path.join("runs", dated)
        self.purge_step, self.max_queue = purge_step, max_queue
        self.flush_secs, self.filename_suffix = flush_secs, filename_suffix
        self.default_bins = [*[-x for x in reversed(_POSITIVE_EDGES)], 0, *_POSITIVE_EDGES]
        self.file_writer: FileWriter | None = None
        self.all_writers: dict[str, FileWriter] = {}
        self._get_file_writer()

    def _writer_in(self, folder: str) -> FileWriter:
        if folder not in self.all_writers:
            options = self.max_queue, self.flush_secs, self.filename_suffix
            self.all_writers[folder] = FileWriter(folder, *options)
        return self.all_writers[folder]

    def _get_file_writer(self) -> FileWriter:
        """After `close`, that of a new file."""
        if self.file_writer is None:
            self.file_writer = self._writer_in(os.fspath(self.log_dir))
            if (step := self.purge_step) is not None:
                self.file_writer.add_event(Event(file_version="brain.Event:2"), step)
                self.file_writer.add_event(Event(session_log={"status": SessionLog.START}), step)
                self.purge_step = None
        return self.file_writer

    def _add(self, record: Any, step: Step = None, walltime: Time = None) -> None:
        self._get_file_writer().add_summary(record, step, walltime)

    def get_logdir(self) -> str | os.PathLike[str]:
        """The folder of the log."""
        return self.log_dir

    def add_scalar(
        self,
        tag: str,
        scalar_value: Any,
        global_step: Step = None,
        walltime: Time = None,
        new_style: bool = False,
        double_precision: bool = False,
    ) -> None:
        """Log one number."""
        record = summary.scalar(tag, scalar_value, None, new_style, double_precision)
        self._add(record, global_step, walltime)

    def add_scalars(
        self,
        main_tag: str,
        tag_scalar_dict: Mapping[str, Any],
        global_step: Step = None,
        walltime: Time = None,
    ) -> None:
        """Log several numbers for one chart. Each is a run in a folder of its own."""
        for tag, value in tag_scalar_dict.items():
            writer = self._writer_in(f"{self.log_dir}/{main_tag.replace('/', '_')}_{tag}")
            writer.add_summary(summary.scalar(main_tag, value), global_step, walltime)

    def add_hparams(
        self,
        hparam_dict: Mapping[str, Any],
        metric_dict: Mapping[str, Any],
        hparam_domain_discrete: Mapping[str, Sequence[Any]] | None = None,
        run_name: str | None = None,
        global_step: Step = None,
    ) -> None:
        """Log hyperparameters and their results, as a run in a folder of its own."""
        records = summary.hparams(hparam_dict, metric_dict, hparam_domain_discrete)
        with SummaryWriter(os.path.join(self.log_dir, run_name or str(time.time()))) as run:
            for record in (*records, *[summary.scalar(*pair) for pair in metric_dict.items()]):
                run._add(record, global_step)

    def add_tensor(
        self, tag: str, tensor: Any, global_step: Step = None, walltime: Time = None
    ) -> None:
        """Log a whole tensor."""
        self._add(summary.tensor_proto(tag, tensor), global_step, walltime)

    def add_histogram(
        self,
        tag: str,
        values: Any,
        global_step: Step = None,
        bins: Any = "tensorflow",
        walltime: Time = None,
        max_bins: int | None = None,
    ) -> None:
        """Log a distribution. `bins` may also be anything that `numpy.histogram` takes."""
        edges = self.default_bins if isinstance(bins, str) and bins == "tensorflow" else bins
        self._add(summary.histogram(tag, values, edges, max_bins), global_step, walltime)

    def add_histogram_raw(
        self,
        tag: str,
        min: float,
        max: float,
        num: float,
        sum: float,
        sum_squares: float,
        bucket_limits: Sequence[float],
        bucket_counts: Sequence[float],
        global_step: Step = None,
        walltime: Time = None,
    ) -> None:
        """Log a histogram that is already counted."""
        fields = min, max, num, sum, sum_squares, bucket_limits, bucket_counts
        self._add(summary.histogram_raw(tag, *fields), global_step, walltime)

    def add_image(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Step = None,
        walltime: Time = None,
        dataformats: str = "CHW",
    ) -> None:
        """Log an image. uint8 runs to 255, and any other dtype to 1."""
        self._add(summary.image(tag, img_tensor, 1, dataformats), global_step, walltime)

    def add_images(
        self,
        tag: str,
        img_tensor: Any,
        global_step: Step = None,
        walltime: Time = None,
        dataformats: str = "NCHW",
    ) -> None:
        """Log a batch of images, in rows of eight."""
        self.add_image(tag, img_tensor, global_step, walltime, dataformats)

    def add_image_with_boxes(
        self,
        tag: str,
        img_tensor: Any,
        box_tensor: Any,
        global_step: Step = None,
        walltime: Time = None,
        rescale: float = 1,
        dataformats: str = "CHW",
        labels: Sequence[str] | None = None,
    ) -> None:
        """Log an image with a frame for each row `(xmin, ymin, xmax, ymax)`."""
        record = summary.image_boxes(tag, img_tensor, box_tensor, rescale, dataformats, labels)
        self._add(record, global_step, walltime)

    def add_figure(
        self,
        tag: str,
        figure: Any,
        global_step: Step = None,
        close: bool = True,
        walltime: Time = None,
    ) -> None:
        """Log a Matplotlib figure, or a list of them."""
        pixels = figure_to_image(figure, close)
        self.add_image(tag, pixels, global_step, walltime, "NCHW"[-pixels.ndim :])

    def add_video(
        self,
        tag: str,
        vid_tensor: Any,
        global_step: Step = None,
        fps: float = 4,
        walltime: Time = None,
    ) -> None:
        """Log clips of shape (N, T, C, H, W)."""
        self._add(summary.video(tag, vid_tensor, fps), global_step, walltime)

    def add_audio(
        self,
        tag: str,
        snd_tensor: Any,
        global_step: Step = None,
        sample_rate: int = 44100,
        walltime: Time = None,
    ) -> None:
        """Log one channel of samples between -1 and 1."""
        self._add(summary.audio(tag, snd_tensor, sample_rate), global_step, walltime)

    def add_text(
        self, tag: str, text_string: str, global_step: Step = None, walltime: Time = None
    ) -> None:
        """Log Markdown."""
        self._add(summary.text(tag, text_string), global_step, walltime)

    def add_embedding(
        self,
        mat: Any,
        metadata: Any = None,
        label_img: Any = None,
        global_step: Step = None,
        tag: str = "default",
        metadata_header: Sequence[str] | None = None,
    ) -> None:
        """Log the rows of a matrix for the projector, with a label and an image for each."""
        folder, step = os.fspath(self.log_dir), int(global_step or 0)
        write_embedding(folder, tag, step, mat, metadata, label_img, metadata_header)

    def add_pr_curve(
        self,
        tag: str,
        labels: Any,
        predictions: Any,
        global_step: Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: Time = None,
    ) -> None:
        """Log precision and recall, from labels of 0 and 1 and from probabilities."""
        record = summary.pr_curve(tag, labels, predictions, num_thresholds, weights)
        self._add(record, global_step, walltime)

    def add_pr_curve_raw(
        self,
        tag: str,
        true_positive_counts: Any,
        false_positive_counts: Any,
        true_negative_counts: Any,
        false_negative_counts: Any,
        precision: Any,
        recall: Any,
        global_step: Step = None,
        num_thresholds: int = 127,
        weights: Any = None,
        walltime: Time = None,
    ) -> None:
        """Log precision and recall that are already counted."""
        positives = true_positive_counts, false_positive_counts
        rows = *positives, true_negative_counts, false_negative_counts, precision, recall
        self._add(summary.pr_curve_raw(tag, *rows, num_thresholds, weights), global_step, walltime)

    def add_mesh(
        self,
        tag: str,
        vertices: Any,
        colors: Any = None,
        faces: Any = None,
        config_dict: Mapping[str, Any] | None = None,
        global_step: Step = None,
        walltime: Time = None,
    ) -> None:
        """Log points or triangles in space. Each part has the shape (B, N, 3)."""
        self._add(summary.mesh(tag, vertices, colors, faces, config_dict), global_step, walltime)

    def add_custom_scalars(self, layout: Mapping[str, Mapping[str, Sequence[Any]]]) -> None:
        """Lay out charts of several scalars: `{category: {title: [kind, tags]}}`."""
        self._add(summary.custom_scalars(layout))

    def add_custom_scalars_multilinechart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart, with a line for each tag."""
        self.add_custom_scalars({category: {title: ["Multiline", tags]}})

    def add_custom_scalars_marginchart(
        self, tags: Sequence[str], category: str = "default", title: str = "untitled"
    ) -> None:
        """Lay out one chart, of a value between its lower and upper margins."""
        self.add_custom_scalars({category: {title: ["Margin", tags]}})

    def add_graph(self, *args: Any, **kwargs: Any) -> NoReturn:
        """Raises NotImplementedError."""
        raise NotImplementedError(
            "add_graph: TensorBoard draws TorchScript and ONNX graphs, which autobit does not "
            "make; leave the call out, and draw the tape with autobit.viz"
        )

    add_onnx_graph = add_graph

    def flush(self) -> None:
        """Wait until all that was logged is in the files."""
        for writer in self.all_writers.values():
            writer.flush()

    def close(self) -> None:
        """Flush, and close the files. A later record opens a new one."""
        self.file_writer = None
        while self.all_writers:
            self.all_writers.popitem()[1].close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()
