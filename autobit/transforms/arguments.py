"""The arguments of one call of `vmap`, and writes to them.

A sample shares memory with its argument, but not history. A write to the sample reaches the
argument's history when the call returns. Whatever would see the two out of step is refused.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from autobit.core.base import offset_of
from autobit.core.layout import Array, addresses
from autobit.tensor import Tensor
from autobit.transforms.samples import ENTER, LEAVE, Samples
from autobit.transforms.tangents import history_of


def _bytes_of(x: Tensor) -> Array:
    layout = x._layout
    return addresses(offset_of(x), (*layout.shape, layout.itemsize), (*layout.strides, 1))


class Argument:
    def __init__(self, batch: Tensor, level: Samples) -> None:
        self.batch, self.level, self.sample = batch, level, ENTER(batch, level)
        self._version = batch._version
        self._histories = history_of(self.sample), history_of(batch)

    @property
    def is_ahead(self) -> bool:
        """Whether the sample's history has a write that the batch's lacks."""
        is_written = self.batch._version != self._version
        return is_written and history_of(self.sample) != self._histories[0]

    def check_unused(self, operands: Sequence[Any]) -> None:
        for x in operands:
            is_related = isinstance(x, Tensor) and x._storage is self.batch._storage
            if (
                is_related
                and self.is_ahead
                and np.shares_memory(_bytes_of(x), _bytes_of(self.batch))
            ):
                raise self._out_of_step()

    def check_unwritten(self) -> None:
        if self.batch._version != self._version and history_of(self.batch) != self._histories[1]:
            raise self._out_of_step()

    def _out_of_step(self) -> RuntimeError:
        return RuntimeError(
            f"vmap: an argument of shape {list(self.batch.shape)} is written in place, and also "
            "used through another tensor, whose derivative would miss the write; pass a clone of it"
        )


def record_writes(arguments: Sequence[Argument]) -> None:
    """Give each argument the history of the writes to its sample, whose values it has already."""
    for argument in arguments:
        argument.check_unwritten()
    written = [argument for argument in arguments if argument.is_ahead]
    for argument in written:
        argument.check_unused([other.batch for other in arguments if other is not argument])
    for argument in written:
        batch, version = argument.batch, argument.batch._version
        batch.copy_(LEAVE(argument.sample, argument.level))
        # No value has changed, so what was saved after the writes still holds.
        batch._storage.version = version
