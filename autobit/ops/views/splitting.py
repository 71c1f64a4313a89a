"""One tensor cut into several views. All pieces share one node, whose backward is one join."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from itertools import accumulate, pairwise
from typing import TYPE_CHECKING, Any

from autobit.core import dtypes
from autobit.core.base import TensorBase, layout_of
from autobit.core.deferring import deferrable_view
from autobit.core.layout import Array, Layout, Shape, Window, check_room
from autobit.core.shapes import as_int, as_ints, wrap_dim
from autobit.dispatch import ViewOp, read
from autobit.ops.copies.joining import CAT, STACK
from autobit.ops.reductions.numpy_keywords import numpy_keywords, second_names
from autobit.ops.views.dimensions import EXPAND, SLICE, along, sliced

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "chunk",
    "dsplit",
    "hsplit",
    "split",
    "split_with_sizes",
    "tensor_split",
    "unbind",
    "unsafe_chunk",
    "unsafe_split",
    "unsafe_split_with_sizes",
    "vsplit",
]

_BYTES_PER_VIEW = 256


def _unbind(x: Array, *, dim: int) -> tuple[Array, ...]:
    return tuple([x[along(dim, n)] for n in range(x.shape[dim])])


@functools.lru_cache(maxsize=64)
def _keys_of_pieces(dim: int, sizes: Shape) -> list[tuple[Any, ...]]:
    return [along(dim, slice(*ends)) for ends in pairwise(accumulate(sizes, initial=0))]


def _split(x: Array, *, dim: int, sizes: Shape) -> tuple[Array, ...]:
    return tuple(map(x.__getitem__, _keys_of_pieces(dim, sizes)))


def _unbound(x: Layout, *, dim: int) -> tuple[Window, ...]:
    return tuple([sliced(x, key=along(dim, n)) for n in range(x.shape[dim])])


def _pieces_of(x: Layout, *, dim: int, sizes: Shape) -> tuple[Window, ...]:
    return tuple([sliced(x, key=key) for key in _keys_of_pieces(dim, sizes)])


def _zeros_like_piece(grads: Sequence[Tensor | None], shape: Shape) -> Tensor:
    """The gradient of a piece that was not used."""
    known = next(grad for grad in grads if grad is not None)
    return EXPAND(known.new_zeros(()), shape=shape)


def _restack(grads: list[Any], x_shape: Shape, dim: int) -> Tensor:
    if any(grad is None for grad in grads):
        zeros = _zeros_like_piece(grads, x_shape[:dim] + x_shape[dim + 1 :])
        grads = [zeros if grad is None else grad for grad in grads]
    return STACK(*grads, dim=dim, dtype=grads[0]._dtype)


def _rejoin(grads: list[Any], x_shape: Shape, dim: int, sizes: Shape) -> Tensor:
    unused = {size for size, grad in zip(sizes, grads) if grad is None}
    zeros = {n: _zeros_like_piece(grads, (*x_shape[:dim], n, *x_shape[dim + 1 :])) for n in unused}
    grads = [zeros[size] if grad is None else grad for size, grad in zip(sizes, grads)]
    return CAT(*grads, dim=dim, dtype=grads[0]._dtype, order=None)


UNBIND = ViewOp("unbind", _unbind, _restack, shape=_unbound)
SPLIT = ViewOp("split", _split, _rejoin, shape=_pieces_of)


def pieces(input: Tensor, dim: int, sizes: Sequence[int]) -> tuple[Tensor, ...]:
    """`split_with_sizes`, for sizes that are known to fit."""
    return SPLIT.results(input, dim=dim, sizes=tuple(sizes))


def _check_count(op: str, count: int) -> int:
    """Views are made one by one, so too many would fill the memory before they failed."""
    check_room(op, (count,), _BYTES_PER_VIEW)
    return count


def _dim_and_size(op: str, input: Tensor, dim: int) -> tuple[int, int]:
    shape = layout_of(op, input).shape
    if not shape:
        error = IndexError if op == "unbind" else RuntimeError
        raise error(f"{op}: a 0-dim tensor has no dimension to cut; use unsqueeze(0)")
    dim = wrap_dim(op, dim, len(shape))
    return dim, shape[dim]


@deferrable_view
@numpy_keywords
def unbind(input: Tensor, dim: int = 0) -> tuple[Tensor, ...]:
    """The views at each index of a dimension, which disappears."""
    dim, size = _dim_and_size("unbind", input, dim)
    _check_count("unbind", size)
    return UNBIND.results(input, dim=dim)


@numpy_keywords
def split_with_sizes(input: Tensor, split_sizes: Sequence[int], dim: int = 0) -> tuple[Tensor, ...]:
    """Consecutive views of these sizes, which together cover the dimension."""
    dim, size = _dim_and_size("split_with_sizes", input, dim)
    sizes = as_ints("split_with_sizes", (split_sizes,))
    if sum(sizes) != size or any(n < 0 for n in sizes):
        raise RuntimeError(
            f"split_with_sizes: got sizes {list(sizes)} for dimension {dim} with size {size}; "
            "they must sum exactly to that, and none may be negative"
        )
    return pieces(input, dim, sizes)


def _steps(op: str, size: int, step: int) -> list[int]:
    _check_count(op, -(-size // step))
    whole, rest = divmod(size, step)
    return [step] * whole + ([rest] if rest else [])


@deferrable_view
def split(
    tensor: Tensor, split_size_or_sections: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Consecutive views of one size, the last perhaps smaller; or of each size in a list."""
    if isinstance(split_size_or_sections, (tuple, list, range)):
        return split_with_sizes(tensor, split_size_or_sections, dim)
    dim, size = _dim_and_size("split", tensor, dim)
    step = as_int("split", "split_size", split_size_or_sections)
    if step < 0 or (size and not step):
        raise RuntimeError(
            f"split: got split_size {step} for a dimension with size {size}; pass a positive one"
        )
    return pieces(tensor, dim, _steps("split", size, step) if size else [0])


