"""Views that reorder, repeat or pick dimensions. The bits fall through all of them."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from autobit.bits import bits_of_conjugate
from autobit.core.base import layout_of, rebind
from autobit.core.deferring import deferrable_view
from autobit.core.layout import Array, Layout, Shape, Window, broadcast_strides, restrided
from autobit.core.modes import call_switched, current, grad_modes
from autobit.core.shapes import MAX_DIMS, Dims, as_int, as_ints, slice_bounds, wrap_dim, wrap_dims
from autobit.dispatch import ViewOp
from autobit.ir.scalar.expression import identity
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.tape.nodes import Leaf, set_history
from autobit.tape.op_nodes import SliceNode
from autobit.tape.views import check_recordable_write, link_view, node_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "adjoint",
    "broadcast_to",
    "detach",
    "diagonal",
    "moveaxis",
    "movedim",
    "narrow",
    "permute",
    "select",
    "swapaxes",
    "swapdims",
    "t",
    "transpose",
]


def embedded(grad: Tensor, shape: Shape, view: ViewOp, **params: Any) -> Tensor:
    """The adjoint of a view that picks elements, each once: `grad` there and zero elsewhere."""
    whole = grad._filled_like(0, shape)
    view(whole, **params).copy_(grad)
    return whole


@functools.lru_cache(maxsize=1024)
def _expanded_strides(own: Shape, strides: Shape, shape: Shape) -> Shape:
    return broadcast_strides(Layout(np.dtype(bool), own, strides), shape)


def _expand(x: Array, *, shape: Shape) -> Array:
    return restrided(x, shape, _expanded_strides(x.shape, x.strides, shape))


def _diagonal(x: Array, *, offset: int, dims: Shape) -> Array:
    corner = np.moveaxis(x, dims, (-2, -1))[..., max(-offset, 0) :, max(offset, 0) :]
    shape, strides = corner.shape, corner.strides
    return restrided(corner, (*shape[:-2], min(shape[-2:])), (*strides[:-2], sum(strides[-2:])))


def _expanded(x: Layout, *, shape: Shape) -> Window:
    return Window(x.replace(shape=shape, strides=broadcast_strides(x, shape)))


def _permuted(x: Layout, *, dims: Shape) -> Window:
    shape, strides = (tuple([steps[dim] for dim in dims]) for steps in (x.shape, x.strides))
    return Window(x.replace(shape=shape, strides=strides))


def _last_swapped(x: Layout) -> Window:
    return _permuted(x, dims=(*range(x.ndim - 2), x.ndim - 1, x.ndim - 2))


def _taken(item: slice, size: int) -> tuple[int, int]:
    """The start and the count."""
    start, stop, step = slice_bounds(item, size)
    return start, (max(stop - start, 0) + step - 1) // step


def sliced(x: Layout, *, key: tuple[Any, ...]) -> Window:
    """The shape rule of `SLICE`."""
    at, named = key.index(...), sum(item is not None for item in key) - 1
    old, offset = zip(x.shape, x.strides), 0
    new: list[tuple[int, int]] = []
    for item in (*key[:at], *[slice(None)] * (x.ndim - named), *key[at + 1 :]):
        if item is None:
            new.append((1, 0))
            continue
        size, stride = next(old)
        if type(item) is not slice:
            offset += item % size * stride
        elif (taken := _taken(item, size))[1]:
            offset += taken[0] * stride
            new.append((taken[1], stride * (item.step or 1)))
        else:
            new.append((0, stride))
    shape, strides = zip(*new) if new else ((), ())
    return Window(x.replace(shape=shape, strides=strides), offset)


def _on_diagonal(x: Layout, *, offset: int, dims: Shape) -> Window:
    moved = _permuted(x, dims=(*[dim for dim in range(x.ndim) if dim not in dims], *dims)).layout
    key = ..., slice(max(-offset, 0), None), slice(max(offset, 0), None)
    corner, start = sliced(moved, key=key)
    shape = (*corner.shape[:-2], min(corner.shape[-2:]))
    strides = (*corner.strides[:-2], sum(corner.strides[-2:]))
    return Window(x.replace(shape=shape, strides=strides), start)


DETACH = ViewOp("detach", identity, None, shape=Window)
EXPAND = ViewOp("expand", _expand, lambda grad: grad, shape=_expanded)
PERMUTE: ViewOp = ViewOp(
    "permute",
    lambda x, *, dims: x.transpose(dims),
    lambda grad, dims: PERMUTE(grad, dims=tuple(map(dims.index, range(len(dims))))),
    shape=_permuted,
)
# Backward formulas take this of every matrix, so it is one step and not two.
ADJOINT: ViewOp = ViewOp(
    "adjoint",
    lambda x: x.mT,
    lambda grad: ADJOINT(grad),
    bits_of_conjugate,
    shape=_last_swapped,
)
SWAP_LAST: ViewOp = ViewOp(
    "matrix_transpose", lambda x: x.mT, lambda grad: SWAP_LAST(grad), shape=_last_swapped
)
# The key holds integers in range, slices with positive steps, None, and exactly one Ellipsis.
SLICE: ViewOp = ViewOp(
    "slice",
    lambda x, *, key: x[key],
    lambda grad, x_shape, key: embedded(grad, x_shape, SLICE, key=key),
    shape=sliced,
)
assert SLICE.derivative is not None
SLICE.derivative.node_class = SliceNode
DIAGONAL: ViewOp = ViewOp(
    "diagonal",
    _diagonal,
    lambda grad, x_shape, offset, dims: embedded(grad, x_shape, DIAGONAL, offset=offset, dims=dims),
    shape=_on_diagonal,
)


def detach(input: Tensor) -> Tensor:
    """A view that is cut off from the tape. It shares memory, bits and version with `input`."""
    layout_of("detach", input)
    return DETACH(input)


@deferrable_view
def permute(input: Tensor, *order: Any, dims: Sequence[int] | None = None) -> Tensor:
    """A view with the dimensions in this order."""
    ndim = layout_of("permute", input).ndim
    given = as_ints("permute", order if dims is None else (*order, dims))
    if len(given) != ndim:
        raise RuntimeError(
            f"permute: got {list(given)} for a tensor of {ndim} dimensions; name each one once"
        )
    return PERMUTE(input, dims=wrap_dims("permute", given, ndim))


@deferrable_view
def transpose(input: Tensor, dim0: int, dim1: int) -> Tensor:
    """A view with two dimensions swapped."""
    ndim = layout_of("transpose", input).ndim
    first, second = wrap_dim("transpose", dim0, ndim), wrap_dim("transpose", dim1, ndim)
    dims = list(range(ndim))
    if ndim:
        dims[first], dims[second] = second, first
    return PERMUTE(input, dims=tuple(dims))


swapdims = transpose


def swapaxes(input: Tensor, axis0: int, axis1: int) -> Tensor:
    """`transpose`, under NumPy's name."""
    return transpose(input, axis0, axis1)


