"""The steps of a stream."""

from __future__ import annotations

import copy
import random
from collections.abc import Callable, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from autobit.ops.random.from_shapes import new_seed
from autobit.utils.data._utils.collate import default_collate
from autobit.utils.data.datapipes.datapipe import DataChunk, IterDataPipe, functional_datapipe
from autobit.utils.data.sampler import batches_of, check_count, count_batches

__all__ = [
    "Batcher",
    "Collator",
    "Concater",
    "Filter",
    "IterableWrapper",
    "Mapper",
    "ShardingFilter",
    "Shuffler",
    "UnBatcher",
    "Zipper",
]


def _arguments(item: Any, columns: Any) -> list[Any]:
    if columns is None:
        return [item]
    return [item[x] for x in columns] if isinstance(columns, (list, tuple)) else [item[columns]]


class IterableWrapper(IterDataPipe[Any]):
    """The items of any iterable. With `deepcopy`, later steps cannot change the originals."""

    def __init__(self, iterable: Any, deepcopy: bool = True) -> None:
        self.iterable, self.deepcopy = iterable, deepcopy

    def __iter__(self) -> Iterator[Any]:
        is_copied = self.deepcopy and not isinstance(self.iterable, Iterator)
        yield from copy.deepcopy(self.iterable) if is_copied else self.iterable

    def __len__(self) -> int:
        return len(self.iterable)


@functional_datapipe("map")
class Mapper(IterDataPipe[Any]):
    """`fn` of each item, or of its `input_col`, whose place or `output_col` the result then takes.

    An `output_col` of -1 appends it to a list or a tuple.
    """

    def __init__(
        self, datapipe: Any, fn: Callable[..., Any], input_col: Any = None, output_col: Any = None
    ) -> None:
        if isinstance(output_col, (list, tuple)) and len(output_col) == 1:
            (output_col,) = output_col
        if output_col is not None and (input_col is None or isinstance(output_col, (list, tuple))):
            raise ValueError(f"Mapper: output_col is {output_col!r}; pass one, and an input_col")
        self.datapipe, self.fn = datapipe, fn
        self.input_col, self.output_col = input_col, output_col

    def _apply_fn(self, item: Any) -> Any:
        result = self.fn(*_arguments(item, self.input_col))
        if self.input_col is None:
            return result
        row = list(item) if isinstance(item, tuple) else item
        if self.output_col is None:
            is_many = isinstance(self.input_col, (list, tuple))
            first, *others = self.input_col if is_many else [self.input_col]
            row[first] = result
            for column in sorted(others, reverse=True):
                del row[column]
        elif self.output_col == -1 and isinstance(row, list):
            row.append(result)
        else:
            row[self.output_col] = result
        return tuple(row) if isinstance(item, tuple) else row

    def __iter__(self) -> Iterator[Any]:
        return map(self._apply_fn, self.datapipe)

    def __len__(self) -> int:
        return len(self.datapipe)


@functional_datapipe("collate")
class Collator(Mapper):
    """Each list of samples as one batch."""

    def __init__(
        self,
        datapipe: Any,
        conversion: Callable[..., Any] = default_collate,
        collate_fn: Callable[..., Any] | None = None,
    ) -> None:
        super().__init__(datapipe, collate_fn or conversion)


@functional_datapipe("filter")
class Filter(IterDataPipe[Any]):
    """The items for which `filter_fn` holds, of the item or of its `input_col`."""

    def __init__(self, datapipe: Any, filter_fn: Callable[..., Any], input_col: Any = None) -> None:
        self.datapipe, self.filter_fn, self.input_col = datapipe, filter_fn, input_col

    def __iter__(self) -> Iterator[Any]:
        return (x for x in self.datapipe if self.filter_fn(*_arguments(x, self.input_col)))


@functional_datapipe("batch")
class Batcher(IterDataPipe[Any]):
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

    def __iter__(self) -> Iterator[Any]:
        return map(self.wrapper_class, batches_of(self.datapipe, self.batch_size, self.drop_last))

    def __len__(self) -> int:
        return count_batches(len(self.datapipe), self.batch_size, self.drop_last)


