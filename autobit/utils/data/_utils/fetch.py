"""From a sampler's indices to a batch, in whichever process does the loading."""

from __future__ import annotations

import operator
from collections.abc import Callable
from itertools import islice
from typing import Any, NamedTuple

import numpy as np

from autobit.core.base import wrap
from autobit.core.deferring import aside
from autobit.ops.indexing.primitives import INDEX
from autobit.ops.random.generator import Generator
from autobit.tensor import Tensor
from autobit.utils.data._utils.collate import (
    collate_tensor_fn,
    default_collate,
    default_collate_fn_map,
)
from autobit.utils.data.dataset import Subset, TensorDataset, samples_at
from autobit.utils.data.graph_settings import apply_random_seed


class Exhausted(StopIteration):
    """A stream has ended. Unlike a dataset's own StopIteration, this is no fault."""


def _reads_like(dataset: Any, kind: type) -> bool:
    """Whether the dataset is of this kind, and not of a subclass that changes the samples."""
    return all(
        getattr(type(dataset), name, None) is getattr(kind, name, None)
        for name in ("__getitem__", "__getitems__")
    )


def _gathered(dataset: Any, indices: Any) -> list[Tensor] | None:
    """The batch from one gather for each tensor, if the dataset is just rows of tensors."""
    if default_collate_fn_map.get(Tensor) is not collate_tensor_fn:
        return None
    choices = []
    while _reads_like(dataset, Subset):
        choices.append(dataset.indices)
        dataset = dataset.dataset
    if not _reads_like(dataset, TensorDataset):
        return None
    try:
        rows = list(map(operator.index, indices))
    except TypeError:
        return None
    for chosen in choices:
        rows = chosen[rows].tolist() if isinstance(chosen, Tensor) else [chosen[n] for n in rows]
    try:
        index = wrap(np.array(rows, np.int64))
    except (OverflowError, TypeError, ValueError):
        return None
    batch = [INDEX(x, index, blame="index", wraps=True) for x in dataset.tensors]
    return [x if x._layout.is_contiguous else x.contiguous() for x in batch]


class _BaseDatasetFetcher:
    """Makes the batches of a dataset. Without `auto_collation`, each is a single sample."""

    def __init__(
        self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool
    ) -> None:
        self.dataset, self.auto_collation = dataset, auto_collation
        self.collate_fn, self.drop_last = collate_fn, drop_last

    def fetch(self, possibly_batched_index: Any) -> Any:
        # A sample's ops are few and often random, so following them would not repay.
        return aside(self._fetch, possibly_batched_index)

    def _fetch(self, indices: Any) -> Any:
        raise NotImplementedError


class _MapDatasetFetcher(_BaseDatasetFetcher):
    def _fetch(self, indices: Any) -> Any:
        if not self.auto_collation:
            return self.collate_fn(self.dataset[indices])
        batch = _gathered(self.dataset, indices) if self.collate_fn is default_collate else None
        return self.collate_fn(samples_at(self.dataset, indices)) if batch is None else batch


class _IterableDatasetFetcher(_BaseDatasetFetcher):
    def __init__(
        self, dataset: Any, auto_collation: bool, collate_fn: Callable[[Any], Any], drop_last: bool
    ) -> None:
        super().__init__(dataset, auto_collation, collate_fn, drop_last)
        self.dataset_iter, self.ended = aside(iter, dataset), False

    def _fetch(self, indices: Any) -> Any:
        size = len(indices) if self.auto_collation else 1
        samples = [] if self.ended else list(islice(self.dataset_iter, size))
        self.ended = len(samples) < size
        if not samples or (self.ended and self.drop_last):
            raise Exhausted
        return self.collate_fn(samples if self.auto_collation else samples[0])


class _DatasetKind:
    """Whether a dataset is read by index, or as a stream."""

    Map, Iterable = 0, 1

    @staticmethod
    def create_fetcher(
        kind: int,
        dataset: Any,
        auto_collation: bool,
        collate_fn: Callable[[Any], Any],
        drop_last: bool,
    ) -> _BaseDatasetFetcher:
        """What makes the batches of one epoch."""
        fetcher = _MapDatasetFetcher if kind == _DatasetKind.Map else _IterableDatasetFetcher
        return fetcher(dataset, auto_collation, collate_fn, drop_last)


class Recipe(NamedTuple):
    """The arguments of `create_fetcher`, which a worker gets once."""

    kind: int
    dataset: Any
    auto_collation: bool
    collate_fn: Callable[[Any], Any]
    drop_last: bool

    def start_epoch(self, pipe_seed: int | None) -> _BaseDatasetFetcher:
        if pipe_seed is not None:
            apply_random_seed(self.dataset, Generator().manual_seed(pipe_seed))
        return _DatasetKind.create_fetcher(*self)
