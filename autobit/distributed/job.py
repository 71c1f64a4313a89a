"""Joining the job that `mpiexec` started, and the process's place in it."""

from __future__ import annotations

import functools
import importlib.util
import os
from datetime import timedelta

from autobit.core.loading import load_module
from autobit.distributed import failures
from autobit.distributed.process_group import ProcessGroup

__all__ = [
    "destroy_process_group",
    "get_backend",
    "get_rank",
    "get_world_size",
    "group",
    "init_process_group",
    "is_available",
    "is_gloo_available",
    "is_initialized",
    "is_mpi_available",
    "is_nccl_available",
]

_CPU_BACKENDS = ("mpi", "gloo")
_DEFAULT_TIMEOUT = timedelta(minutes=30)


class group:
    """`group.WORLD` is the process group, or None while there is none."""

    WORLD: ProcessGroup | None = None


_groups = group  # for the functions whose parameter has that name


def is_available() -> bool:
    """Whether mpi4py and an MPI library are installed. Asking does not start MPI."""
    try:
        return importlib.util.find_spec("mpi4py.MPI") is not None
    except (ImportError, RuntimeError):
        return False


def is_mpi_available() -> bool:
    """The same as `is_available`."""
    return is_available()


def is_gloo_available() -> bool:
    """Always false. A request for "gloo" is served by MPI."""
    return False


def is_nccl_available() -> bool:
    """Always false."""
    return False


def is_initialized() -> bool:
    """Whether `init_process_group` has been called, and not undone."""
    return _groups.WORLD is not None


def group_for(op: str, group: ProcessGroup | None) -> ProcessGroup:
    """The group that a `group` argument stands for."""
    found = _groups.WORLD if group is None else group
    if found is None:
        raise ValueError(
            f"{op}: the default process group has not been initialized; call init_process_group"
        )
    if not isinstance(found, ProcessGroup):
        raise TypeError(f"{op}: group is {group!r}; pass None or group.WORLD")
    return found


@functools.cache
def _join() -> ProcessGroup:
    """MPI starts once in a process, so one group serves every initialisation."""
    try:
        mpi = load_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise RuntimeError(
            'init_process_group: MPI cannot be loaded; run pip install "autobit[mpi]" mpich'
        ) from error
    # A duplicate keeps these messages apart from the script's own use of MPI.
    world = ProcessGroup(mpi.COMM_WORLD.Dup())
    if world.size() > 1:
        failures.watch(mpi, world)
        machine = mpi.COMM_WORLD.Split_type(mpi.COMM_TYPE_SHARED)
        os.environ.setdefault("LOCAL_RANK", str(machine.Get_rank()))
        machine.Free()
    return world


failures.watch_until(lambda: _join.cache_info().currsize > 0)


def _check_backend(backend: str | None) -> None:
    """A backend is a name, or a list such as "cpu:gloo,cuda:nccl"."""
    entries = str(backend or "mpi").lower().split(",")
    if not any(entry.removeprefix("cpu:") in _CPU_BACKENDS for entry in entries):
        raise RuntimeError(
            f"init_process_group: there is no backend {backend!r}, as autobit runs on the CPU "
            'only; pass "mpi", "gloo" or None'
        )


def _check_place(world: ProcessGroup, rank: int, world_size: int) -> None:
    """Under another launcher each process would be a job of its own, and train alone."""
    places = {"WORLD_SIZE": (world_size, world.size()), "RANK": (rank, world.rank())}
    for variable, (given, actual) in places.items():
        expected = os.environ.get(variable, actual) if given == -1 else given
        if str(expected) != str(actual):
            raise RuntimeError(
                f"init_process_group: {variable.lower() if given != -1 else variable} is "
                f"{expected}, but this process is rank {world.rank()} of {world.size()}; start the "
                "job with `mpiexec -n N python script.py`, and leave rank and world_size to it"
            )


def init_process_group(
    backend: str | None = None,
    init_method: str | None = None,
    timeout: timedelta | None = None,
    world_size: int = -1,
    rank: int = -1,
    *,
    device_id: None = None,
) -> None:
    """Join the other processes that `mpiexec` started; without it, form a group of one.

    `backend` is "mpi", "gloo" or None, and MPI serves all three. The ranks meet through `mpiexec`,
    so no address in `init_method` is opened. `rank` and `world_size`, or the variables `RANK` and
    `WORLD_SIZE`, must be what `mpiexec` chose. A collective raises after waiting for `timeout`,
    by default 30 minutes. From now on a rank that fails ends the job.
    """
    if is_initialized():
        raise ValueError(
            "init_process_group: trying to initialize the default process group twice; call "
            "destroy_process_group first"
        )
    _check_backend(backend)
    timeout = _DEFAULT_TIMEOUT if timeout is None else timeout
    if not isinstance(timeout, timedelta):
        raise TypeError(f"init_process_group: timeout is {timeout!r}; pass a datetime.timedelta")
    if timeout <= timedelta(0):
        raise ValueError(f"init_process_group: timeout is {timeout}; pass a positive one")
    if device_id is not None:
        raise ValueError(f"init_process_group: device_id is {device_id!r}; pass None, for the CPU")
    world = _join()
    _check_place(world, rank, world_size)
    world._timeout = timeout.total_seconds()
    world._agree(("init_process_group",))
    _groups.WORLD = world
    if world.size() > 1:
        os.environ.update(RANK=str(world.rank()), WORLD_SIZE=str(world.size()))


def destroy_process_group(group: ProcessGroup | None = None) -> None:
    """Undo `init_process_group`. It waits for no other rank, so it is safe in a `finally`."""
    group_for("destroy_process_group", group)._timeout = None
    _groups.WORLD = None


def get_rank(group: ProcessGroup | None = None) -> int:
    """The number of this process, from 0."""
    return group_for("get_rank", group).rank()


def get_world_size(group: ProcessGroup | None = None) -> int:
    """The number of processes."""
    return group_for("get_world_size", group).size()


def get_backend(group: ProcessGroup | None = None) -> str:
    """The backend in use, which is "mpi" whichever was asked for."""
    group_for("get_backend", group)
    return "mpi"
