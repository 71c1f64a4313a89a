"""A loader's worker processes, as the main process sees them."""

from __future__ import annotations

import contextlib
import os
import time
import weakref
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection, wait
from typing import Any, NamedTuple

from autobit.ops.random.generator import seeds_follow_pytorch
from autobit.utils.data._utils.fetch import Recipe
from autobit.utils.data._utils.worker import Epoch, WorkerInfo, work

_GRACE_SECONDS = 2.0  # for a worker to finish its batch, before it is killed


class _Worker(NamedTuple):
    process: Any
    pipe: Connection


def _stop(workers: list[_Worker], owner: int) -> None:
    if os.getpid() != owner:  # a forked process has inherited the pool
        return
    for worker in workers:
        with contextlib.suppress(OSError):
            worker.pipe.send(None)
    deadline = time.monotonic() + _GRACE_SECONDS
    for process, pipe in workers:
        process.join(max(deadline - time.monotonic(), 0))
        if process.is_alive():
            process.kill()
            process.join()
        pipe.close()


class Pool:
    """Workers that each answer their tasks in order. They stop when the pool is dropped."""

    def __init__(
        self,
        context: Any,
        count: int,
        recipe: Recipe,
        seed: int,
        init: Callable[[int], Any] | None,
    ) -> None:
        self.workers: list[_Worker] = []
        self.epoch = Epoch(0, None)
        self.stop = weakref.finalize(self, _stop, self.workers, os.getpid())
        for number in range(count):
            ours, theirs = context.Pipe()
            info = WorkerInfo(number, count, seed + number, recipe.dataset)
            arguments = theirs, recipe, info, init, seeds_follow_pytorch()
            process = context.Process(target=work, args=arguments, daemon=True)
            with theirs:
                process.start()
            self.workers.append(_Worker(process, ours))

    def send(self, number: int, indices: Any) -> None:
        try:
            self.workers[number].pipe.send((self.epoch, indices))
        except OSError:
            raise self._death_of(number) from None

    def receive(self, among: Sequence[int], timeout: float) -> tuple[int, Any]:
        """The next answer of this epoch from any of these workers, and who gave it."""
        pipes = {self.workers[number].pipe: number for number in among}
        ends = {worker.process.sentinel: number for number, worker in enumerate(self.workers)}
        while ready := wait([*pipes, *ends], timeout or None):
            number = next((pipes[x] for x in pipes if x in ready), None)
            if number is None:
                raise self._death_of(next(ends[x] for x in ends if x in ready))
            try:
                epoch, answer = self.workers[number].pipe.recv()
            except (EOFError, ConnectionError):
                raise self._death_of(number) from None
            if epoch == self.epoch:
                return number, answer
        for worker in self.workers:
            worker.process.kill()
        self.stop()
        raise RuntimeError(
            f"DataLoader timed out after {timeout} seconds; raise timeout, or pass 0 for no limit"
        )

    def _death_of(self, number: int) -> RuntimeError:
        self.stop()
        process = self.workers[number].process
        return RuntimeError(
            f"DataLoader: worker {number} (pid {process.pid}) exited unexpectedly with code "
            f"{process.exitcode}; pass num_workers=0 to see the fault in this process"
        )
