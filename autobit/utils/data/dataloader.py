"""Batches of a dataset, made in this process or ahead of time in others."""

from __future__ import annotations

import multiprocessing
from collections.abc import Callable, Iterable, Iterator
from itertools import repeat
from typing import Any, Generic, TypeVar

from autobit.ops.random.generator import Generator
from autobit.utils.data import _utils as _utils
from autobit.utils.data._utils.collate import default_collate, default_convert
from autobit.utils.data._utils.epochs import (
    _BaseDataLoaderIter,
    _MultiProcessingDataLoaderIter,
    _SingleProcessDataLoaderIter,
    count_epoch,
)
from autobit.utils.data._utils.fetch import _DatasetKind
from autobit.utils.data._utils.worker import get_worker_info
from autobit.utils.data.datapipes.datapipe import IterDataPipe
from autobit.utils.data.dataset import Dataset, IterableDataset
from autobit.utils.data.graph_settings import apply_shuffle_settings
from autobit.utils.data.sampler import BatchSampler, RandomSampler, Sampler, SequentialSampler

__all__ = [
    "DataLoader",
    "Dataset",
    "Sampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
]

T_co = TypeVar("T_co", covariant=True)
_T_co, _collate_fn_t, _worker_init_fn_t = T_co, Callable[[list[Any]], Any], Callable[[int], None]

# The samplers are built from these, so a later change would have no effect.
_FIXED = {"batch_sampler", "batch_size", "dataset", "drop_last", "persistent_workers", "sampler"}


def _refuse(condition: object, problem: str) -> None:
    if condition:
        raise ValueError(f"DataLoader: {problem}")


class _InfiniteConstantSampler(Sampler[None]):
    """The indices of a stream, which only count its samples."""

    def __iter__(self) -> Iterator[None]:
        return repeat(None)


class DataLoader(Generic[T_co]):
    """The batches of a dataset, in the order of a sampler. Each iteration is one epoch.

    `collate_fn` makes a batch from a list of samples; with `batch_size=None` it gets each sample
    alone. A `TensorDataset`, or a `Subset` of one, is batched with one gather for each tensor.

    With `num_workers`, so many processes each keep `prefetch_factor` batches ready, which arrive in
    the same order as without them unless `in_order` is off. Each worker seeds autobit, `random` and
    NumPy with a seed of its own, drawn from `generator`, and then calls `worker_init_fn(id)`.
    `pin_memory` has no effect, since copies to the GPU are made from ordinary memory.
    """

    __initialized = False  # subclasses clear it, by its mangled name, to swap a sampler
    _iterator: Any = None  # that of persistent workers
    _IterableDataset_len_called: int | None = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = 1,
        shuffle: bool | None = None,
        sampler: Iterable[Any] | None = None,
        batch_sampler: Iterable[Any] | None = None,
        num_workers: int = 0,
        collate_fn: Callable[[Any], Any] | None = None,
        pin_memory: bool = False,
        drop_last: bool = False,
        timeout: float = 0,
        worker_init_fn: Callable[[int], Any] | None = None,
        multiprocessing_context: Any = None,
        generator: Generator | None = None,
        *,
        prefetch_factor: int | None = None,
        persistent_workers: bool = False,
        pin_memory_device: str = "",
        in_order: bool = True,
    ) -> None:
        _refuse(num_workers < 0, f"num_workers is {num_workers}; pass 0 or more")
        _refuse(timeout < 0, f"timeout is {timeout}; pass 0 or more seconds")
        _refuse(
            prefetch_factor is not None and prefetch_factor < 1,
            f"prefetch_factor is {prefetch_factor}; pass 1 or more",
        )
        _refuse(
            not num_workers and (prefetch_factor or persistent_workers or multiprocessing_context),
            "prefetch_factor, persistent_workers and multiprocessing_context need num_workers > 0",
        )
        if isinstance(dataset, IterDataPipe):
            dataset, shuffle = apply_shuffle_settings(dataset, shuffle), None
        is_stream = isinstance(dataset, IterableDataset)
        has_order = shuffle or sampler is not None
        _refuse(
            is_stream and (has_order or batch_sampler is not None),
            "an IterableDataset has its own order; leave out shuffle, sampler and batch_sampler",
        )
        _refuse(shuffle and sampler is not None, "sampler and shuffle exclude each other; drop one")
        _refuse(
            batch_sampler is not None and (batch_size != 1 or has_order or drop_last),
            "batch_sampler excludes batch_size, shuffle, sampler and drop_last; leave them out",
        )
        _refuse(batch_size is None and drop_last, "drop_last needs batches; pass a batch_size")

        if is_stream:
            sampler = _InfiniteConstantSampler()
        elif shuffle:
            sampler = RandomSampler(dataset, generator=generator)
        elif sampler is None:
            sampler = SequentialSampler(dataset)
        if batch_sampler is not None:
            batch_size = None
        elif batch_size is not None:
            batch_sampler = BatchSampler(sampler, batch_size, drop_last)
        if collate_fn is None:
            collate_fn = default_convert if batch_sampler is None else default_collate

        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self.num_workers, self.persistent_workers = num_workers, persistent_workers
        self.prefetch_factor = (prefetch_factor or 2) if num_workers else None
        self.timeout, self.in_order, self.generator = timeout, in_order, generator
        self.worker_init_fn, self.multiprocessing_context = worker_init_fn, multiprocessing_context
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._dataset_kind = _DatasetKind.Iterable if is_stream else _DatasetKind.Map
        self.__initialized = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self.__initialized and name in _FIXED:
            raise ValueError(f"DataLoader: {name} cannot be set afterwards; make a new loader")
        if name == "multiprocessing_context" and isinstance(value, str):
            value = multiprocessing.get_context(value)
        super().__setattr__(name, value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Earlier releases kept no kind.
        vars(self)["_dataset_kind"] = int(isinstance(state.get("dataset"), IterableDataset))
        vars(self).update(state)

    @property
    def _auto_collation(self) -> bool:
        return self.batch_sampler is not None

    @property
    def _index_sampler(self) -> Any:
        return self.batch_sampler if self._auto_collation else self.sampler

    def __len__(self) -> int:
        return count_epoch(self._dataset_kind, self.dataset, self._index_sampler)

    def _get_iterator(self) -> _BaseDataLoaderIter:
        if self.num_workers:
            return _MultiProcessingDataLoaderIter(self)
        return _SingleProcessDataLoaderIter(self)

    def __iter__(self) -> Iterator[Any]:
        if not (self.persistent_workers and self.num_workers):
            return self._get_iterator()
        if self._iterator is None:
            self._iterator = self._get_iterator()
        else:
            self._iterator._reset(self)
        epoch: Iterator[Any] = self._iterator
        return epoch
