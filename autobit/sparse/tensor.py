"""The class of sparse tensors: dense tensors of indices and values, and the table of what it does.

Only the values are on the tape. So the stream sees dense tensors alone, and a gradient has an entry
wherever its tensor has one.
"""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from autobit.core import gates
from autobit.core.device import layout as Kind
from autobit.core.events import announce
from autobit.core.layout import Shape
from autobit.core.modes import current
from autobit.dispatch import read
from autobit.ops.copies.writes import deliver
from autobit.sparse.fields import EntriesNode, NoElements, OnlyShape, unsupported
from autobit.sparse.patterns import COO, CSR, Pattern, constant, groups_of, pattern_for
from autobit.tape.views import node_of
from autobit.tensor import Tensor

Handler = TypeVar("Handler", bound=Callable[..., Any])

# By the name of the function or method, whichever of its arguments is sparse.
HANDLERS: dict[str, Callable[..., Any]] = {}


def handles(names: str) -> Callable[[Handler], Handler]:
    def enter(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names.split(), handler))
        return handler

    return enter


def _handled(name: str) -> Any:
    """A method that the dense class does not bring to `__torch_function__`."""
    return lambda self, *args, **kwargs: HANDLERS[name](self, *args, **kwargs)


def _asked_of_values(name: str) -> Any:
    return property(lambda self: getattr(self._entries, name))


def _refused(name: str) -> Any:
    def refuse(*args: Any, **kwargs: Any) -> None:
        raise unsupported(name)

    return refuse


class SparseTensor(Tensor):
    """A tensor that stores some of its elements. All the others are zero."""

    __slots__ = ("_coalesced", "_entries", "_index_tensors", "_kind", "_pattern")
    _coalesced: bool  # as the user is told, and may claim; `Pattern.is_coalesced` is the truth
    _entries: Tensor  # the values, in an object that is this tensor's alone
    _index_tensors: tuple[Tensor, ...]
    _kind: Kind
    _pattern: Pattern | None
    _must_override = True

    @classmethod
    def __torch_function__(
        cls, func: Any, types: Sequence[type], args: Any = (), kwargs: Any = None
    ) -> Any:
        name = getattr(func, "__name__", repr(func))
        kwargs = {**kwargs} if kwargs else {}
        out = kwargs.pop("out", None)
        if isinstance(out, SparseTensor):
            raise unsupported(name, "a sparse out=")
        if name not in HANDLERS:
            raise unsupported(name)
        result = HANDLERS[name](*args, **kwargs)
        if out is not None and (isinstance(result, SparseTensor) or not isinstance(result, Tensor)):
            raise unsupported(name, "out= for a sparse result")
        return deliver(name, result, out)

    # The engine's fields; see `fields.py`.
    _array: Any = NoElements()
    _bits: Any = 0
    _base = _base_node = _trace = None
    _dtype, _storage = _asked_of_values("_dtype"), _asked_of_values("_storage")

    @property
    def _node(self) -> EntriesNode:  # type: ignore[override]
        pick = functools.partial(values_at, pattern_of("backward", self), self.dense_dim())
        return EntriesNode(node_of(self._entries), self, pick)

    @property
    def _dual(self) -> None:
        if self._entries._dual is not None:
            raise unsupported("forward mode", "a sparse tensor that has a tangent")

    def _converted(self, dtype: Any, order: Shape | None) -> Tensor:
        """For the `.grad` of a dense tensor, if a `Function` has given it a sparse gradient."""
        return self.to_dense()._converted(dtype, order)

    layout = property(lambda self: self._kind)
    is_sparse = property(lambda self: self._kind is COO)
    is_sparse_csr = property(lambda self: self._kind is CSR)
    grad_fn, is_leaf = _asked_of_values("grad_fn"), _asked_of_values("is_leaf")
    itemsize, retains_grad = _asked_of_values("itemsize"), _asked_of_values("retains_grad")
    element_size = _asked_of_values("element_size")
    data_ptr, dim_order, is_set_to = map(_refused, ("data_ptr", "dim_order", "is_set_to"))
    storage_offset, stride = map(_refused, ("storage_offset", "stride"))
    nbytes = property(_refused("nbytes"))

    requires_grad_ = _handled("requires_grad_")
    requires_grad = property(lambda self: self._entries.requires_grad, requires_grad_)
    grad = _grad = property(
        _handled("grad.get"), _handled("grad.set"), lambda self: delattr(self._entries, "grad")
    )
    data = property(_handled("data.get"), _handled("data.set"))
    T, mT, H, mH = (property(_handled(name)) for name in ("T", "mT", "H", "mH"))
    real, imag = property(_handled("real")), property(_handled("imag"))
    _indices, _values, _nnz = map(_handled, ("_indices", "_values", "_nnz"))
    _coalesced_ = _handled("_coalesced_")
    __iter__, __reversed__ = _handled("__iter__"), _refused("reversed")
    _repr_html_: Any = None

    def sparse_dim(self) -> int:
        """How many of the first dimensions the indices cover."""
        return self._layout.ndim - self.dense_dim()

    def dense_dim(self) -> int:
        """How many dimensions each stored value has."""
        return self._entries._layout.ndim - 1

    def __reduce_ex__(self, protocol: Any) -> tuple[Any, ...]:
        fields = self._kind.name, self._index_tensors, self._entries.detach(), self._layout.shape
        return _unpickled, (*fields, self._coalesced, self.requires_grad), self.__getstate__()

    def __copy__(self) -> Tensor:
        twin = self.detach().requires_grad_(self.requires_grad)
        vars(twin).update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Tensor:
        entries = copy.deepcopy(self._entries, memo)
        twin = memo[id(self)] = self.detach().clone()
        twin._entries = entries  # type: ignore[attr-defined]
        vars(twin).update(copy.deepcopy(vars(self), memo))
        return twin


