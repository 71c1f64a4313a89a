"""Batches of a dataset, made in this process or ahead of time in others."""

from __future__ import annotations

import multiprocessing
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice, repeat
from typing import Any, Generic, TypeVar

from autobit.ops.random.from_shapes import new_seed
from autobit.ops.random.generator import Generator
from autobit.utils.data._utils.collate import default_collate, default_convert
from autobit.utils.data._utils.fetch import Exhausted, Fetcher
from autobit.utils.data._utils.pool import Pool
from autobit.utils.data._utils.worker import Failure, get_worker_info
from autobit.utils.data.dataset import Dataset, IterableDataset
from autobit.utils.data.sampler import (
    BatchSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
    count_batches,
)

__all__ = [
    "DataLoader",
    "Dataset",
    "Sampler",
    "default_collate",
    "default_convert",
    "get_worker_info",
]

T_co = TypeVar("T_co", covariant=True)

# The samplers are built from these, so a later change would have no effect.
_FIXED = {"batch_sampler", "batch_size", "dataset", "drop_last", "persistent_workers", "sampler"}


def _refuse(condition: object, problem: str) -> None:
    if condition:
        raise ValueError(f"DataLoader: {problem}")


class DataLoader(Generic[T_co]):
    """The batches of a dataset, in the order of a sampler. Each iteration is one epoch.

    `collate_fn` makes a batch from a list of samples; with `batch_size=None` it gets each sample
    alone. A `TensorDataset`, or a `Subset` of one, is batched with one gather for each tensor.

    With `num_workers`, so many processes each keep `prefetch_factor` batches ready, which arrive in
    the same order as without them unless `in_order` is off. Each worker seeds autobit, `random` and
    NumPy with a seed of its own, drawn from `generator`, and then calls `worker_init_fn(id)`.
    `pin_memory` has no effect, since there is no accelerator to copy to.
    """

    _built = False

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
            sampler = repeat(None)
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
        if isinstance(multiprocessing_context, str):
            multiprocessing_context = multiprocessing.get_context(multiprocessing_context)

        self.dataset, self.sampler, self.batch_sampler = dataset, sampler, batch_sampler
        self.batch_size, self.drop_last, self.collate_fn = batch_size, drop_last, collate_fn
        self.num_workers, self.persistent_workers = num_workers, persistent_workers
        self.prefetch_factor = (prefetch_factor or 2) if num_workers else None
        self.timeout, self.in_order, self.generator = timeout, in_order, generator
        self.worker_init_fn, self.multiprocessing_context = worker_init_fn, multiprocessing_context
        self.pin_memory, self.pin_memory_device = pin_memory, pin_memory_device
        self._pool: Pool | None = None
        self._built = True

    def __setattr__(self, name: str, value: Any) -> None:
        if self._built and name in _FIXED:
            raise ValueError(f"DataLoader: {name} cannot be set afterwards; make a new loader")
        super().__setattr__(name, value)

    @property
    def _tasks(self) -> Any:
        return self.sampler if self.batch_sampler is None else self.batch_sampler

    def __len__(self) -> int:
        if not isinstance(self.dataset, IterableDataset):
            return len(self._tasks)
        samples = len(self.dataset)  # type: ignore[arg-type]
        return count_batches(samples, self.batch_size or 1, self.drop_last)

    def __iter__(self) -> Iterator[Any]:
        # Drawn with or without workers, so that their number does not change the shuffle.
        seed = new_seed("DataLoader", self.generator)
        batched = self.batch_sampler is not None
        fetcher = Fetcher(self.dataset, self.collate_fn, batched, self.batch_size, self.drop_last)
        if not self.num_workers:
            return _LocalEpoch(self, fetcher)
        pool = self._pool
        if pool is None or not pool.stop.alive:
            context = self.multiprocessing_context or multiprocessing
            pool = Pool(context, self.num_workers, fetcher, seed, self.worker_init_fn)
        if self.persistent_workers:
            self._pool = pool
        return _PooledEpoch(self, pool)


class _Epoch(Iterator[Any]):
    """One pass over a loader. After a batch has raised, it goes on with the next."""

    def __init__(self, loader: DataLoader[Any]) -> None:
        self.loader, self.tasks = loader, iter(loader._tasks)

    def __len__(self) -> int:
        return len(self.loader)


class _LocalEpoch(_Epoch):
    def __init__(self, loader: DataLoader[Any], fetcher: Fetcher) -> None:
        super().__init__(loader)
        self.fetcher = fetcher

    def __next__(self) -> Any:
        batch = self.fetcher.fetch(next(self.tasks))
        if batch is Exhausted:
            raise StopIteration
        return batch


class _PooledEpoch(_Epoch):
    def __init__(self, loader: DataLoader[Any], pool: Pool) -> None:
        super().__init__(loader)
        pool.epoch += 1
        self.pool, self.epoch = pool, pool.epoch
        self.owing: deque[int] = deque()  # the worker of each open task, oldest first
        for number in [*range(len(pool.workers))] * (loader.prefetch_factor or 2):
            self._assign(number)

    def _assign(self, number: int) -> None:
        for indices in islice(self.tasks, 1):
            self.pool.send(number, indices)
            self.owing.append(number)

    def __next__(self) -> Any:
        while self.owing:
            if self.epoch != self.pool.epoch or not self.pool.stop.alive:
                raise RuntimeError(
                    "DataLoader: the workers of this iterator have stopped, or serve a newer one; "
                    "call iter() on the loader again"
                )
            among = [self.owing[0]] if self.loader.in_order else self.owing
            number, answer = self.pool.receive(among, self.loader.timeout)
            self.owing.remove(number)
            if answer is not Exhausted:
                self._assign(number)
                if isinstance(answer, Failure):
                    raise answer.exception()
                return answer
        if not self.loader.persistent_workers:
            self.pool.stop()
        raise StopIteration
