"""Wrappers that spread a model's work over devices or processes."""

from autobit.nn.parallel.data_parallel import DataParallel
from autobit.nn.parallel.distributed import DistributedDataParallel

__all__ = ["DataParallel", "DistributedDataParallel"]
