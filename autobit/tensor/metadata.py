"""What can be told of a tensor without reading its data."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, overload

from autobit.core import device, dtypes
from autobit.core.base import TensorBase, layout_of, offset_of
from autobit.core.deferring import before_asking_for_offset, before_use
from autobit.core.events import announce_question
from autobit.core.layout import address
from autobit.core.shapes import Size, wrap_dim
from autobit.core.storage import lend, segment_of

if TYPE_CHECKING:
    from autobit.tensor import Tensor

__all__ = [
    "get_device",
    "is_complex",
    "is_floating_point",
    "is_inference",
    "is_same_size",
    "is_signed",
    "is_tensor",
    "numel",
]


def is_tensor(obj: object) -> bool:
    """Whether `obj` is a tensor."""
    return isinstance(obj, TensorBase)


def is_complex(input: Tensor) -> bool:
    """Whether the dtype is complex."""
    return layout_of("is_complex", input).kind == "c"


def is_floating_point(input: Tensor) -> bool:
    """Whether the dtype is a real floating-point one."""
    return layout_of("is_floating_point", input).kind == "f"


def is_inference(input: Tensor) -> bool:
    """Whether the tensor's memory was made inside `inference_mode`."""
    layout_of("is_inference", input)
    return input._storage.inference


def is_signed(input: Tensor) -> bool:
    """Whether the dtype has negative values."""
    layout_of("is_signed", input)
    return input._dtype.is_signed


def is_same_size(input: Tensor, other: Tensor) -> bool:
    """Whether the shapes are equal."""
    return layout_of("is_same_size", input).shape == layout_of("is_same_size", other).shape


def get_device(input: Tensor) -> int:
    """0 on the GPU, and -1 anywhere else."""
    return 0 if layout_of("get_device", input).device is device.CUDA else -1


def numel(input: Tensor) -> int:
    """The number of elements."""
    return layout_of("numel", input).size


def _entry(op: str, entries: tuple[int, ...], dim: int) -> int:
    if not entries:
        raise IndexError(f"{op}: got dimension {dim}, but the tensor has none; leave it out")
    return entries[wrap_dim(op, dim, len(entries))]


class Methods(TensorBase):
    __slots__ = ()

    device = property(lambda self: self._layout.device, doc="The CPU, the GPU, or the meta device.")
    layout = property(lambda self: device.strided, doc="Always `strided`.")
    is_cpu = property(
        lambda self: self._layout.device is device.CPU, doc="Whether it is on the CPU."
    )
    is_meta = property(
        lambda self: self._layout.device is device.META,
        doc="Whether it is on the meta device, with no values.",
    )
    is_cuda = property(
        lambda self: self._layout.device is device.CUDA, doc="Whether it is on the GPU."
    )
    is_mps = is_sparse = property(lambda self: False, doc="Always false.")
    is_mkldnn = is_nested = is_quantized = is_sparse_csr = is_xla = is_xpu = is_mps

    get_device = get_device
    is_complex = is_complex
    is_floating_point = is_floating_point
    is_inference = is_inference
    is_same_size = is_same_size
    is_signed = is_signed
    nelement = numel
    numel = numel

    @property
    def dtype(self) -> dtypes.dtype:
        """The type of the elements."""
        return self._dtype

    @property
    def shape(self) -> Size:
        """The size of each dimension."""
        return Size(self._layout.shape)

    @property
    def ndim(self) -> int:
        """The number of dimensions."""
        return self._layout.ndim

    @property
    def itemsize(self) -> int:
        """The bytes of one element."""
        return self._layout.itemsize

    @property
    def nbytes(self) -> int:
        """The bytes of all elements."""
        return self._layout.nbytes

    @property
    def _cdata(self) -> int:
        """Equal only for one and the same tensor, and not for its views."""
        return id(self)

    @property
    def _version(self) -> int:
        announce_question("_version")
        return self._storage.version

    def dim(self) -> int:
        """The number of dimensions."""
        return self._layout.ndim

    ndimension = dim

    def element_size(self) -> int:
        """The bytes of one element."""
        return self._layout.itemsize

    def is_pinned(self) -> bool:
        """Always false: copies to the GPU are made from ordinary memory."""
        return False

    def is_shared(self) -> bool:
        """Whether it is in the memory that `share_memory_` moves to."""
        return self._layout.device is device.CPU and segment_of(self._storage.root) is not None

    def is_set_to(self, tensor: Tensor) -> bool:
        """Whether both show the same memory in the same way."""
        announce_question("is_set_to")
        layout_of("is_set_to", tensor)
        forms = [(x.data_ptr(), x.shape, x.stride(), x._dtype, x._bits) for x in (self, tensor)]
        # Every storage on the meta device starts at address 0.
        has_addresses = not (self.is_meta or tensor.is_meta)
        return forms[0] == forms[1] and (
            has_addresses or self._storage.root is tensor._storage.root
        )

    def dim_order(self) -> tuple[int, ...]:
        """The dimensions in the order in which they lie in memory, the outermost first."""
        return self._layout.order or tuple(range(self._layout.ndim))

    @overload
    def size(self, dim: None = None) -> Size: ...
    @overload
    def size(self, dim: int) -> int: ...
    def size(self, dim: int | None = None) -> Any:
        """The shape, or the size of one dimension."""
        shape = self._layout.shape
        return Size(shape) if dim is None else _entry("size", shape, dim)

    @overload
    def stride(self, dim: None = None) -> tuple[int, ...]: ...
    @overload
    def stride(self, dim: int) -> int: ...
    def stride(self, dim: int | None = None) -> Any:
        """The step in memory, counted in elements, along each dimension or along one."""
        layout, dense = self._layout, 1
        strides: list[int] = []
        for size, step in zip(layout.shape[::-1], layout.strides[::-1]):
            # NumPy leaves a step that is never taken at zero, where PyTorch continues the pattern.
            unused = not step and (size == 1 or not layout.size)
            strides.insert(0, dense if unused else step // layout.itemsize)
            dense = strides[0] * max(size, 1)
        return tuple(strides) if dim is None else _entry("stride", tuple(strides), dim)

    def storage_offset(self) -> int:
        """Where the first element lies in the storage, counted in elements."""
        announce_question("storage_offset")
        before_asking_for_offset(self)
        return offset_of(self) // self._layout.itemsize

    def data_ptr(self) -> int:
        """The address of the first element. A storage on the meta device starts at 0."""
        announce_question("data_ptr")
        if self._layout.device is device.META:
            return offset_of(self)
        before_use((), self)
        lend(self._storage.root)
        return address(self._array)

    def __len__(self) -> int:
        if not self._layout.ndim:
            raise TypeError("len() of a 0-d tensor; use numel()")
        return self._layout.shape[0]
