"""Tensors that stand for one sample of a batch.

Note [A sample is a storage]
Under `vmap` a tensor has the shape, strides and bits of one sample, and its storage holds the whole
batch. So all code above the kernels, the tape and every backward rule included, runs as it would on
one sample, and views need no rule: any view of a sample is a window, and the same window with one
more dimension shows the batch. With nested levels, that batch is a sample of the next older level.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from autobit.core.base import offset_of, wrap
from autobit.core.device import CPU, META
from autobit.core.layout import Layout, allocator
from autobit.core.levels import Batch, Level, batch_order
from autobit.core.storage import Placeholder, Storage
from autobit.dispatch import Op, Operands, Params
from autobit.ir.scalar.expression import identity
from autobit.ops.copies.conversion import converted
from autobit.ops.views.dimensions import EXPAND, SLICE
from autobit.ops.views.strided import WindowOp

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_ALL_SAMPLES = WindowOp("vmap_window", identity, None)


class SampleStorage(Storage):
    """`root` gives a layout only. `batch` is the level, and the tensor of all the samples."""

    __slots__ = ()

    @property
    def levels(self) -> tuple[Level, ...]:  # type: ignore[override]
        return (*self.batch[1]._storage.levels, self.batch[0])

    @property
    def version(self) -> int:
        return self.batch[1]._storage.version

    @version.setter
    def version(self, version: int) -> None:
        self.batch[1]._storage.version = version


def _storage(level: Level, batch: Tensor, root: Any) -> SampleStorage:
    storage = SampleStorage()
    storage.batch, storage.root, storage.inference = (level, batch), root, batch._storage.inference
    return storage


class Samples(Level):
    """A level of `size` samples. Its methods work below the tape."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def has(self, x: object) -> bool:
        """Whether `x` differs from sample to sample. It must have no newer level."""
        storage = getattr(x, "_storage", None)
        return type(storage) is SampleStorage and storage.batch[0] is self

    def sample_of(self, batch: Tensor) -> Tensor:
        """The tensor that stands for each slice of the first dimension, on the same memory."""
        whole = batch._layout
        layout = Layout(whole.dtype, whole.shape[1:], whole.strides[1:], whole.bits, whole.device)
        root: Any
        if whole.device is META:
            root = Placeholder(layout, 0)
        elif whole.device is not CPU and self.size:
            root = layout.within(batch._array, 0)
        else:
            root = batch._array[0, ...] if self.size else allocator(layout)()
        return wrap(root, whole.bits, _storage(self, batch, root), layout)

    def batch_of(self, x: Tensor) -> Tensor:
        """A view of all the samples, along a new first dimension."""
        layout, storage = x._layout, x._storage
        if not self.has(x):
            return EXPAND(x, shape=(self.size, *layout.shape))
        batch = storage.batch[1]
        if x._array is storage.root and x._bits == batch._bits:
            return batch
        shape, strides = (self.size, *layout.shape), (batch._layout.strides[0], *layout.strides)
        offset = offset_of(x) if layout.size else 0
        return _ALL_SAMPLES(
            batch, window=Layout(layout.dtype, shape, strides, x._bits), offset=offset
        )

    def aligned(self, x: Any, ndim: int) -> Any:
        """An operand, ready to broadcast against a batch whose samples have `ndim` dimensions."""
        if not self.has(x):
            return x
        missing, batch = ndim - x._layout.ndim, self.batch_of(x)
        return SLICE(batch, key=(slice(None), *[None] * missing, ...)) if missing > 0 else batch

    def give_each_sample_a_copy(self, storage: Storage) -> None:
        """Make a storage that all samples share ready for a write that differs among them."""
        root, shared = storage.root, storage
        if isinstance(storage, SampleStorage):
            shared = _storage(*storage.batch, root)
        before = wrap(root, 0, shared, storage.layout.replace(bits=0))
        batch = converted(self.batch_of(before), before._dtype, batch_order(before._layout.order))
        batch._storage.version = storage.version
        storage.batch, storage.__class__ = (self, batch), SampleStorage


class Crossing(Op):
    """A step into or out of a level, on the same memory. Each is the other's adjoint."""

    def execute(self, operands: Operands, params: Params) -> Tensor:
        result: Tensor = self.kernel(*operands)
        return wrap(result._array, result._bits, result._storage, result._layout)


def _enter_older(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    return op(level.batch_of(operands[0]).transpose(0, 1), operands[1])


def _leave_older(level: Batch, op: Op, operands: Operands, params: Params) -> Tensor:
    return op(level.batch_of(operands[0]), operands[1]).transpose(0, 1)


ENTER: Op = Crossing(
    "vmap_enter",
    lambda x, level: level.sample_of(x),
    [lambda grad, level: LEAVE(grad, level), None],
    linear="first",
    batching=_enter_older,
)
LEAVE: Op = Crossing(
    "vmap_leave",
    lambda x, level: level.batch_of(x),
    [lambda grad, level: ENTER(grad, level), None],
    linear="first",
    batching=_leave_older,
)
