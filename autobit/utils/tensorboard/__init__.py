"""Logs for TensorBoard. This needs the `tensorboard` package."""

import importlib.util as _util

if _util.find_spec("tensorboard") is None:
    raise ModuleNotFoundError(
        "utils.tensorboard needs the tensorboard package; run `pip install tensorboard`",
        name="tensorboard",
    )

from tensorboard.summary.writer.record_writer import RecordWriter

from autobit.utils.tensorboard.files import FileWriter
from autobit.utils.tensorboard.writer import SummaryWriter

__all__ = ["FileWriter", "RecordWriter", "SummaryWriter"]

__capture__ = "outside"  # see Note [What a package reads]
