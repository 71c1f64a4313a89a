"""Which memory holds the values of which faults, and which faults no op has masked yet."""

from __future__ import annotations

import weakref
from collections.abc import Iterable
from typing import Any, NoReturn

import numpy as np

from autobit.autograd.anomaly.faults import Fault
from autobit.core.base import TensorBase

Faults = tuple[Fault, ...]

# Bounds the memory of a long run in which faults are neither used nor masked.
_MOST_OPEN = 256


class Ledger:
    def __init__(self) -> None:
        self.open: dict[Fault, None] = {}  # the oldest first
        self._held: dict[int, tuple[weakref.ref[Any], Faults]] = {}

    def __bool__(self) -> bool:
        return bool(self._held)

    def add(self, fault: Fault) -> Faults:
        if len(self.open) < _MOST_OPEN:
            self.open[fault] = None
        return (fault,)

    def close(self, faults: Iterable[Fault]) -> None:
        for fault in faults:
            self.open.pop(fault, None)

    def still_open(self, faults: Iterable[Fault]) -> Faults:
        return tuple([fault for fault in faults if fault in self.open])

    def held_by(self, value: Any) -> Faults:
        """The faults somewhere in a tensor's memory, which its own elements may be clear of."""
        entry = isinstance(value, TensorBase) and self._held.get(id(value._storage.root))
        return entry[1] if entry else ()

    def hold(self, tensor: TensorBase, faults: Faults) -> None:
        held, root = self._held, tensor._storage.root
        key, faults = id(root), tuple(dict.fromkeys(self.held_by(tensor) + faults))
        kept = tuple(dict.fromkeys(faults[:1] + self.still_open(faults) + faults[-1:]))
        held[key] = weakref.ref(root, lambda _: held.pop(key, None)), kept

    def forget_if_clean(self, tensor: TensorBase) -> None:
        if np.isfinite(tensor._storage.root).all():
            self._held.pop(id(tensor._storage.root), None)

    def fail(self, faults: Faults, consequence: str) -> NoReturn:
        """Raise for the oldest of some faults that is no mask, and start afresh."""
        suspects = [fault for fault in self.open if fault in faults] or faults
        fault = next((x for x in suspects if not x.may_be_a_mask), suspects[0])
        self.open.clear()
        self._held.clear()
        raise RuntimeError(f"{fault}\n  noticed: {consequence}")
