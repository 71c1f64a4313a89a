"""Datasets, the order in which they are read, and the loader that makes batches of them."""

from autobit.utils.data._utils.collate import *
from autobit.utils.data._utils.fetch import _DatasetKind as _DatasetKind
from autobit.utils.data._utils.worker import get_worker_info as get_worker_info
from autobit.utils.data.dataloader import DataLoader as DataLoader
from autobit.utils.data.datapipes.datapipe import *
from autobit.utils.data.dataset import *
from autobit.utils.data.distributed import *
from autobit.utils.data.sampler import *
