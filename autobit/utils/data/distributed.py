"""One share of a dataset, for each of several processes."""

from __future__ import annotations

from collections.abc import Iterator, Sized
from itertools import cycle, islice

from autobit.core.device import CPU
from autobit.distributed.job import group_for
from autobit.ops.random.from_shapes import randperm
from autobit.ops.random.generator import Generator
from autobit.utils.data.sampler import Sampler, count_batches

__all__ = ["DistributedSampler"]


class DistributedSampler(Sampler[int]):
    """Every `num_replicas`-th index, from `rank` on. Indices repeat to make the shares equal.

    By default `num_replicas` and `rank` are those of the process group. Call `set_epoch` before
    each epoch, or every epoch has the same order.
    """

    def __init__(
        self,
        dataset: Sized,
        num_replicas: int | None = None,
        rank: int | None = None,
        shuffle: bool = True,
        seed: int = 0,
        drop_last: bool = False,
    ) -> None:
        if num_replicas is None:
            num_replicas = group_for("DistributedSampler", None).size()
        if rank is None:
            rank = group_for("DistributedSampler", None).rank()
        if not 0 <= rank < num_replicas:
            raise ValueError(f"DistributedSampler: rank is {rank}; pass one in [0, {num_replicas})")
        self.dataset, self.num_replicas, self.rank = dataset, num_replicas, rank
        self.shuffle, self.seed, self.drop_last, self.epoch = shuffle, seed, drop_last, 0
        self.num_samples = count_batches(len(dataset), num_replicas, drop_last)
        self.total_size = self.num_samples * num_replicas

    def set_epoch(self, epoch: int) -> None:
        """Choose the shuffle, which is the same in every process for one epoch."""
        self.epoch = epoch

    def __iter__(self) -> Iterator[int]:
        size, generator = len(self.dataset), Generator().manual_seed(self.seed + self.epoch)
        order = (
            randperm(size, generator=generator, device=CPU).tolist()
            if self.shuffle
            else range(size)
        )
        return islice(cycle(order), self.rank, self.total_size, self.num_replicas)

    def __len__(self) -> int:
        return self.num_samples
