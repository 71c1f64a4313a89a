"""What runs in a worker process.

A task is `(epoch, indices)`, or None to stop, and its answer is `(epoch, batch)`. Threads keep both
pipes moving, so that neither side ever blocks the other with a long message.
"""

from __future__ import annotations

import contextlib
import multiprocessing
import pickle
import random
import signal
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection, wait
from queue import SimpleQueue
from typing import Any, NamedTuple

import numpy as np

from autobit.core.layout import Array
from autobit.core.threads import set_num_threads
from autobit.ops.random.generator import follow_pytorch, manual_seed
from autobit.utils.data._utils.fetch import Exhausted, Recipe
from autobit.utils.data.graph_settings import apply_sharding


class WorkerInfo(NamedTuple):
    """Which of a loader's workers this is, its seed, and its copy of the dataset."""

    id: int
    num_workers: int
    seed: int
    dataset: Any


class Epoch(NamedTuple):
    number: int
    pipe_seed: int | None  # with which a data pipe shuffles alike in all workers


_info: WorkerInfo | None = None


def get_worker_info() -> WorkerInfo | None:
    """In a loader's worker, its `id`, `num_workers`, `seed` and `dataset`. Elsewhere None."""
    return _info


class _Verbatim(str):
    """A KeyError shows the repr of its message, which would put a traceback on one line."""

    __repr__ = str.__str__


class Failure:
    """An exception, in a form that always survives the way to the main process."""

    def __init__(self, error: BaseException, worker: int) -> None:
        trace = "".join(traceback.format_exception(error))
        self.message = f"DataLoader: worker {worker} raised {type(error).__name__}:\n{trace}"
        # A StopIteration would silently end the caller's loop.
        kind = RuntimeError if isinstance(error, StopIteration) else type(error)
        try:
            self.kind = pickle.dumps(kind)
        except Exception:
            self.kind = pickle.dumps(RuntimeError)

    def exception(self) -> BaseException:
        try:
            return pickle.loads(self.kind)(_Verbatim(self.message))
        except Exception:
            return RuntimeError(self.message)


def _listen(pipe: Connection, tasks: SimpleQueue[Any], stop: threading.Event) -> None:
    parent: Any = multiprocessing.parent_process()
    try:
        with contextlib.suppress(EOFError, OSError):
            while pipe in wait([pipe, parent.sentinel]) and (task := pipe.recv()) is not None:
                tasks.put(task)
    finally:
        stop.set()
        tasks.put(None)


def _answer(pipe: Connection, answers: SimpleQueue[bytes]) -> None:
    with contextlib.suppress(OSError):
        while True:
            pipe.send_bytes(answers.get())


def _generate_state(base_seed: int, worker_id: int) -> Array:
    """The seed that PyTorch gives NumPy in a worker."""
    high, low = divmod(base_seed, 2**32)
    return np.random.SeedSequence([worker_id, low, high, 0]).generate_state(4)


def _settle(
    info: WorkerInfo, init: Callable[[int], Any] | None, as_pytorch: bool
) -> Failure | None:
    global _info
    _info = info
    # Ctrl-C reaches the whole process group; the main process reports it and stops the workers.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    set_num_threads(1)
    if as_pytorch:
        follow_pytorch()  # a spawned process has started afresh
    manual_seed(info.seed)
    random.seed(info.seed)
    # Given the same words, NumPy and `random` would run the same Mersenne Twister.
    own = np.random.SeedSequence(info.seed).generate_state(4)
    np.random.seed(_generate_state(info.seed - info.id, info.id) if as_pytorch else own)
    try:
        apply_sharding(info.dataset, info.num_workers, info.id)
        if init is not None:
            init(info.id)
    except Exception as error:
        return Failure(error, info.id)
    return None


def work(
    pipe: Connection,
    recipe: Recipe,
    info: WorkerInfo,
    init: Callable[[int], Any] | None,
    as_pytorch: bool,
) -> None:
    tasks: SimpleQueue[Any] = SimpleQueue()
    answers: SimpleQueue[bytes] = SimpleQueue()
    stop = threading.Event()
    threading.Thread(target=_listen, args=(pipe, tasks, stop), daemon=True).start()
    threading.Thread(target=_answer, args=(pipe, answers), daemon=True).start()
    failure, current_epoch = _settle(info, init, as_pytorch), None
    while (task := tasks.get()) is not None and not stop.is_set():
        epoch, indices = task
        try:
            if epoch != current_epoch and not failure:
                fetcher, current_epoch = recipe.start_epoch(epoch.pipe_seed), epoch
            answers.put(pickle.dumps((epoch, failure or fetcher.fetch(indices)), protocol=5))
        except Exhausted:
            answers.put(pickle.dumps((epoch, Exhausted)))
        except Exception as error:
            answers.put(pickle.dumps((epoch, Failure(error, info.id))))
