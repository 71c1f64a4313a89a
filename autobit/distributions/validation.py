"""The check on values. It is an op, so that a compiled step repeats it at each replay."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.layout import Array
from autobit.core.levels import Batch
from autobit.dispatch import Op, Operands, Params
from autobit.ops.shape_rules import mask_of


def _require(valid: Array, value: Array, *, complaint: str, event_dim: int) -> Array:
    if not valid.all():
        # Not every check reduces just the dimensions that its constraint declares.
        if valid.shape == value.shape[: valid.ndim]:
            event_dim = value.ndim - valid.ndim
        events = np.broadcast_to(value, valid.shape + value.shape[value.ndim - event_dim :])
        raise ValueError(f"{complaint}, but it holds {events[~valid][0]}")
    return np.ones((), bool)


def _batch_require(level: Batch, op: Op, operands: Operands, params: Params) -> Any:
    valid, value = operands
    values = level.aligned(value, valid._layout.ndim + params["event_dim"])
    return level.batch_of(op(level.batch_of(valid), values, **params)).contiguous()


REQUIRE = Op(
    "require",
    _require,
    (),
    shape=lambda valid, value, **params: mask_of(()),
    lowering="checks.require",
    batching=_batch_require,
)
