"""Views without the sharing: copies of them, and copies of a tensor with one of them replaced."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from autobit.core.base import Number, layout_of
from autobit.core.shapes import wrap_dim
from autobit.ops.copies.conversion import converted
from autobit.ops.copies.writes import Out, deliver, deliver_all, fill_
from autobit.ops.reductions.numpy_keywords import numpy_keywords
from autobit.ops.views import (
    bit_views,
    dimensions as views,
    reshaping,
    splitting,
    strided as windows,
)

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "alias_copy",
    "as_strided_copy",
    "as_strided_scatter",
    "detach_copy",
    "diagonal_copy",
    "diagonal_scatter",
    "expand_copy",
    "fill",
    "narrow_copy",
    "permute_copy",
    "select_copy",
    "select_scatter",
    "slice_copy",
    "slice_scatter",
    "split_copy",
    "split_with_sizes_copy",
    "squeeze_copy",
    "t_copy",
    "transpose_copy",
    "unbind_copy",
    "unfold_copy",
    "unsqueeze_copy",
    "view_as_complex_copy",
    "view_as_real_copy",
    "view_copy",
]


def _copying(name: str, view: Callable[..., Any]) -> Callable[..., Any]:
    op = f"{name}_copy"

    def copy_of_view(input: Tensor, *args: Any, out: Any = None, **kwargs: Any) -> Any:
        layout_of(op, input)
        found = view(input, *args, **kwargs)
        if isinstance(found, tuple):
            return tuple(deliver_all(op, [converted(x, x._dtype, None) for x in found], out))
        return deliver(op, converted(found, found._dtype, None), out)

    copy_of_view.__name__ = copy_of_view.__qualname__ = op
    copy_of_view.__doc__ = f"What `{name}` shows, as a contiguous copy."
    return copy_of_view


def _slice(
    input: Tensor, dim: int = 0, start: int | None = None, end: int | None = None, step: int = 1
) -> Tensor:
    return input[views.along(wrap_dim("slice", dim, input.ndim), slice(start, end, step))]


def _view(input: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    return reshaping.view(input.resolve_conj().resolve_neg().contiguous(), *args, **kwargs)


alias_copy = _copying("alias", lambda input: input)
as_strided_copy = _copying("as_strided", windows.as_strided)
detach_copy = _copying("detach", views.detach)
diagonal_copy = _copying("diagonal", views.diagonal)
expand_copy = _copying("expand", views.expand)
narrow_copy = _copying("narrow", views.narrow)
permute_copy = _copying("permute", views.permute)
select_copy = _copying("select", views.select)
slice_copy = _copying("slice", _slice)
split_copy = _copying("split", splitting.Methods.split)
split_with_sizes_copy = _copying("split_with_sizes", splitting.split_with_sizes)
squeeze_copy = _copying("squeeze", reshaping.squeeze)
t_copy = _copying("t", views.t)
transpose_copy = _copying("transpose", views.transpose)
unbind_copy = _copying("unbind", splitting.unbind)
unfold_copy = _copying("unfold", windows.Methods.unfold)
unsqueeze_copy = _copying("unsqueeze", reshaping.unsqueeze)
view_as_complex_copy = _copying(
    "view_as_complex", lambda input: bit_views.view_as_complex(alias_copy(input))
)
view_as_real_copy = _copying(
    "view_as_real", lambda input: bit_views.view_as_real(input.resolve_conj())
)
view_copy = _copying("view", _view)


def _with_replaced(
    op: str, input: Tensor, src: Tensor, view: Callable[..., Tensor], *args: Any
) -> Tensor:
    layout_of(op, input)
    result = input.clone()
    window = view(result, *args)
    if layout_of(op, src).shape != window._layout.shape:
        raise RuntimeError(
            f"{op}: src has shape {list(src.shape)}; pass one with the shape of what it replaces, "
            f"{list(window.shape)}"
        )
    window.copy_(src)
    return result


@numpy_keywords
def select_scatter(input: Tensor, src: Tensor, dim: int, index: int) -> Tensor:
    """A copy of `input` with `src` in place of `input.select(dim, index)`."""
    return _with_replaced("select_scatter", input, src, views.select, dim, index)


@numpy_keywords
def slice_scatter(
    input: Tensor,
    src: Tensor,
    dim: int = 0,
    start: int | None = None,
    end: int | None = None,
    step: int = 1,
    *,
    out: Out = None,
) -> Tensor:
    """A copy of `input` with `src` in place of `start:end:step` of one dimension."""
    result = _with_replaced("slice_scatter", input, src, _slice, dim, start, end, step)
    return deliver("slice_scatter", result, out)


def diagonal_scatter(
    input: Tensor, src: Tensor, offset: int = 0, dim1: int = 0, dim2: int = 1
) -> Tensor:
    """A copy of `input` with `src` in place of `input.diagonal(offset, dim1, dim2)`."""
    return _with_replaced("diagonal_scatter", input, src, views.diagonal, offset, dim1, dim2)


def as_strided_scatter(
    input: Tensor,
    src: Tensor,
    size: Sequence[int],
    stride: Sequence[int],
    storage_offset: int | None = None,
) -> Tensor:
    """A copy of `input` with `src` in place of `input.as_strided(size, stride, storage_offset)`."""
    op = "as_strided_scatter"
    input = input.clone() if layout_of(op, input).overlaps_itself() else input
    memory = input.new_zeros(input._storage.layout.span // input.itemsize)
    own = input.shape, input.stride(), input.storage_offset()
    memory.as_strided(*own).copy_(input)
    start = own[2] if storage_offset is None else storage_offset
    memory = _with_replaced(op, memory, src, windows.as_strided, size, stride, start)
    return memory.as_strided(*own).clone()


def fill(input: Tensor, value: Tensor | Number) -> Tensor:
    """`fill_`, on a copy."""
    layout_of("fill", input)
    return fill_(input.clone(), value)


def fill_diagonal_(input: Tensor, fill_value: Number, wrap: bool = False) -> Tensor:
    """Set the elements whose indices are all equal.

    With `wrap`, the diagonal of a tall matrix starts again one row after each end.
    """
    shape = input._layout.shape
    if len(shape) < 2 or (len(shape) > 2 and len(set(shape)) > 1):
        raise RuntimeError(
            f"fill_diagonal_: got shape {list(shape)}; pass a matrix, or a tensor with more "
            "dimensions that are all of equal length"
        )
    starts = range(0, shape[0], shape[1] + 1) if wrap and len(shape) == 2 else [0]
    for start in starts:
        diagonal = input[start:]
        while diagonal._layout.ndim > 1:
            diagonal = diagonal.diagonal()
        fill_(diagonal, fill_value)
    return input


class Methods:
    as_strided_scatter = as_strided_scatter
    diagonal_scatter = diagonal_scatter
    fill_diagonal_ = fill_diagonal_
    narrow_copy = narrow_copy
    select_scatter = select_scatter
    slice_scatter = slice_scatter
