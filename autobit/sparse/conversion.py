"""Between dense tensors and the sparse layouts, and the parts of a sparse tensor."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from autobit.core import dtypes
from autobit.core.device import CPU, layout as Kind, strided
from autobit.core.layout import Array, Shape
from autobit.dispatch import read
from autobit.ops.creation.filled import zeros_like
from autobit.sparse.fields import unsupported
from autobit.sparse.patterns import COO, CSC, CSR, Groups, constant, groups_of, starts_of
from autobit.sparse.tensor import (
    HANDLERS,
    SparseTensor,
    assemble,
    handles,
    pattern_of,
    sparse_operand,
    summed_into,
    values_at,
    with_values,
)
from autobit.tensor import Tensor

_INDEX_NAMES = {
    COO: ("indices",),
    CSR: ("crow_indices", "col_indices"),
    CSC: ("ccol_indices", "row_indices"),
}


def check_kind(op: str, kind: Any) -> None:
    if kind not in _INDEX_NAMES:
        raise NotImplementedError(
            f"{op}: got the layout {kind}; use sparse_coo, sparse_csr or sparse_csc"
        )


def _summed(groups: Groups, values: Tensor) -> Tensor:
    count = groups.places.shape[1]
    if count == values._layout.shape[0]:
        return values[groups.first]
    return summed_into(count, groups.of_entry, values)


def _of_sorted(kind: Kind, places: Array, values: Tensor, shape: Shape) -> SparseTensor:
    """For CSC, `places` has the columns first."""
    if kind is COO:
        return assemble(COO, [constant(places.copy())], values, shape, True)
    indices = starts_of(places[0], shape[kind is CSC]), places[1].copy()
    return assemble(kind, [*map(constant, indices)], values, shape, True)


def from_entries(kind: Kind, places: Array, values: Tensor, shape: Shape) -> SparseTensor:
    """The coalesced sum of these entries, on new memory. Only a matrix can be compressed."""
    kind = kind if len(places) == 2 else COO
    step = -1 if kind is CSC else 1
    groups = groups_of(places[::step], shape[: len(places)][::step])
    return _of_sorted(kind, groups.places, _summed(groups, values), shape)


def in_layout(op: str, input: SparseTensor, kind: Kind) -> SparseTensor:
    """Truly coalesced, and in this layout. It may be `input`, or share its values."""
    pattern, shape = pattern_of(op, input), input._layout.shape
    if pattern.is_coalesced and kind is input._kind:
        return input
    if kind is not COO and len(pattern.shape) != 2:
        raise unsupported(op, f"{kind} with {len(pattern.shape)} sparse dimensions")
    if pattern.is_coalesced and CSC not in (kind, input._kind):
        return _of_sorted(kind, pattern.coordinates, input._entries, shape)
    groups = (pattern.transposed if kind is CSC else pattern).groups
    return _of_sorted(kind, groups.places, _summed(groups, input._entries), shape)


def without_repeats(op: str, input: SparseTensor) -> SparseTensor:
    """For whatever is not linear in the values."""
    return in_layout(op, input, input._kind) if pattern_of(op, input).has_repeats else input


@handles("to_sparse to_sparse_coo")
def to_sparse(
    input: Tensor,
    sparse_dim: int | None = None,
    layout: Kind | None = None,
    blocksize: None = None,
    dense_dim: int | None = None,
) -> Tensor:
    op, kind = "to_sparse", layout or COO
    check_kind(op, kind)
    if blocksize is not None:
        raise NotImplementedError(f"{op}: there are no block layouts; leave blocksize out")
    if dense_dim is not None:
        if sparse_dim is not None:
            raise TypeError(f"{op}: got both sparse_dim and dense_dim; pass one")
        sparse_dim = input.ndim - dense_dim
    if isinstance(input, SparseTensor):
        if sparse_dim not in (None, input.sparse_dim()):
            raise unsupported(op, "another number of sparse dimensions")
        return input if kind is input._kind else in_layout(op, input, kind)
    shape = input._layout.shape
    count = len(shape) if sparse_dim is None else sparse_dim
    if not 1 <= count <= len(shape):
        raise RuntimeError(
            f"{op}: a tensor of shape {list(shape)} cannot have {count} sparse dimensions; "
            "it needs at least one, and no more than it has"
        )
    if kind is not COO and count != 2:
        raise NotImplementedError(f"{op}: {kind} needs 2 sparse dimensions, got {count}; use COO")
    is_stored = (read(input, op) != 0).any(tuple(range(count, len(shape))))
    places = np.stack(np.nonzero(is_stored.T if kind is CSC else is_stored))
    index = tuple(map(constant, places[::-1] if kind is CSC else places))
    return _of_sorted(kind, places, input[index], shape)


@handles("to_dense")
def to_dense(
    input: SparseTensor, dtype: dtypes.dtype | None = None, *, masked_grad: bool | None = None
) -> Tensor:
    if masked_grad is False and input.requires_grad:
        raise NotImplementedError("to_dense: gradients are always masked; leave masked_grad out")
    index, values = pattern_of("to_dense", input).index, input._entries
    dense = values.new_zeros(input._layout.shape).index_put_(index, values, accumulate=True)
    return dense if dtype is None else dense.to(dtype)


def _in(op: str, kind: Kind, input: SparseTensor) -> SparseTensor:
    if input._kind is not kind:
        raise RuntimeError(
            f"{op}: expected the layout {kind}, got {input._kind}; use .to_{kind.name}()"
        )
    return input


@handles("coalesce")
def _coalesce(input: SparseTensor) -> Tensor:
    if _in("coalesce", COO, input)._coalesced:
        return input
    result = in_layout("coalesce", input, COO)
    return result.clone()._coalesced_(True) if result is input else result


@handles("_coalesced_")
def _claim(input: SparseTensor, coalesced: bool) -> Tensor:
    _in("_coalesced_", COO, input)._coalesced = bool(coalesced)
    return input


def _if_coalesced(op: str, input: SparseTensor) -> SparseTensor:
    if input._kind is COO and not input._coalesced:
        raise RuntimeError(f"{op}: the tensor is uncoalesced; call .coalesce() first")
    return input


def _index_getter(name: str, kind: Kind, position: int) -> Callable[[SparseTensor], Tensor]:
    return lambda x: _if_coalesced(name, _in(name, kind, x))._index_tensors[position].detach()


for _kind, _names in _INDEX_NAMES.items():
    HANDLERS.update({x: _index_getter(x, _kind, n) for n, x in enumerate(_names)})
HANDLERS.update(
    _indices=lambda x: _in("_indices", COO, x)._index_tensors[0].detach(),
    _nnz=lambda x: x._entries._layout.shape[0],
    _values=lambda x: x._entries.detach(),
    is_coalesced=lambda x: _in("is_coalesced", COO, x)._coalesced,
    to_sparse_csc=lambda x, dense_dim=None: to_sparse(x, None, CSC, None, dense_dim),
    to_sparse_csr=lambda x, dense_dim=None: to_sparse(x, None, CSR, None, dense_dim),
    values=lambda x: _if_coalesced("values", x)._entries.view(x._entries.shape),
)


@handles("sparse_mask")
def sparse_mask(input: Tensor, mask: Tensor) -> Tensor:
    mask = without_repeats("sparse_mask", sparse_operand("sparse_mask", mask))
    if input.shape != mask.shape:
        raise RuntimeError(
            f"sparse_mask: got shape {list(input.shape)} and a mask of shape {list(mask.shape)}; "
            "they must be the same"
        )
    values = values_at(pattern_of("sparse_mask", mask), mask.dense_dim(), input)
    return with_values(mask, values.clone() if isinstance(input, SparseTensor) else values)


@handles("clone")
def _clone(input: SparseTensor, **options: Any) -> Tensor:
    return with_values(input, input._entries.clone(**options))


def _cast(name: str) -> Callable[..., Any]:
    def cast(input: Tensor, *args: Any, **kwargs: Any) -> Any:
        args = tuple([x._entries if isinstance(x, SparseTensor) else x for x in args])
        if not isinstance(input, SparseTensor):
            return getattr(input, name)(*args, **kwargs)
        if name == "type" and args and isinstance(args[0], str):
            args = args[0].replace(".sparse.", "."), *args[1:]
        values = getattr(input._entries, name)(*args, **kwargs)
        if isinstance(values, str):
            return values.replace(".", ".sparse.", 1)
        if values is input._entries:
            return input
        if values.device is not CPU:
            raise unsupported(name, f"a sparse tensor on the {values.device} device")
        if dtypes.is_inexact(values.dtype) and dtypes.is_inexact(input.dtype):
            return with_values(input, values)
        input = without_repeats(name, input)  # a sum of casts would not be the cast of the sum
        return with_values(input, getattr(input._entries, name)(*args, **kwargs))

    return cast


_CASTS = """
    bfloat16 bool byte cdouble cfloat char cpu cuda double float half int long pin_memory short to
    type type_as
