"""The check on values. It is an op, so that a compiled step repeats it at each replay."""

from __future__ import annotations

from typing import Any

import numpy as np

from autobit.core.deferring import deferrable
from autobit.core.layout import Array
from autobit.core.levels import Batch
from autobit.core.modes import current
from autobit.dispatch import Op, Operands, Params
from autobit.distributions import constraints
from autobit.distributions.constraints import Constraint
from autobit.ops.shape_rules import mask_of
from autobit.tensor import Tensor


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

# A user's own constraint may depend on more than its attributes.
_BUILT_IN = frozenset(
    x for x in vars(constraints).values() if isinstance(x, type) and issubclass(x, Constraint)
)
_NUMBERS = (int, float)


def require(owner: str, what: str, value: Any, constraint: Constraint) -> None:
    """Raise unless a value meets a constraint. For the stream, that is one call."""
    if current.pulse.stream is not None and (parts := _parts_of(constraint)):
        _require_by_parts(value, owner, what, *parts)
    else:
        _require_plainly(owner, what, value, constraint)


def _require_plainly(owner: str, what: str, value: Any, constraint: Constraint) -> None:
    complaint = f"{owner}: {what} must satisfy the constraint {constraint}"
    valid: Any = constraint.check(value)
    if isinstance(valid, Tensor) and isinstance(value, Tensor):
        REQUIRE(valid, value, complaint=complaint, event_dim=constraint.event_dim)
    elif not (valid.all() if isinstance(valid, Tensor) else valid):
        raise ValueError(f"{complaint}, but it is {value}")


def _parts_of(constraint: Constraint) -> list[Any] | None:
    """Its class, and then the name and the value of each attribute. An inner one is a list."""
    if type(constraint) not in _BUILT_IN:
        return None
    parts: list[Any] = [type(constraint)]
    for name, x in vars(constraint).items():
        if type(x) not in _NUMBERS and not (isinstance(x, Tensor) or (x := _parts_of(x))):
            return None
        parts += name, x
    return parts


def _from_parts(kind: type[Constraint], *attributes: Any) -> Constraint:
    constraint = object.__new__(kind)
    for name, x in zip(attributes[::2], attributes[1::2]):
        vars(constraint)[name] = _from_parts(*x) if type(x) is list else x
    return constraint


@deferrable
def _require_by_parts(value: Any, owner: str, what: str, *parts: Any) -> None:
    _require_plainly(owner, what, value, _from_parts(*parts))
