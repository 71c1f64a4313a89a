"""The check on values. It is an op, so that a compiled step repeats it at each replay."""

from __future__ import annotations

import numpy as np

from autobit.core.layout import Array
from autobit.dispatch import Op
from autobit.ops.shape_rules import mask_of


def _require(valid: Array, value: Array, *, complaint: str, event_dim: int) -> Array:
    if not valid.all():
        events = np.broadcast_to(value, valid.shape + value.shape[value.ndim - event_dim :])
        raise ValueError(f"{complaint}, but it holds {events[~valid][0]}")
    return np.ones((), bool)


REQUIRE = Op(
    "require",
    _require,
    (),
    shape=lambda valid, value, **params: mask_of(()),
    lowering="checks.require",
)