# The dense class's methods of these names are public functions too, and so come to the table.
HANDLERS.update(
    get_device=lambda input: input._entries.get_device(),
    is_complex=lambda input: input._entries.is_complex(),
    is_contiguous=lambda input, memory_format=None: False,
    is_floating_point=lambda input: input._entries.is_floating_point(),
    is_inference=lambda input: input._entries.is_inference(),
    is_same_size=lambda input, other: input.shape == other.shape,
    is_signed=lambda input: input._entries.is_signed(),
    numel=lambda input: input._layout.size,
)


def assemble(
    kind: Kind, indices: Sequence[Tensor], values: Tensor, shape: Shape, coalesced: bool = False
) -> SparseTensor:
    """A sparse tensor on the memory of these, with no checks."""
    gates.arm()
    tensor = object.__new__(SparseTensor)
    is_taped = current.recording and values.requires_grad
    keeps_history = is_taped or (current.duals and values._dual is not None)
    tensor._entries = values.view(values._layout.shape) if keeps_history else values.detach()
    tensor._kind, tensor._index_tensors, tensor._pattern = kind, tuple(indices), None
    tensor._layout = OnlyShape(tuple(shape))  # type: ignore[assignment]
    tensor._coalesced = coalesced or values._layout.shape[0] < 2
    return tensor


def _unpickled(kind: str, *fields: Any) -> Tensor:
    """Pickles name this function, so it keeps its place and its arguments."""
    *parts, requires_grad = fields
    return assemble(Kind[kind], *parts).requires_grad_(requires_grad)


def with_values(input: SparseTensor, values: Tensor, *, is_view: bool = False) -> SparseTensor:
    """Other values at the same places. Only a view shares the memory of the indices."""
    indices = input._index_tensors
    if not is_view:  # a `clone` could be deferred, and would then end the trace when it is read
        indices = tuple([constant(read(x, "clone").copy()) for x in indices])
    shape = input._layout.shape[: input.sparse_dim()] + values._layout.shape[1:]
    result = assemble(input._kind, indices, values, shape, input._coalesced)
    result._pattern = input._pattern
    return result


def pattern_of(op: str, input: SparseTensor) -> Pattern:
    """See Note [Patterns]."""
    announce("unrepeatable", "the function uses a sparse tensor", "pass dense tensors")
    indices = [read(x, op) for x in input._index_tensors]
    known, shape = input._pattern, input._layout.shape[: input.sparse_dim()]
    if known is None or not known.matches(input._kind, indices, shape):
        known = input._pattern = pattern_for(op, input._kind, indices, shape)
    return known


def summed_into(count: int, groups: Tensor, values: Tensor) -> Tensor:
    return values.new_zeros((count, *values._layout.shape[1:])).index_add(0, groups, values)


def values_at(pattern: Pattern, dense_dim: int, source: Tensor) -> Tensor:
    """What a sparse or dense tensor of the same shape holds at each entry of a pattern."""
    if not isinstance(source, SparseTensor):
        return source[pattern.index]
    if source.dense_dim() != dense_dim:
        raise unsupported("sparse_mask", "a tensor with another number of sparse dimensions")
    own = pattern_of("sparse_mask", source)
    if own is pattern and not own.has_repeats:
        return source._entries
    groups = groups_of(np.hstack([own.coordinates, pattern.coordinates]), pattern.shape)
    sums = summed_into(len(groups.first), groups.of_entry[: own.count], source._entries)
    return sums[groups.of_entry[own.count :]]


def sparse_operand(op: str, input: Any) -> SparseTensor:
    if not isinstance(input, SparseTensor):
        got = "a dense tensor" if isinstance(input, Tensor) else type(input).__name__
        raise RuntimeError(f"{op}: expected a sparse tensor, got {got}; use .to_sparse()")
    return input
