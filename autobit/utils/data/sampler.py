"""The order in which a loader reads a dataset."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence, Sized
from itertools import islice
from typing import Any, Generic, TypeVar

from autobit.core import dtypes
from autobit.core.device import CPU
from autobit.ops.creation.from_data import as_tensor
from autobit.ops.random.from_shapes import new_seed, randint, randperm
from autobit.ops.random.from_tensors import multinomial
from autobit.ops.random.generator import Generator, follows_pytorch
from autobit.tensor import Tensor

__all__ = [
    "BatchSampler",
    "RandomSampler",
    "Sampler",
    "SequentialSampler",
    "SubsetRandomSampler",
    "WeightedRandomSampler",
]

T_co = TypeVar("T_co", covariant=True)
_DRAWN_AT_ONCE = 4096  # `num_samples` may stand for "endless"


def check_count(op: str, name: str, given: Any) -> None:
    if not isinstance(given, int) or isinstance(given, bool) or given < 1:
        raise ValueError(f"{op}: {name} is {given!r}; pass a positive integer")


def _check_flag(op: str, name: str, given: Any, error: type[Exception] = ValueError) -> None:
    if not isinstance(given, bool):
        raise error(f"{op}: {name} is {given!r}; pass True or False")


def batches_of(items: Iterable[Any], size: int, drop_last: bool) -> Iterator[list[Any]]:
    remaining = iter(items)
    while len(batch := list(islice(remaining, size))) == size:
        yield batch
    if batch and not drop_last:
        yield batch


def count_batches(items: int, size: int, drop_last: bool) -> int:
    return items // size if drop_last else -(-items // size)


class Sampler(Generic[T_co]):
    """An order of indices. A subclass defines `__iter__`, and `__len__` if it can."""

    def __init__(self, data_source: Sized | None = None) -> None:
        """Older subclasses pass their dataset up, for which there is no use."""

    def __iter__(self) -> Iterator[T_co]:
        raise NotImplementedError(f"{type(self).__name__} has no __iter__; define one")


class SequentialSampler(Sampler[int]):
    """Every index, in ascending order."""

    def __init__(self, data_source: Sized) -> None:
        self.data_source = data_source

    def __iter__(self) -> Iterator[int]:
        return iter(range(len(self.data_source)))

    def __len__(self) -> int:
        return len(self.data_source)


class RandomSampler(Sampler[int]):
    """Indices in a new random order each time. Without replacement, all come before any repeats."""

    def __init__(
        self,
        data_source: Sized,
        replacement: bool = False,
        num_samples: int | None = None,
        generator: Generator | None = None,
    ) -> None:
        self.data_source, self.replacement = data_source, replacement
        self._num_samples, self.generator = num_samples, generator
        _check_flag("RandomSampler", "replacement", replacement, TypeError)
        check_count("RandomSampler", "num_samples, or the dataset's length,", self.num_samples)

    @property
    def num_samples(self) -> int:
        """How many indices one pass gives."""
        return len(self.data_source) if self._num_samples is None else self._num_samples

    def __iter__(self) -> Iterator[int]:
        size, left = len(self.data_source), self.num_samples
        if left and not size:
            raise ValueError("RandomSampler: the dataset is empty; give it samples")
        # A stream of its own keeps the order independent of what is drawn between batches.
        generator = self.generator or Generator().manual_seed(new_seed("RandomSampler", None))
        # PyTorch draws indices 32 at a time, and ends on a permutation even if it needs none of it.
        is_pytorchs = follows_pytorch("RandomSampler", generator)
        at_once = 32 if is_pytorchs else _DRAWN_AT_ONCE
        if self.replacement:
            for start in range(0, left, at_once):
                count = min(left - start, at_once)
                yield from randint(size, (count,), generator=generator, device=CPU).tolist()
        elif size:
            for start in range(0, left + is_pytorchs, size):
                yield from randperm(size, generator=generator, device=CPU)[: left - start].tolist()

    def __len__(self) -> int:
        return self.num_samples


class SubsetRandomSampler(Sampler[int]):
    """These indices, in a new random order each time."""

    def __init__(self, indices: Sequence[int], generator: Generator | None = None) -> None:
        self.indices, self.generator = indices, generator

    def __iter__(self) -> Iterator[int]:
        for position in randperm(len(self.indices), generator=self.generator, device=CPU).tolist():
            yield self.indices[position]

    def __len__(self) -> int:
        return len(self.indices)


class WeightedRandomSampler(Sampler[int]):
    """Indices drawn in proportion to their weights."""

    def __init__(
        self,
        weights: Sequence[float] | Tensor,
        num_samples: int,
        replacement: bool = True,
        generator: Generator | None = None,
    ) -> None:
        op = "WeightedRandomSampler"
        check_count(op, "num_samples", num_samples)
        _check_flag(op, "replacement", replacement)
        self.weights = as_tensor(weights, dtype=dtypes.float64, device=CPU)
        if self.weights.ndim != 1:
            raise ValueError(f"{op}: weights has shape {list(self.weights.shape)}; pass a vector")
        self.num_samples, self.replacement, self.generator = num_samples, replacement, generator

    def __iter__(self) -> Iterator[int]:
        count, generator = self.num_samples, self.generator
        yield from multinomial(self.weights, count, self.replacement, generator=generator).tolist()

    def __len__(self) -> int:
        return self.num_samples


class BatchSampler(Sampler[list[int]]):
    """Another sampler's indices, in lists of `batch_size`. The last is shorter, or dropped."""

    def __init__(self, sampler: Any, batch_size: int, drop_last: bool) -> None:
        check_count("BatchSampler", "batch_size", batch_size)
        _check_flag("BatchSampler", "drop_last", drop_last)
        self.sampler, self.batch_size, self.drop_last = sampler, batch_size, drop_last

    def __iter__(self) -> Iterator[list[int]]:
        return batches_of(self.sampler, self.batch_size, self.drop_last)

    def __len__(self) -> int:
        return count_batches(len(self.sampler), self.batch_size, self.drop_last)
