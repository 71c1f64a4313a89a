"""A captured function: a flat list of reads and writes of strided, signed views.

Views and bits are not steps here. They are in the `Ref` through which a step sees its buffer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from autobit.core.device import CUDA
from autobit.core.layout import Array, Layout, Shape, address, broadcast_strides, dense_strides
from autobit.ir.loops import Axes

if TYPE_CHECKING:
    from autobit.dispatch import Op


@dataclass(eq=False)
class Buffer:
    """A stretch of memory, of the bytes that `layout` spans.

    It is `fixed` memory that outlives the calls, or `given` on each call, or else a temporary.
    """

    layout: Layout
    fixed: Array | None = None
    given: bool = False
    is_apart: bool = False  # known to overlap no other buffer
    is_table: bool = False  # fixed, and never changed
    # A given one may hold a number that follows from the sizes; or, with dimensions, all below it.
    formula: Any = None

    @property
    def is_temporary(self) -> bool:
        return self.fixed is None and not self.given

    @property
    def whole(self) -> Ref:
        return Ref.at_start(self, self.layout)


class Ref(NamedTuple):
    """A view of a buffer. The offset and the strides are in bytes."""

    buffer: Buffer
    offset: int
    dtype: np.dtype[Any]
    shape: Shape
    strides: Shape
    bits: int = 0

    @classmethod
    def at_start(cls, buffer: Buffer, layout: Layout) -> Ref:
        return cls(buffer, 0, layout.dtype, layout.shape, layout.strides, layout.bits)

    @property
    def layout(self) -> Layout:
        return Layout(self.dtype, self.shape, self.strides, self.bits, self.buffer.layout.device)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def distinct(self) -> Ref:
        """With a size of 1 wherever it does not step."""
        return self._replace(shape=tuple([n if s else 1 for n, s in zip(self.shape, self.strides)]))

    def broadcast_to(self, shape: Shape) -> Ref:
        return self._replace(shape=shape, strides=broadcast_strides(self.layout, shape))

    def arranged(self, dims: Sequence[int | None]) -> Ref:
        """These dimensions in this order. None adds one of size 1; one left out is read at 0."""
        return self._replace(
            shape=tuple([1 if dim is None else self.shape[dim] for dim in dims]),
            strides=tuple([0 if dim is None else self.strides[dim] for dim in dims]),
        )

    def sliced(self, dim: int, start: int, count: int, step: int = 1) -> Ref:
        return self._with(dim, [(count, self.strides[dim] * step)], start * self.strides[dim])

    def at(self, dims: Sequence[int], index: Sequence[int]) -> Ref:
        """The same view from another first element."""
        skip = sum(self.strides[dim] * n for dim, n in zip(dims, index))
        return self._replace(offset=self.offset + skip)

    def with_size(self, dim: int, size: int) -> Ref:
        return self.sliced(dim, 0, size)

    def split(self, dim: int, outer: int) -> Ref:
        """One dimension as two, the first of size `outer`."""
        inner, stride = self.shape[dim] // outer, self.strides[dim]
        return self._with(dim, [(outer, inner * stride), (inner, stride)])

    def _with(self, dim: int, steps: list[tuple[int, int]], skip: int = 0) -> Ref:
        sizes, strides = zip(*steps)
        return self._replace(
            offset=self.offset + skip,
            shape=self.shape[:dim] + sizes + self.shape[dim + 1 :],
            strides=self.strides[:dim] + strides + self.strides[dim + 1 :],
        )


def temporary(shape: Shape, dtype: np.dtype[Any], order: Sequence[int] | None = None) -> Ref:
    return Buffer(Layout(dtype, shape, dense_strides(shape, dtype.itemsize, order))).whole


def constant_table(array: Array) -> Ref:
    """Fixed memory that holds a dense array, which nothing else may change."""
    return Buffer(Layout.of(array), fixed=array, is_table=True).whole


def fixed_address(buffer: Buffer) -> int:
    assert buffer.fixed is not None
    return address(buffer.fixed)


class Number(NamedTuple):
    """A number in a formula. Its bytes tell 0.0 from -0.0, and let NaN equal itself."""

    dtype: np.dtype[Any]
    data: bytes

    @classmethod
    def of(cls, number: Any, dtype: np.dtype[Any]) -> Number:
        with np.errstate(all="ignore"):
            return cls(dtype, np.array(number, dtype).tobytes())

    @property
    def value(self) -> Array:
        return np.frombuffer(self.data, self.dtype).reshape(())


class Call(NamedTuple):
    """One op as it was recorded. An operand is a Ref, a Python number or None.

    For a matrix product, `uses` counts the products that have each operand in the same place.
    """

    op: Op
    operands: tuple[Any, ...]
    params: dict[str, Any]
    results: tuple[Ref, ...]
    in_place: bool
    uses: Shape = ()

    @property
    def refs(self) -> list[Ref]:
        return [x for x in (*self.operands, *self.results) if type(x) is Ref]

    @property
    def is_on_gpu(self) -> bool:
        return any(x.buffer.layout.device is CUDA for x in self.refs)


# What a statement does. But for Repeat and Eager, its Refs are broadcast to the shape of its loops.


class Apply(NamedTuple):
    """The output is `formula` of the inputs, each first converted to its dtype.

    A formula that returns a tuple has that many outputs, all apart from its inputs.
    """

    formula: Callable[..., Any]
    dtypes: tuple[np.dtype[Any], ...]


class Fold(NamedTuple):
    """Like Apply, but all that meet in one element of the output are combined by `ufunc`."""

    formula: Callable[..., Any]
    dtypes: tuple[np.dtype[Any], ...]
    ufunc: np.ufunc


class Scan(NamedTuple):
    """Like Apply, but the first output is also the first input, and carries a running value.

    It does so, in order, along the one dimension in which it does not step.
    """

    formula: Callable[..., Any]
    dtypes: tuple[np.dtype[Any], ...]


class Contract(NamedTuple):
    """The output is the product of two inputs, summed over their further dimensions.

    The program uses each input in this way `uses` times, so they may share a packed copy of it.
    A lowering leaves `axes` open, and the target chooses them.
    """

    uses: Shape = (1, 1)
    axes: Axes | None = None


class IndexedCopy(NamedTuple):
    """A copy of the first input, where the others are indices that step one side by `strides`.

    That side is the output if it `scatters`, and otherwise the input.
    """

    sizes: Shape
    strides: Shape
    scatters: bool
    combine: np.ufunc | None = None


@dataclass(eq=False)
class Check:
    """Stops the program if `formula` is true anywhere; `on_failure` gets `arguments` and `params`.

    The arguments are views of the buffers of the last inputs, which the formula does not get. If
    `on_failure` does not raise, the program goes on; what it may write is named as the output.
    """

    formula: Callable[..., Any]
    dtypes: tuple[np.dtype[Any], ...]
    on_failure: Callable[..., None]
    arguments: tuple[Ref, ...] = ()
    params: dict[str, Any] = field(default_factory=dict)


@dataclass(eq=False)
class Repeat:
    """Runs a body for each index of `counts`: in order along the last, and freely along the rest.

    The first dimensions of each input are those. A parameter of the body has the position of its
    input, and a shift and a mask: in turn `t` it lies at `(t + shift) & mask`. The outputs are the
    inputs that are written. If the body has checks, the last is a byte that a failure sets.
    """

    counts: Shape
    parameters: dict[Buffer, tuple[Any, Any, int]]
    invariant: set[Buffer]
    body: list[Statement]
    groups: Sequence[Any] = ()  # once it is optimised: those for the start, and for each turn


@dataclass(eq=False)
class Eager:
    """Runs a call through its op's own kernel."""

    call: Call


class Statement(NamedTuple):
    action: Apply | Fold | Scan | Contract | IndexedCopy | Check | Repeat | Eager
    inputs: tuple[Ref | Number, ...]
    outputs: tuple[Ref, ...]

    @property
    def reads(self) -> Iterator[Buffer]:
        return (x.buffer for x in self.inputs if type(x) is Ref)

    @property
    def writes(self) -> Iterator[Buffer]:
        return (x.buffer for x in self.outputs)

    @property
    def may_fail(self) -> bool:
        return type(self.action) in (Check, Eager)

    @property
    def overwrites(self) -> bool:
        """Whether the old contents of the first output's buffer have no effect after it."""
        scatters = type(self.action) is IndexedCopy and self.action.scatters
        if self.may_fail or scatters or type(self.action) is Repeat or len(self.outputs) > 1:
            return False
        (output,) = self.outputs
        count = math.prod([n for n, stride in zip(output.shape, output.strides) if stride])
        return count * output.dtype.itemsize == output.buffer.layout.span
