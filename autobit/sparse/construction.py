"""Sparse tensors from their indices and values."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, ClassVar, TypedDict, Unpack

import numpy as np

from autobit.core import dtypes
from autobit.core.device import CPU, DeviceLike, layout as Kind
from autobit.core.shapes import as_shape
from autobit.core.storage import no_values_error
from autobit.dispatch import read
from autobit.ops.creation.from_data import as_tensor
from autobit.sparse.conversion import check_kind, from_entries
from autobit.sparse.fields import unsupported
from autobit.sparse.patterns import COO, CSC, CSR, constant, is_ascending, lines_of, starts_of
from autobit.sparse.tensor import SparseTensor, assemble, pattern_of
from autobit.tensor import Tensor

Size = Sequence[int] | None


class Options(TypedDict, total=False):
    """The keywords of a sparse constructor."""

    dtype: dtypes.dtype | None
    device: DeviceLike
    pin_memory: bool
    requires_grad: bool
    check_invariants: bool | None


class check_sparse_tensor_invariants:
    """Have the constructors also check that indices are sorted and distinct, where they should be.

    It is a context manager and a decorator. That indices are in range is always checked.
    """

    _is_on: ClassVar[bool] = False

    def __init__(self, enable: bool = True) -> None:
        self.state = enable
        self._before: list[bool] = []

    @staticmethod
    def is_enabled() -> bool:
        """Whether the checks are on."""
        return check_sparse_tensor_invariants._is_on

    @staticmethod
    def enable() -> None:
        """Switch the checks on."""
        check_sparse_tensor_invariants._is_on = True

    @staticmethod
    def disable() -> None:
        """Switch the checks off."""
        check_sparse_tensor_invariants._is_on = False

    def __enter__(self) -> None:
        self._before.append(self.is_enabled())
        check_sparse_tensor_invariants._is_on = self.state

    def __exit__(self, *exception: object) -> None:
        check_sparse_tensor_invariants._is_on = self._before.pop()

    def __call__(self, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def checked(*args: Any, **kwargs: Any) -> Any:
            with self:
                return function(*args, **kwargs)

        return checked


def _part(op: str, data: Any, dtype: dtypes.dtype | None, device: DeviceLike = None) -> Tensor:
    if isinstance(data, SparseTensor):
        raise unsupported(op)
    part = as_tensor(data, dtype, device or (data.device if isinstance(data, Tensor) else CPU))
    if part.device is not CPU:
        raise no_values_error(op, part.device)
    return part if type(part) is Tensor else part.as_subclass(Tensor)


def _values(op: str, data: Any, options: Options) -> Tensor:
    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"{op}: got an unexpected keyword argument {min(unknown)!r}")
    values = _part(op, data, options.get("dtype"), options.get("device"))
    return values if values.ndim else values.view(1)


def _finished(op: str, result: SparseTensor, options: Options) -> Tensor:
    pattern, wanted = pattern_of(op, result), options.get("check_invariants")
    is_strict = check_sparse_tensor_invariants.is_enabled() if wanted is None else wanted
    if is_strict and result._coalesced and not pattern.is_coalesced:
        raise RuntimeError(
            f"{op}: the indices are not sorted and distinct; build an uncoalesced COO tensor, "
            "and convert that"
        )
    return result.requires_grad_() if options.get("requires_grad") else result


def _misfit(op: str, indices: Sequence[Tensor], values: Tensor, size: Size, rule: str) -> Exception:
    shapes = " and ".join([str(list(x.shape)) for x in indices])
    return RuntimeError(
        f"{op}: indices of shape {shapes} and values of shape {list(values.shape)} do not make a "
        f"tensor of size {size if size is None else list(size)}; {rule}"
    )


def _extent(op: str, index: Tensor) -> Any:
    """The least size that holds these indices, along their last dimension."""
    return (read(index, op).max(-1, initial=-1) + 1).tolist()


def sparse_coo_tensor(
    indices: Any = None,
    values: Any = None,
    size: Size = None,
    *,
    is_coalesced: bool | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """A tensor with `values[n]` at `indices[:, n]`, on their memory. Values at one place add up.

    With only a size, it has no entries.
    """
    op = "sparse_coo_tensor"
    if values is None:
        if (indices is None) == (size is None):
            raise TypeError(f"{op}: pass indices and values, or only a size")
        size = as_shape(op, (indices if size is None else size,))
        indices, values = np.zeros((len(size), 0), np.int64), []
    if isinstance(indices, (list, tuple)) and indices and isinstance(indices[0], np.ndarray):
        indices = np.stack(indices)
    result = of_coordinates(
        op, _part(op, indices, dtypes.int64), _values(op, values, options), size
    )
    result._coalesced |= bool(is_coalesced)
    return _finished(op, result, options)


def of_coordinates(op: str, index: Tensor, values: Tensor, size: Size) -> SparseTensor:
    """Checks the shapes, and reads no index if it has a size."""
    if index.ndim != 2 or not len(index) or index.shape[1] != len(values):
        raise _misfit(op, [index], values, size, "pass (dimensions, entries) and (entries, ...)")
    dense = values._layout.shape[1:]
    shape = (*_extent(op, index), *dense) if size is None else as_shape(op, (size,))
    if len(shape) < len(index) or shape[len(index) :] != dense:
        rule = "it needs a dimension for each row of the indices, and then those of one value"
        raise _misfit(op, [index], values, shape, rule)
    return assemble(COO, [index.detach()], values, shape)


def _compressed(
    op: str, kind: Kind, given: tuple[Any, Any], data: Any, size: Size, options: Options
) -> Tensor:
    indices = [_part(op, x, None if isinstance(x, Tensor) else dtypes.int64) for x in given]
    return _finished(op, of_lines(op, kind, indices, _values(op, data, options), size), options)


def of_lines(
    op: str, kind: Kind, indices: Sequence[Tensor], values: Tensor, size: Size
) -> SparseTensor:
    """`of_coordinates`, for a compressed layout."""
    starts, within = indices
    if starts.dtype is not within.dtype or starts.dtype not in (dtypes.int32, dtypes.int64):
        raise RuntimeError(
            f"{op}: got indices of {starts.dtype} and {within.dtype}; both must be int32 or int64"
        )
    if starts.ndim > 1:
        raise NotImplementedError(f"{op}: there are no batches of {kind}; use sparse_coo_tensor")
    if (starts.ndim, within.ndim) != (1, 1) or len(within) != len(values) or not len(starts):
        raise _misfit(op, indices, values, size, "pass two vectors, with an index for each value")
    dense = values._layout.shape[1:]
    if size is None:
        size = (len(starts) - 1, _extent(op, within))[:: 1 if kind is CSR else -1] + dense
    shape = as_shape(op, (size,))
    if len(shape) < 2 or shape[2:] != dense or shape[kind is CSC] != len(starts) - 1:
        rule = "the compressed indices need one more element than their dimension"
        raise _misfit(op, indices, values, shape, rule)
    return assemble(kind, [x.detach() for x in indices], values, shape, True)


def sparse_csr_tensor(
    crow_indices: Any, col_indices: Any, values: Any, size: Size = None, **options: Unpack[Options]
) -> Tensor:
    """A matrix whose row `i` has the entries from `crow_indices[i]` up to `crow_indices[i + 1]`."""
    return _compressed("sparse_csr_tensor", CSR, (crow_indices, col_indices), values, size, options)


def sparse_csc_tensor(
    ccol_indices: Any, row_indices: Any, values: Any, size: Size = None, **options: Unpack[Options]
) -> Tensor:
    """`sparse_csr_tensor`, with the columns compressed."""
    return _compressed("sparse_csc_tensor", CSC, (ccol_indices, row_indices), values, size, options)


def sparse_compressed_tensor(
    compressed_indices: Any,
    plain_indices: Any,
    values: Any,
    size: Size = None,
    *,
    layout: Kind | None = None,
    **options: Unpack[Options],
) -> Tensor:
    """`sparse_csr_tensor` or `sparse_csc_tensor`, as `layout` says."""
    op = "sparse_compressed_tensor"
    if layout is None or layout is COO:
        raise RuntimeError(f"{op}: got the layout {layout}; pass sparse_csr or sparse_csc")
    check_kind(op, layout)
    return _compressed(op, layout, (compressed_indices, plain_indices), values, size, options)


def spdiags(
    diagonals: Tensor, offsets: Tensor, shape: Sequence[int], layout: Kind | None = None
) -> Tensor:
    """A matrix with `diagonals[n, j]` in column `j` of the diagonal `offsets[n]`."""
    op, size = "spdiags", as_shape("spdiags", (shape,))
    check_kind(op, layout or COO)
    diagonals = diagonals[None] if diagonals.ndim == 1 else diagonals
    shifts = read(offsets, op).reshape(-1)
    is_distinct = shifts.dtype.kind == "i" and len(set(shifts.tolist())) == len(shifts)
    if diagonals.ndim != 2 or len(size) != 2 or len(diagonals) != len(shifts) or not is_distinct:
        raise RuntimeError(
            f"{op}: got diagonals of shape {list(diagonals.shape)}, offsets {shifts.tolist()} and "
            f"shape {list(size)}; pass a distinct integer for each diagonal, and two sizes"
        )
    rows = np.arange(min(diagonals.shape[1], size[1])) - shifts[:, None]
    which, columns = np.nonzero((rows >= 0) & (rows < size[0]))
    values = diagonals[constant(which), constant(columns)]
    return from_entries(layout or COO, np.stack([rows[which, columns], columns]), values, size)


def _convert_indices_from_coo_to_csr(
    input: Tensor, size: int, *, out_int32: bool = False
) -> Tensor:
    """From the sorted row of each entry to where each row starts."""
    op = "_convert_indices_from_coo_to_csr"
    rows = read(input, op)
    is_valid = rows.ndim == 1 and rows.dtype.kind in "iu" and size >= 0 and is_ascending(rows)
    if not is_valid or (rows.size and not 0 <= rows[0] <= rows[-1] < size):
        raise RuntimeError(f"{op}: pass a sorted vector of integers from 0 and below {size}")
    return constant(starts_of(rows, size).astype(np.int32 if out_int32 else np.int64))


def _convert_indices_from_csr_to_coo(
    crow_indices: Tensor, col_indices: Tensor, *, out_int32: bool = False, transpose: bool = False
) -> Tensor:
    """The row and the column of each entry, as the two rows of a matrix."""
    op = "_convert_indices_from_csr_to_coo"
    starts, columns = read(crow_indices, op), read(col_indices, op)
    if any(x.ndim != 1 or x.dtype.kind != "i" for x in (starts, columns)):
        raise RuntimeError(f"{op}: pass two vectors of integers")
    pair = lines_of(op, starts, len(columns)), columns
    places = np.stack(pair[::-1] if transpose else pair)
    return constant(places.astype(np.int32 if out_int32 else np.int64))


class OneDtype(type):
    """Makes a class stand for the COO tensors of its `dtype`, in calls and in `isinstance`."""

    dtype: dtypes.dtype

    def __call__(cls, *args: Any, device: DeviceLike = None) -> Tensor:
        if all(isinstance(x, int) for x in args):
            args = (args or (0,),)
        return sparse_coo_tensor(*args, dtype=cls.dtype, device=device)

    def __instancecheck__(cls, instance: object) -> bool:
        is_sparse = isinstance(instance, SparseTensor) and instance.is_sparse
        return is_sparse and instance.dtype is cls.dtype  # type: ignore[attr-defined]


def legacy_class(name: str, dtype: dtypes.dtype) -> OneDtype:
    doc = f"An older spelling of `sparse_coo_tensor` with {dtype}."
    return OneDtype(name, (), {"dtype": dtype, "__doc__": doc, "__module__": "autobit.sparse"})
