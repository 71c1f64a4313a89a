"""Collections of samples, and ways to cut and join them."""

from __future__ import annotations

import bisect
import math
import warnings
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate, chain
from typing import Any, Generic, TypeVar

from autobit.core.base import layout_of
from autobit.core.device import CPU
from autobit.ops.random.from_shapes import randperm
from autobit.ops.random.generator import Generator
from autobit.tensor import Tensor

__all__ = [
    "ChainDataset",
    "ConcatDataset",
    "Dataset",
    "IterableDataset",
    "StackDataset",
    "Subset",
    "TensorDataset",
    "random_split",
]

T_co = TypeVar("T_co", covariant=True)


class Dataset(Generic[T_co]):
    """Samples that are looked up by index. A subclass defines `__getitem__` and `__len__`.

    If it also defines `__getitems__`, a loader asks that for all the samples of a batch at once.
    """

    def __getitem__(self, index: Any) -> T_co:
        raise NotImplementedError(f"{type(self).__name__} has no __getitem__; define one")

    def __add__(self, other: Any) -> Dataset[T_co]:
        return ConcatDataset([self, other])


class IterableDataset(Dataset[T_co], Iterable[T_co]):
    """A stream of samples. A subclass defines `__iter__`.

    Each worker of a loader runs its own copy, which can find its share with `get_worker_info`.
    """

    def __add__(self, other: Any) -> Dataset[T_co]:
        return ChainDataset([self, other])


def samples_at(dataset: Any, indices: Iterable[Any]) -> Any:
    if getattr(dataset, "__getitems__", None):
        return dataset.__getitems__(indices)
    return [dataset[index] for index in indices]


class TensorDataset(Dataset[tuple[Tensor, ...]]):
    """Tensors of one length. A sample is a tuple with a row of each."""

    def __init__(self, *tensors: Tensor) -> None:
        shapes = [list(layout_of("TensorDataset", x).shape) for x in tensors]
        if not all(shape and shape[0] == shapes[0][0] for shape in shapes):
            raise AssertionError(
                f"TensorDataset: size mismatch between tensors of shapes {shapes}; "
                "give them the same first dimension"
            )
        self.tensors = tensors

    def __getitem__(self, index: Any) -> tuple[Tensor, ...]:
        return tuple([x[index] for x in self.tensors])

    def __len__(self) -> int:
        return len(self.tensors[0])


class StackDataset(Dataset[Any]):
    """Datasets of one length, side by side. A sample is a tuple, or a dict if they are named."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        lengths = [len(dataset) for dataset in (*args, *kwargs.values())]
        if (args and kwargs) or len(set(lengths)) != 1:
            raise ValueError(
                f"StackDataset: got datasets of lengths {lengths}; pass one or more of the same "
                "length, all by position or all by name"
            )
        self.datasets = args or kwargs
        self._length = lengths[0]

    def __getitem__(self, index: Any) -> Any:
        if isinstance(self.datasets, dict):
            return {name: dataset[index] for name, dataset in self.datasets.items()}
        return tuple([dataset[index] for dataset in self.datasets])

    def __len__(self) -> int:
        return self._length


class ConcatDataset(Dataset[T_co]):
    """Datasets end to end."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not self.datasets or any(isinstance(x, IterableDataset) for x in self.datasets):
            raise AssertionError(
                "ConcatDataset: pass one or more datasets with indices; ChainDataset joins streams"
            )
        self.cumulative_sizes = list(accumulate(map(len, self.datasets)))

    def __getitem__(self, index: Any) -> T_co:
        size = len(self)
        if not -size <= index < size:
            error = ValueError if index < 0 else IndexError
            raise error(f"ConcatDataset: index {index} is out of range for {size} samples")
        index = index % size
        part = bisect.bisect_right(self.cumulative_sizes, index)
        return self.datasets[part][index - (self.cumulative_sizes[part - 1] if part else 0)]

    def __len__(self) -> int:
        return self.cumulative_sizes[-1]


class ChainDataset(IterableDataset[Any]):
    """Streams, one after the other."""

    def __init__(self, datasets: Iterable[Any]) -> None:
        self.datasets = list(datasets)
        if not all(isinstance(dataset, IterableDataset) for dataset in self.datasets):
            raise AssertionError(
                "ChainDataset: pass only IterableDatasets; ConcatDataset joins those with indices"
            )

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.datasets)

    def __len__(self) -> int:
        return sum(map(len, self.datasets))


class Subset(Dataset[T_co]):
    """The samples of a dataset at these indices."""

    def __init__(self, dataset: Any, indices: Sequence[int] | Tensor) -> None:
        self.dataset, self.indices = dataset, indices

    def __getitem__(self, index: Any) -> T_co:
        if isinstance(index, list):
            return self.dataset[[self.indices[n] for n in index]]
        return self.dataset[self.indices[index]]

    def __getitems__(self, indices: Iterable[int]) -> list[T_co]:
        if type(self).__getitem__ is not Subset.__getitem__:
            return [self[n] for n in indices]
        return samples_at(self.dataset, [self.indices[n] for n in indices])

    def __len__(self) -> int:
        return len(self.indices)


def _shares(fractions: Sequence[float], total: int) -> list[int]:
    if not all(0 <= fraction <= 1 for fraction in fractions):
        raise ValueError(f"random_split: got fractions {list(fractions)}; pass each in [0, 1]")
    lengths = [math.floor(total * fraction) for fraction in fractions]
    for n in range(total - sum(lengths)):
        lengths[n % len(lengths)] += 1
    if 0 in lengths:
        message = f"random_split: part {lengths.index(0)} is empty; give it a larger fraction"
        warnings.warn(message, stacklevel=3)
    return lengths


def random_split(
    dataset: Any, lengths: Sequence[Any], generator: Generator | None = None
) -> list[Subset[Any]]:
    """Disjoint random subsets, of these lengths or of these fractions that sum to 1."""
    total = len(dataset)
    if math.isclose(sum(lengths), 1):
        lengths = _shares(lengths, total)
    if sum(lengths) != total or min(lengths, default=0) < 0:
        raise ValueError(
            f"random_split: got lengths {list(lengths)}; pass counts that sum to the {total} "
            "samples, or fractions that sum to 1"
        )
    order = randperm(total, generator=generator, device=CPU).tolist()
    ends = accumulate(lengths)
    return [Subset(dataset, order[end - length : end]) for end, length in zip(ends, lengths)]
