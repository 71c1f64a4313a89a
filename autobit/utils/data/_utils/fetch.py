"""From a sampler's indices to a batch, in whichever process does the loading."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from autobit.core.base import wrap
from autobit.core.deferring import aside
from autobit.ops.indexing.primitives import INDEX
from autobit.tensor import Tensor
from autobit.utils.data._utils.collate import default_collate
from autobit.utils.data.dataset import IterableDataset, Subset, TensorDataset, samples_at
from autobit.utils.data.sampler import batches_of


class Exhausted:
    """Stands in for a batch once a stream has ended."""


def _reads_like(dataset: Any, kind: type) -> bool:
    """Whether the dataset is of this kind, and not of a subclass that changes the samples."""
    return all(
        getattr(type(dataset), name, None) is getattr(kind, name, None)
        for name in ("__getitem__", "__getitems__")
    )


def _gathered(dataset: Any, indices: Any) -> list[Tensor] | None:
    """The batch from one gather for each tensor, if the dataset is just rows of tensors."""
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


class Fetcher:
    """Makes the batches of a dataset. Unless it is `batched`, each is a single sample."""

    def __init__(
        self,
        dataset: Any,
        collate: Callable[[Any], Any],
        batched: bool,
        batch_size: int | None,
        drop_last: bool,
    ) -> None:
        self.dataset, self.collate, self.batched = dataset, collate, batched
        self.batch_size, self.drop_last = batch_size, drop_last
        self.is_stream = isinstance(dataset, IterableDataset)
        self.stream: Iterator[Any] | None = None

    def rewind(self) -> None:
        self.stream = None

    def fetch(self, indices: Any) -> Any:
        # A sample's ops are few and often random, so following them would not repay.
        return aside(self._fetch, indices)

    def _fetch(self, indices: Any) -> Any:
        if self.is_stream:
            return self._next_of_stream()
        if not self.batched:
            return self.collate(self.dataset[indices])
        batch = _gathered(self.dataset, indices) if self.collate is default_collate else None
        return self.collate(samples_at(self.dataset, indices)) if batch is None else batch

    def _next_of_stream(self) -> Any:
        if self.stream is None:
            size = self.batch_size
            self.stream = (
                batches_of(self.dataset, size, self.drop_last) if size else iter(self.dataset)
            )
        samples = next(self.stream, Exhausted)
        return Exhausted if samples is Exhausted else self.collate(samples)
