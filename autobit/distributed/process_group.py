"""The ranks of a job, and the arrays that pass between them through MPI.

Note [Ranks agree first]
MPI pairs calls by their order alone: ranks that disagree get garbage, or wait for ever. So before
each transfer the ranks compare a digest of what each is about to do. That is also the only place
where one rank waits for another, so the timeout and the news that a rank has exited belong there.
"""

from __future__ import annotations

import enum
import hashlib
import itertools
import math
import os
import time
from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.core.system import SYSTEM

# The name of a call, and then whatever else must be the same on every rank.
Intent = tuple[str, ...]

_EXIT: Intent = ("has exited",)
_SECONDS_OF_SPINNING, _LONGEST_NAP = 0.02, 0.005


class ReduceOp(enum.Enum):
    """How `all_reduce` and `reduce` combine the values of the ranks."""

    SUM = enum.auto()
    AVG = enum.auto()
    PRODUCT = enum.auto()
    MIN = enum.auto()
    MAX = enum.auto()
    BAND = enum.auto()
    BOR = enum.auto()
    BXOR = enum.auto()


def _bytes_of(array: Array) -> Array:
    return array.reshape(-1).view(np.uint8)


def _disagreement(intents: list[Intent]) -> str:
    rank = next(n for n, intent in enumerate(intents) if intent != intents[0])
    if _EXIT in intents:
        waiting = next(intent for intent in intents if intent != _EXIT)
        return (
            f"{waiting[0]}: rank {intents.index(_EXIT)} has exited; see its error if it failed, "
            "and otherwise give every rank as many steps, as DistributedSampler does"
        )
    pairs = itertools.zip_longest(intents[0], intents[rank], fillvalue="nothing more")
    first, other = next(pair for pair in pairs if pair[0] != pair[1])
    return (
        f"{intents[0][0]}: the ranks disagree, as rank 0 has {first} where rank {rank} has "
        f"{other}; make the same calls on every rank, in one order, with equal shapes and dtypes"
    )


class ProcessGroup:
    """All the ranks of the job. `init_process_group` makes it, and it is `group.WORLD`."""

    def __init__(self, communicator: Any) -> None:
        self._communicator, self._pid = communicator, os.getpid()
        self._rank: int = communicator.Get_rank()
        self._size: int = communicator.Get_size()
        self._timeout: float | None = None  # in seconds; None while it is not initialised
        self._unfinished: Any = None

    def rank(self) -> int:
        """The number of this process, from 0."""
        return self._rank

    def size(self) -> int:
        """The number of processes."""
        return self._size

    def _agree(self, intent: Intent) -> None:
        """Wait for the other ranks, and raise on all of them unless they intend the same."""
        if self._timeout is None:
            raise RuntimeError(f"{intent[0]}: the process group was destroyed; initialise it again")
        if self._pid != os.getpid():
            raise RuntimeError(f"{intent[0]}: this is a forked worker; call it in the rank itself")
        if intents := self._intents_if_different(intent, self._timeout):
            raise RuntimeError(_disagreement(intents))

    def _intents_if_different(self, intent: Intent, timeout: float) -> list[Intent]:
        if self._unfinished is not None:
            raise RuntimeError(
                f"{intent[0]}: an earlier collective timed out, was interrupted or runs in another "
                "thread; call collectives from one thread, and restart a job that has timed out"
            )
        digest = hashlib.blake2b(repr(intent).encode(), digest_size=16).digest()
        digests = bytearray(len(digest) * self._size)
        request = self._unfinished = self._communicator.Iallgather(digest, digests)
        start = time.monotonic()
        while not request.Test():
            waited = time.monotonic() - start
            if waited > timeout:
                raise RuntimeError(
                    f"{intent[0]}: rank {self._rank} timed out after waiting {timeout:g} s for the "
                    "others; call it on every rank, or give init_process_group a longer timeout"
                )
            if waited < _SECONDS_OF_SPINNING:
                SYSTEM.yield_core()
            else:
                time.sleep(min(waited / 100, _LONGEST_NAP))
        intents = [] if digests == digest * self._size else self._communicator.allgather(intent)
        self._unfinished = None
        return intents

    def _leave(self) -> None:
        """Answer each further collective of the others with this rank's exit, until they exit."""
        while self._intents_if_different(_EXIT, math.inf):
            pass

    # The arrays of a transfer are in C order, and the ranks have agreed on their shape and dtype.

    def _sum(self, array: Array) -> Array:
        total = np.empty_like(array)
        self._communicator.Allreduce(array, total)
        return total

    def _broadcast(self, array: Array, source: int) -> Array:
        copy = array.copy()
        self._communicator.Bcast(_bytes_of(copy), source)
        return copy

    def _stack(self, array: Array) -> Array:
        stacked = np.empty((self._size, *array.shape), array.dtype)
        self._communicator.Allgather(_bytes_of(array), _bytes_of(stacked))
        return stacked
