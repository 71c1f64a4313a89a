"""Collectives on Python objects, which travel as pickles: the ranks of a job trust each other."""

from __future__ import annotations

import pickle
from typing import Any

import numpy as np

from autobit.core.device import CPU
from autobit.distributed.collectives import rank_in
from autobit.distributed.job import group_for
from autobit.distributed.process_group import Intent, ProcessGroup
from autobit.distributed.transfers import ALL_GATHER, BROADCAST
from autobit.ops.creation.from_data import tensor
from autobit.tensor import Tensor

__all__ = ["all_gather_object", "broadcast_object_list"]


def _padded_pickle(value: Any, group: ProcessGroup, intent: Intent) -> Tensor:
    """As long as the longest among the ranks. A pickle marks its own end."""
    data = pickle.dumps(value)
    longest = int(ALL_GATHER(tensor(len(data), device=CPU), group=group, intent=intent).max())
    return tensor(np.frombuffer(data.ljust(longest), np.uint8), device=CPU)


def _check_list(op: str, object_list: list[Any]) -> None:
    if not isinstance(object_list, list):
        raise TypeError(f"{op}: object_list is a {type(object_list).__name__}; pass a list")


def all_gather_object(object_list: list[Any], obj: Any, group: ProcessGroup | None = None) -> None:
    """Put a copy of the `obj` of each rank `n` in `object_list[n]`, on every rank."""
    op = "all_gather_object"
    group = group_for(op, group)
    _check_list(op, object_list)
    if len(object_list) != group.size():
        raise ValueError(
            f"{op}: object_list has {len(object_list)} places; pass {group.size()}, one for each "
            "rank"
        )
    pickles = ALL_GATHER(_padded_pickle(obj, group, (op,)), group=group, intent=(op,))
    object_list[:] = [pickle.loads(row.tobytes()) for row in pickles.numpy()]


def broadcast_object_list(
    object_list: list[Any], src: int = 0, group: ProcessGroup | None = None
) -> None:
    """Replace the items of `object_list` on every other rank by copies of those of rank `src`."""
    op = "broadcast_object_list"
    group = group_for(op, group)
    _check_list(op, object_list)
    src, intent = rank_in(op, "src", src, group), (op, f"a list of {len(object_list)}")
    receives = src != group.rank()
    sent = _padded_pickle(None if receives else object_list, group, intent)
    data = BROADCAST(sent, group=group, intent=intent, source=src).numpy()
    if receives:
        object_list[:] = pickle.loads(data.tobytes())