"""
HANDLERS.update({name: _cast(name) for name in _CASTS.split()})


@handles("zeros_like empty_like")
def _zeros_like(input: SparseTensor, *, layout: Kind | None = None, **options: Any) -> Tensor:
    kind, shape, count = layout or input._kind, input._layout.shape, input.sparse_dim()
    if kind is strided:
        return zeros_like(input._entries.new_zeros(()).expand(shape), **options)
    check_kind("zeros_like", kind)
    requires_grad = options.pop("requires_grad", False)
    values = zeros_like(input._entries.detach()[:0], **options)
    if values.device is not CPU:
        raise unsupported("zeros_like", f"a sparse tensor on the {values.device} device")
    empty = _of_sorted(COO, np.zeros((count, 0), np.int64), values, shape)
    return in_layout("zeros_like", empty, kind).requires_grad_(requires_grad)


@handles("__repr__")
def _repr(input: SparseTensor) -> str:
    lines = []
    parts = *input._index_tensors, input._entries.detach()
    for name, part in zip((*_INDEX_NAMES[input._kind], "values"), parts):
        lines.append(f"{name}={part!r}".replace("\n", "\n" + " " * (len(name) + 1)))
    remarks = [f"size={input._layout.shape}", f"nnz={input._nnz()}", f"layout={input._kind}"]
    if input.requires_grad:
        remarks.append(f"grad_fn={input.grad_fn}" if input.grad_fn else "requires_grad=True")
    return "tensor(" + ",\n".join([*lines, ", ".join(remarks)]).replace("\n", "\n       ") + ")"


HANDLERS["__format__"] = lambda input, spec: format(repr(input), spec)