def reverse_dims(input: Tensor) -> Tensor:
    ndim = input._layout.ndim
    return SWAP_LAST(input) if ndim == 2 else PERMUTE(input, dims=tuple(range(ndim - 1, -1, -1)))


def t(input: Tensor) -> Tensor:
    """The transposed view of a matrix. With fewer dimensions, nothing moves."""
    if layout_of("t", input).ndim > 2:
        raise RuntimeError(f"t: got shape {list(input.shape)}; use .mT or transpose on a batch")
    return reverse_dims(input)


def matrix_transpose(op: str, input: Tensor) -> Tensor:
    ndim = layout_of(op, input).ndim
    if ndim == 1:
        raise RuntimeError(f"{op}: got shape {list(input.shape)}; pass a matrix or a batch of them")
    return SWAP_LAST(input) if ndim else PERMUTE(input, dims=())


def adjoint_of(matrices: Tensor) -> Tensor:
    return (ADJOINT if matrices._dtype.is_complex else SWAP_LAST)(matrices)


def adjoint(input: Tensor) -> Tensor:
    """A view that reads as the conjugate transpose of the last two dimensions."""
    return matrix_transpose("adjoint", input).conj()


def movedim(input: Tensor, source: Dims, destination: Dims) -> Tensor:
    """A view with the `source` dimensions at new positions, and the rest in their order."""
    ndim = layout_of("movedim", input).ndim
    moved, places = wrap_dims("movedim", source, ndim), wrap_dims("movedim", destination, ndim)
    if len(moved) != len(places):
        raise RuntimeError(f"movedim: got {source} and {destination}; give each source one place")
    dims = [dim for dim in range(ndim) if dim not in moved]
    for place, dim in sorted(zip(places, moved)):
        dims.insert(place, dim)
    return PERMUTE(input, dims=tuple(dims[:ndim]))


moveaxis = movedim


@deferrable_view
def expand(input: Tensor, *sizes: Any, size: Sequence[int] | None = None) -> Tensor:
    """A view that repeats dimensions of size 1, and adds leading ones. -1 keeps a size."""
    own = layout_of("expand", input).shape
    wanted = as_ints("expand", sizes if size is None else (*sizes, size))
    extra = len(wanted) - len(own)
    kept = tuple(have if want == -1 else want for want, have in zip(wanted[extra:], own))
    shape = wanted[:extra] + kept
    if extra < 0 or any(n < 0 for n in shape) or any(n not in (1, m) for n, m in zip(own, kept)):
        raise RuntimeError(
            f"expand: shape {list(own)} cannot be expanded to {list(wanted)}; "
            "each size must match the existing size, unless that is 1"
        )
    if len(shape) > MAX_DIMS or math.prod(filter(None, shape)) >= 2**59:
        raise RuntimeError(f"expand: shape {list(shape)} is too large; check the sizes")
    return EXPAND(input, shape=shape)


