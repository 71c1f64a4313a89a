"""A sparse tensor as PyTorch pickles it: its layout, and the dense tensors that it is made of."""

from __future__ import annotations

from collections import OrderedDict
from typing import Any

from autobit.core.device import layout, strided
from autobit.core.dtypes import int64
from autobit.core.loading import load_module
from autobit.nn.parameter import Parameter
from autobit.serialization import plain_data
from autobit.serialization.errors import CheckpointError, expect
from autobit.serialization.tensors import rebuild_parameter
from autobit.tensor import Tensor

LAYOUTS = layout.sparse_coo, layout.sparse_csr, layout.sparse_csc


def layout_named(name: str) -> layout:
    """A sparse layout or the dense one, as PyTorch writes it."""
    found = [kind for kind in LAYOUTS if name == f"torch.{kind.name}"]
    return found[0] if found else plain_data.layout_named(name)


def rebuild(kind: layout, fields: tuple[Any, ...]) -> Tensor:
    """A leaf. The older format fills its parts later, so the indices are checked at each use."""
    count = 2 if kind is layout.sparse_coo else 3
    if kind not in LAYOUTS or not count < len(expect(fields, tuple, "a sparse tensor")) <= 4:
        raise CheckpointError("it describes a sparse tensor that is impossible")
    *indices, values = (expect(x, Tensor, "a part of a sparse tensor") for x in fields[:count])
    size, *rest = fields[count:]
    if any(x.layout is not strided or not x.is_cpu for x in (*indices, values)):
        raise CheckpointError("the parts of a sparse tensor must be dense, and go to the CPU")
    construction = load_module("autobit.sparse.construction")
    op, parts = "load", (values.detach(), tuple(expect(size, (tuple, list), "a tensor's shape")))
    if kind is not layout.sparse_coo:
        tensor = construction.of_lines(op, kind, indices, *parts)
    elif indices[0].dtype is int64:
        tensor = construction.of_coordinates(op, indices[0], *parts)
        tensor._coalesced |= bool(rest) and rest[0] is True
    else:
        raise CheckpointError(f"a sparse tensor has indices of {indices[0].dtype}")
    tensor._entries.requires_grad_(values.requires_grad)
    return tensor


def take_apart(tensor: Any) -> tuple[Any, ...]:
    """The call that rebuilds a sparse tensor. The format has no place for attributes."""
    if isinstance(tensor, Parameter):
        return rebuild_parameter, (tensor.detach(), tensor.requires_grad, OrderedDict())
    values = tensor._values().requires_grad_(tensor.requires_grad)
    flags = (tensor.is_coalesced(),) if tensor.is_sparse else ()
    return rebuild, (tensor.layout, (*tensor._index_tensors, values, tensor.shape, *flags))
