"""The methods that lead to sparse tensors, which load on first need, and those that need one."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from autobit.core.device import layout as Kind
from autobit.core.loading import load_module

if TYPE_CHECKING:
    from autobit.tensor import Tensor


def _conversion() -> Any:
    return load_module("autobit.sparse.conversion")


def _only_sparse(name: str, doc: str) -> Callable[..., Any]:
    def refuse(self: Tensor, *args: Any) -> Any:
        raise RuntimeError(f"{name}: expected a sparse tensor, got a dense one; use .to_sparse()")

    refuse.__name__, refuse.__doc__ = name, doc
    return refuse


class Methods:
    def to_sparse(
        self,
        sparse_dim: int | None = None,
        *,
        layout: Kind | None = None,
        blocksize: None = None,
        dense_dim: int | None = None,
    ) -> Tensor:
        """The elements that are not zero, as a sparse tensor; by default in the COO layout."""
        return _conversion().to_sparse(self, sparse_dim, layout, blocksize, dense_dim)

    def to_sparse_coo(self) -> Tensor:
        """`to_sparse`, with a list of coordinates."""
        return _conversion().to_sparse(self)

    def to_sparse_csr(self, dense_dim: int | None = None) -> Tensor:
        """`to_sparse`, with compressed rows."""
        return _conversion().to_sparse(self, layout=Kind.sparse_csr, dense_dim=dense_dim)

    def to_sparse_csc(self, dense_dim: int | None = None) -> Tensor:
        """`to_sparse`, with compressed columns."""
        return _conversion().to_sparse(self, layout=Kind.sparse_csc, dense_dim=dense_dim)

    def sparse_mask(self, mask: Tensor) -> Tensor:
        """A sparse tensor with this one's elements, at the places of the sparse `mask`."""
        return _conversion().sparse_mask(self, mask)

    def sparse_dim(self) -> int:
        """How many dimensions are sparse: none, in a dense tensor."""
        return 0

    def dense_dim(self: Any) -> int:
        """How many dimensions are dense: all, in a dense tensor."""
        return int(self._layout.ndim)

    coalesce = _only_sparse("coalesce", "A COO tensor with sorted indices and no place twice.")
    is_coalesced = _only_sparse("is_coalesced", "Whether a COO tensor is marked as coalesced.")
    indices = _only_sparse("indices", "The coordinates of a coalesced COO tensor's entries.")
    values = _only_sparse("values", "The stored values of a coalesced sparse tensor.")
    crow_indices = _only_sparse("crow_indices", "Where each row of a CSR matrix starts.")
    col_indices = _only_sparse("col_indices", "The column of each entry of a CSR matrix.")
    ccol_indices = _only_sparse("ccol_indices", "Where each column of a CSC matrix starts.")
    row_indices = _only_sparse("row_indices", "The row of each entry of a CSC matrix.")
    _indices = _only_sparse("_indices", "`indices`, whether or not the tensor is coalesced.")
    _values = _only_sparse("_values", "`values`, detached, whether or not it is coalesced.")
    _nnz = _only_sparse("_nnz", "The number of stored entries.")
    _coalesced_ = _only_sparse("_coalesced_", "Mark a COO tensor as coalesced, or as not.")