def expand_as(input: Tensor, other: Tensor) -> Tensor:
    """A view expanded to the shape of `other`."""
    return expand(input, layout_of("expand_as", other).shape)


def broadcast_to(input: Tensor, size: Sequence[int] | int, *sizes: int) -> Tensor:
    """`expand`, under NumPy's name."""
    return expand(input, size, *sizes)


def along(dim: int, index: int | slice) -> tuple[Any, ...]:
    """The key of `SLICE` that indexes one dimension."""
    return (slice(None),) * dim + (index, ...)


def _dim_and_size(op: str, input: Tensor, dim: int) -> tuple[int, int]:
    shape = layout_of(op, input).shape
    if not shape:
        error = IndexError if op == "select" else RuntimeError
        raise error(f"{op}: a 0-dim tensor has no dimension to index; use item() or unsqueeze(0)")
    dim = wrap_dim(op, dim, len(shape))
    return dim, shape[dim]


@deferrable_view
@numpy_keywords
def select(input: Tensor, dim: int, index: int) -> Tensor:
    """The view at `index` of one dimension, which disappears."""
    dim, size = _dim_and_size("select", input, dim)
    index = as_int("select", "index", index)
    if not -size <= index < size:
        raise IndexError(
            f"select: index {index} is out of range for dimension {dim} with size {size}; "
            f"pass one in [{-size}, {size - 1}]"
        )
    return SLICE(input, key=along(dim, index))


@deferrable_view
@numpy_keywords
def narrow(input: Tensor, dim: int, start: int, length: int) -> Tensor:
    """The view of `length` positions of one dimension, from `start` on."""
    dim, size = _dim_and_size("narrow", input, dim)
    start, length = as_int("narrow", "start", start), as_int("narrow", "length", length)
    if not -size <= start <= size:
        raise IndexError(f"narrow: start {start} is out of range; pass one in [{-size}, {size}]")
    first = start + size if start < 0 else start
    if not 0 <= length <= size - first:
        raise RuntimeError(
            f"narrow: length {length} from {first} does not fit size {size}; "
            f"pass one in [0, {size - first}]"
        )
    return SLICE(input, key=along(dim, slice(first, first + length)))


def diagonal(input: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1) -> Tensor:
    """A view of a diagonal of two dimensions, as the last one. A positive offset is above."""
    dims = wrap_dims("diagonal", (dim1, dim2), layout_of("diagonal", input).ndim)
    return DIAGONAL(input, offset=as_int("diagonal", "offset", offset), dims=dims)


def _recorded(function: Callable[..., Tensor], /, *args: Any, **kwargs: Any) -> Tensor:
    return call_switched(grad_modes(True, False), lambda: function(*args, **kwargs))


def in_place_view(function: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """The form of a view op that changes how its argument reads its memory."""
    op = f"{function.__name__}_"

    def become_view(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
        node = node_of(input)
        if node and not (current.recording or isinstance(node, Leaf)):
            # It stays on the tape, so its history must follow its shape even under no_grad.
            return _recorded(become_view, input, *args, **kwargs)
        view = function(input, *args, **kwargs)
        if node and current.recording and input._base is None:
            check_recordable_write(op, input)
        rebind(input, view)
        input._storage.version += 1
        if isinstance(node, Leaf):
            input._reset_leaf()
        else:
            set_history(input, view._node)
            if input._base is not None:
                link_view(input, input, current.recording)
        return input

    become_view.__name__ = become_view.__qualname__ = op
    become_view.__doc__ = f"`{function.__name__}`, applied to the tensor itself. No data moves."
    become_view.__wrapped__ = function  # type: ignore[attr-defined]
    return become_view


class Methods:
    adjoint = adjoint
    broadcast_to = broadcast_to
    detach = detach
    diagonal = diagonal
    expand = expand
    expand_as = expand_as
    moveaxis = moveaxis
    movedim = movedim
    narrow = narrow
    permute = permute
    select = select
    swapaxes = swapaxes
    swapaxes_ = in_place_view(swapaxes)
    swapdims = swapdims
    swapdims_ = in_place_view(swapdims)
    t = t
    t_ = in_place_view(t)
    transpose = transpose
    transpose_ = in_place_view(transpose)

    @property
    def T(self: Tensor) -> Tensor:  # type: ignore[misc]
        """A view with the dimensions reversed."""
        return reverse_dims(self)

    @property
    def mT(self: Tensor) -> Tensor:  # type: ignore[misc]
        """A view with the last two dimensions swapped."""
        return matrix_transpose("mT", self)

    @property
    def mH(self: Tensor) -> Tensor:  # type: ignore[misc]
        """A view that reads as the conjugate transpose of the last two dimensions."""
        return matrix_transpose("mH", self).conj()

    @property
    def H(self: Tensor) -> Tensor:  # type: ignore[misc]
        """A view that reads as the conjugate transpose of a matrix."""
        if self._layout.ndim > 2:
            raise RuntimeError(f"H: got shape {list(self.shape)}; use .mH on a batch")
        return matrix_transpose("H", self).conj()
