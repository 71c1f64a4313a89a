"""The steps of a dataset with indices."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from autobit.utils.data.datapipes.datapipe import DataChunk, MapDataPipe, functional_datapipe
from autobit.utils.data.dataset import ConcatDataset
from autobit.utils.data.sampler import check_count, count_batches

__all__ = ["Batcher", "Concater", "Mapper", "SequenceWrapper", "Zipper"]


class SequenceWrapper(MapDataPipe[Any]):
    """A sequence or a mapping. With `deepcopy`, later steps cannot change the original."""

    def __init__(self, sequence: Any, deepcopy: bool = True) -> None:
        self.sequence = copy.deepcopy(sequence) if deepcopy else sequence

    def __getitem__(self, index: Any) -> Any:
        return self.sequence[index]

    def __len__(self) -> int:
        return len(self.sequence)


@functional_datapipe("map")
class Mapper(MapDataPipe[Any]):
    """`fn` of each item."""

    def __init__(self, datapipe: Any, fn: Callable[[Any], Any]) -> None:
        self.datapipe, self.fn = datapipe, fn

    def __getitem__(self, index: Any) -> Any:
        return self.fn(self.datapipe[index])

    def __len__(self) -> int:
        return len(self.datapipe)


@functional_datapipe("batch")
class Batcher(MapDataPipe[Any]):
    """`wrapper_class` of each `batch_size` items. The last batch is shorter, or dropped."""

    def __init__(
        self,
        datapipe: Any,
        batch_size: int,
        drop_last: bool = False,
        wrapper_class: Callable[[list[Any]], Any] = DataChunk,
    ) -> None:
        check_count("Batcher", "batch_size", batch_size)
        self.datapipe, self.batch_size = datapipe, batch_size
        self.drop_last, self.wrapper_class = drop_last, wrapper_class

    def __getitem__(self, index: Any) -> Any:
        start = range(len(self))[index] * self.batch_size
        stop = min(start + self.batch_size, len(self.datapipe))
        return self.wrapper_class([self.datapipe[n] for n in range(start, stop)])

    def __len__(self) -> int:
        return count_batches(len(self.datapipe), self.batch_size, self.drop_last)


@functional_datapipe("concat")
class Concater(ConcatDataset[Any], MapDataPipe[Any]):
    """Pipes end to end."""

    def __init__(self, *datapipes: Any) -> None:
        super().__init__(datapipes)
        self.datapipes = datapipes


@functional_datapipe("zip")
class Zipper(MapDataPipe[Any]):
    """Tuples with an item of each pipe, as far as the shortest goes."""

    def __init__(self, *datapipes: Any) -> None:
        self.datapipes = datapipes

    def __getitem__(self, index: Any) -> Any:
        return tuple([pipe[index] for pipe in self.datapipes])

    def __len__(self) -> int:
        return min(map(len, self.datapipes))
