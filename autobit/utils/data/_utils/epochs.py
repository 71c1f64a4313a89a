"""A loader's iterators. They hold no loader, so that dropping one stops its workers."""

from __future__ import annotations

import multiprocessing
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any

from autobit.ops.random.from_shapes import new_seed
from autobit.ops.random.generator import follows_pytorch
from autobit.utils.data._utils.fetch import Exhausted, Recipe, _DatasetKind
from autobit.utils.data._utils.pool import Pool
from autobit.utils.data._utils.worker import Epoch, Failure
from autobit.utils.data.datapipes.datapipe import IterDataPipe
from autobit.utils.data.sampler import BatchSampler, count_batches


def count_epoch(kind: int, dataset: Any, index_sampler: Any) -> int:
    """The batches of one pass."""
    if kind == _DatasetKind.Map:
        return len(index_sampler)
    if not isinstance(index_sampler, BatchSampler):
        return len(dataset)
    return count_batches(len(dataset), index_sampler.batch_size, index_sampler.drop_last)


class _BaseDataLoaderIter(Iterator[Any]):
    """One pass over a loader. After a batch has raised, it goes on with the next."""

    def __init__(self, loader: Any) -> None:
        self._dataset, self._dataset_kind = loader.dataset, loader._dataset_kind
        self._auto_collation, self._index_sampler = loader._auto_collation, loader._index_sampler
        self._collate_fn, self._drop_last = loader.collate_fn, loader.drop_last
        self._num_workers, self._timeout = loader.num_workers, loader.timeout
        self._persistent_workers, self._pin_memory = loader.persistent_workers, False
        self._num_yielded, self._shared_seed = 0, self._seed_for_pipes(loader)
        # A sampler may draw as it starts, so the order of these two decides what a seed gives.
        self._as_pytorch = follows_pytorch("DataLoader", loader.generator)
        if self._as_pytorch:
            self._sampler_iter = iter(self._index_sampler)
        # Drawn with or without workers, so that their number does not change the shuffle.
        self._base_seed = new_seed("DataLoader", loader.generator)
        if not self._as_pytorch:
            self._sampler_iter = iter(self._index_sampler)

    def _seed_for_pipes(self, loader: Any) -> int | None:
        is_pipe = isinstance(self._dataset, IterDataPipe)
        return new_seed("DataLoader", loader.generator) if is_pipe else None

    @property
    def _recipe(self) -> Recipe:
        kind, dataset = self._dataset_kind, self._dataset
        return Recipe(kind, dataset, self._auto_collation, self._collate_fn, self._drop_last)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        self._sampler_iter = iter(self._index_sampler)
        self._num_yielded, self._shared_seed = 0, self._seed_for_pipes(loader)

    def _next_index(self) -> Any:
        return next(self._sampler_iter)

    def _next_data(self) -> Any:
        raise NotImplementedError(f"{type(self).__name__} has no _next_data; define one")

    def __next__(self) -> Any:
        batch = self._next_data()
        self._num_yielded += 1
        return batch

    def __len__(self) -> int:
        return count_epoch(self._dataset_kind, self._dataset, self._index_sampler)


class _SingleProcessDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._dataset_fetcher = self._recipe.start_epoch(self._shared_seed)

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        super()._reset(loader, first_iter)
        self._dataset_fetcher = self._recipe.start_epoch(self._shared_seed)

    def _next_data(self) -> Any:
        return self._dataset_fetcher.fetch(self._next_index())


class _MultiProcessingDataLoaderIter(_BaseDataLoaderIter):
    def __init__(self, loader: Any) -> None:
        super().__init__(loader)
        self._prefetch_factor = loader.prefetch_factor or 2
        self._in_order = getattr(loader, "in_order", True)
        self._start_workers(loader)
        if self._as_pytorch:
            self._reset(loader, first_iter=True)  # which starts the sampler a second time
        else:
            self._start_epoch()

    def _start_workers(self, loader: Any) -> None:
        context, init = loader.multiprocessing_context or multiprocessing, loader.worker_init_fn
        self._pool = Pool(context, self._num_workers, self._recipe, self._base_seed, init)
        self._workers = [worker.process for worker in self._pool.workers]

    def _shutdown_workers(self) -> None:
        self._pool.stop()

    def _reset(self, loader: Any, first_iter: bool = False) -> None:
        has_stopped = not self._pool.stop.alive
        # autobit's own stream has always spent a seed on each epoch.
        if has_stopped or not self._as_pytorch:
            self._base_seed = new_seed("DataLoader", loader.generator)
        if has_stopped:
            self._start_workers(loader)
        first_seed = self._shared_seed
        super()._reset(loader, first_iter)
        if first_iter:
            self._shared_seed = first_seed
        self._start_epoch()

    def _start_epoch(self) -> None:
        self._pool.epoch = Epoch(self._pool.epoch.number + 1, self._shared_seed)
        self._owing: deque[int] = deque()  # the worker of each open task, oldest first
        for number in [*range(self._num_workers)] * self._prefetch_factor:
            self._assign(number)

    def _assign(self, number: int) -> None:
        for indices in islice(self._sampler_iter, 1):
            self._pool.send(number, indices)
            self._owing.append(number)

    def _next_data(self) -> Any:
        while self._owing:
            if not self._pool.stop.alive:
                raise RuntimeError(
                    "DataLoader: the workers of this iterator have stopped; "
                    "call iter() on the loader again"
                )
            among = [self._owing[0]] if self._in_order else self._owing
            number, answer = self._pool.receive(among, self._timeout)
            self._owing.remove(number)
            if answer is not Exhausted:
                self._assign(number)
                if isinstance(answer, Failure):
                    raise answer.exception()
                return answer
        if not self._persistent_workers:
            self._shutdown_workers()
        raise StopIteration