@functional_datapipe("unbatch")
class UnBatcher(IterDataPipe[Any]):
    """The items inside so many levels of lists; with -1, inside all."""

    def __init__(self, datapipe: Any, unbatch_level: int = 1) -> None:
        if unbatch_level < -1:
            raise ValueError(f"UnBatcher: unbatch_level is {unbatch_level}; pass -1 or more")
        self.datapipe, self.unbatch_level = datapipe, unbatch_level

    def _inside(self, items: Iterable[Any], levels: int) -> Iterator[Any]:
        for item in items:
            if levels and isinstance(item, list):
                yield from self._inside(item, levels - 1)
            elif levels > 0:
                raise IndexError(f"UnBatcher: {item!r} is no batch; lower unbatch_level")
            else:
                yield item

    def __iter__(self) -> Iterator[Any]:
        return self._inside(self.datapipe, self.unbatch_level)


@functional_datapipe("shuffle")
class Shuffler(IterDataPipe[Any]):
    """The items in a random order, each picked from a buffer of the next `buffer_size`."""

    def __init__(self, datapipe: Any, *, buffer_size: int = 10000, unbatch_level: int = 0) -> None:
        check_count("Shuffler", "buffer_size", buffer_size)
        self.datapipe = UnBatcher(datapipe, unbatch_level) if unbatch_level else datapipe
        self.buffer_size, self._enabled = buffer_size, True
        self._seed: int | None = None

    def set_shuffle(self, shuffle: bool = True) -> Shuffler:
        """Switch it on or off."""
        self._enabled = shuffle
        return self

    def set_seed(self, seed: int) -> Shuffler:
        """Choose the order of the next pass."""
        self._seed = seed
        return self

    def __iter__(self) -> Iterator[Any]:
        if not self._enabled:
            yield from self.datapipe
            return
        seed, self._seed = self._seed, None
        pick = random.Random(new_seed("Shuffler", None) if seed is None else seed).randrange
        items = iter(self.datapipe)
        buffer = list(islice(items, self.buffer_size))
        for item in items:
            yield buffer[place := pick(len(buffer))]
            buffer[place] = item
        while buffer:
            yield buffer.pop(pick(len(buffer)))

    def __len__(self) -> int:
        return len(self.datapipe)


@functional_datapipe("sharding_filter")
class ShardingFilter(IterDataPipe[Any]):
    """In a loader's worker, that worker's share of the items."""

    def __init__(self, source_datapipe: Any) -> None:
        self.source_datapipe, self.num_of_instances, self.instance_id = source_datapipe, 1, 0

    def apply_sharding(self, num_of_instances: int, instance_id: int) -> None:
        """Keep every `num_of_instances`-th item of the present share, from `instance_id` on."""
        if not 0 <= instance_id < num_of_instances:
            raise ValueError(
                f"apply_sharding: instance_id is {instance_id}; pass one in [0, {num_of_instances})"
            )
        self.instance_id += self.num_of_instances * instance_id
        self.num_of_instances *= num_of_instances

    def __iter__(self) -> Iterator[Any]:
        return islice(self.source_datapipe, self.instance_id, None, self.num_of_instances)

    def __len__(self) -> int:
        return len(range(self.instance_id, len(self.source_datapipe), self.num_of_instances))


@functional_datapipe("concat")
class Concater(IterDataPipe[Any]):
    """Streams, one after the other."""

    def __init__(self, *datapipes: Any) -> None:
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[Any]:
        return chain.from_iterable(self.datapipes)

    def __len__(self) -> int:
        return sum(map(len, self.datapipes))


@functional_datapipe("zip")
class Zipper(IterDataPipe[Any]):
    """Tuples with an item of each stream, until one ends."""

    def __init__(self, *datapipes: Any) -> None:
        self.datapipes = datapipes

    def __iter__(self) -> Iterator[Any]:
        return zip(*self.datapipes)

    def __len__(self) -> int:
        return min(map(len, self.datapipes))