def _split_method(
    input: Tensor, split_size: int | Sequence[int], dim: int = 0
) -> tuple[Tensor, ...]:
    """Consecutive views of one size, the last perhaps smaller; or of each size in a list."""
    return split(input, split_size, dim)


def _positive(op: str, name: str, given: Any) -> int:
    count = as_int(op, name, given)
    if count < 1:
        raise RuntimeError(f"{op}: {name} is {count}; pass a number greater than 0")
    return count


@deferrable_view
@numpy_keywords
def chunk(input: Tensor, chunks: int, dim: int = 0) -> tuple[Tensor, ...]:
    """At most `chunks` consecutive views of one size, the last perhaps smaller."""
    dim, size = _dim_and_size("chunk", input, dim)
    chunks = _positive("chunk", "chunks", chunks)
    if not size:
        return pieces(input, dim, [0] * _check_count("chunk", chunks))
    return pieces(input, dim, _steps("chunk", size, -(-size // chunks)))


def _cut(op: str, input: Tensor, where: Any, dim: int) -> tuple[Tensor, ...]:
    dim, size = _dim_and_size(op, input, dim)
    if isinstance(where, TensorBase):
        if where._dtype is not dtypes.int64 or where._layout.ndim > 1:
            raise RuntimeError(
                f"{op}: got {where._dtype} indices of shape {list(where._layout.shape)}; "
                "pass a 0-dim or 1-dim int64 tensor"
            )
        where = read(where, f"{op} at the indices in a tensor").tolist()  # type: ignore[arg-type]
    if not isinstance(where, (tuple, list, range)):
        count = _check_count(op, _positive(op, "the number of sections", where))
        return pieces(input, dim, [size // count + (n < size % count) for n in range(count)])
    cuts = [0, *(slice(cut).indices(size)[1] for cut in as_ints(op, (where,))), size]
    if cuts == sorted(cuts):
        return pieces(input, dim, [stop - start for start, stop in pairwise(cuts)])
    # These pieces overlap, so their gradients must be summed, not joined.
    return tuple([SLICE(input, key=along(dim, slice(*bounds))) for bounds in pairwise(cuts)])


@numpy_keywords
@second_names(tensor_indices_or_sections="indices_or_sections")
def tensor_split(
    input: Tensor,
    indices_or_sections: int | Sequence[int] | Tensor | None = None,
    dim: int = 0,
    *,
    sections: int | None = None,
    indices: Sequence[int] | None = None,
) -> tuple[Tensor, ...]:
    """Views of so many sections, whose sizes differ by at most 1; or between these indices."""
    given = [x for x in (indices_or_sections, sections, indices) if x is not None]
    if len(given) != 1:
        raise TypeError("tensor_split: pass either a number of sections or a list of indices")
    return _cut("tensor_split", input, given[0], dim)


def _cut_evenly(op: str, input: Tensor, where: Any, dim: int) -> tuple[Tensor, ...]:
    shape = layout_of(op, input).shape
    needed = 2 if op == "vsplit" else dim + 1
    if len(shape) < needed:
        raise RuntimeError(f"{op}: got shape {list(shape)}; pass at least {needed} dimensions")
    if not isinstance(where, (tuple, list, range)) and shape[dim] % _positive(
        op, "sections", where
    ):
        raise RuntimeError(
            f"{op}: size {shape[dim]} of dimension {dim} is not divisible into {where} sections; "
            "use tensor_split for unequal ones"
        )
    return _cut(op, input, where, dim)


_cut_keywords = second_names(sections="indices_or_sections", indices="indices_or_sections")


@_cut_keywords
def hsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` of dimension 1, or of a vector. Sections must come out equal."""
    dim = 1 if layout_of("hsplit", input).ndim > 1 else 0
    return _cut_evenly("hsplit", input, indices_or_sections, dim)


@_cut_keywords
def vsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` of dimension 0. Sections must come out equal."""
    return _cut_evenly("vsplit", input, indices_or_sections, 0)


@_cut_keywords
def dsplit(input: Tensor, indices_or_sections: int | Sequence[int]) -> tuple[Tensor, ...]:
    """`tensor_split` of dimension 2. Sections must come out equal."""
    return _cut_evenly("dsplit", input, indices_or_sections, 2)


# In PyTorch these forgo the check on later writes. Here the checked forms allow the same writes.
unsafe_chunk, unsafe_split, unsafe_split_with_sizes = chunk, _split_method, split_with_sizes


class Methods:
    _split = pieces
    chunk = chunk
    dsplit = dsplit
    hsplit = hsplit
    split = _split_method
    split_with_sizes = split_with_sizes
    tensor_split = tensor_split
    unbind = unbind
    unsafe_chunk = unsafe_chunk
    unsafe_split = unsafe_split
    unsafe_split_with_sizes = unsafe_split_with_sizes
    vsplit = vsplit
