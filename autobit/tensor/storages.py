"""All the memory that a tensor shares with its views, as bytes or as elements of one dtype."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Self

from autobit.core import dtypes
from autobit.core.base import is_writable, window_on, wrap
from autobit.core.device import CPU, CUDA, DeviceLike, as_device, device as Device
from autobit.core.layout import Layout, allocate
from autobit.ops.creation.filled import empty
from autobit.ops.creation.from_data import as_tensor
from autobit.tensor import shared_memory
from autobit.tensor.mapped_files import from_file

if TYPE_CHECKING:
    from autobit.tensor import Tensor

_BYTE = dtypes.uint8._numpy


def _whole(tensor: Tensor, dtype: dtypes.dtype) -> Tensor:
    """The storage of a tensor, as a flat tensor."""
    storage = tensor._storage
    count = storage.layout.span // dtype.itemsize
    return window_on(storage, Layout.dense(dtype._numpy, (count,)), 0)


def _new_memory(op: str, args: tuple[Any, ...], dtype: dtypes.dtype, device: DeviceLike) -> Tensor:
    """For a size, a sequence of values, or nothing."""
    where = CPU if device is None else as_device(op, device)
    if len(args) > 1:
        raise TypeError(f"{op}: got {len(args)} arguments; pass a size or a sequence of values")
    if args and hasattr(args[0], "__len__"):
        return as_tensor(list(args[0]), dtype, where)
    return empty(args or 0, dtype=dtype, device=where)


class _StorageBase:
    """What the two kinds of storage have in common."""

    _dtype = dtypes.uint8
    is_sparse = False
    filename = None

    def untyped(self) -> UntypedStorage:
        """The same memory, as bytes."""
        raise NotImplementedError

    def _like(self, untyped: UntypedStorage) -> Self:
        raise NotImplementedError

    def _as_tensor(self, dtype: dtypes.dtype | None = None) -> Tensor:
        return _whole(self.untyped()._bytes, dtype or self._dtype)

    def _viewed_as(self, op: str, dtype: dtypes.dtype) -> Tensor:
        """For a tensor of this dtype that is to read it."""
        if isinstance(self, TypedStorage) and dtype is not self._dtype:
            raise RuntimeError(f"{op}: got a storage of {self._dtype}; pass one of {dtype}")
        return self._as_tensor(dtype)

    @property
    def device(self) -> Device:
        """Where the memory is."""
        return self.untyped()._bytes.device

    @property
    def is_cuda(self) -> bool:
        """Whether the memory is on the GPU."""
        return self.device is CUDA

    @property
    def _cdata(self) -> int:
        return id(self.untyped()._bytes._storage.root)

    def data_ptr(self) -> int:
        """The address of the first byte. It is 0 if there is none, as on the meta device."""
        return self.untyped()._bytes.data_ptr() if self.nbytes() else 0

    def nbytes(self) -> int:
        """The number of bytes."""
        return len(self.untyped()._bytes)

    def element_size(self) -> int:
        """The bytes of one element."""
        return self._dtype.itemsize

    def size(self) -> int:
        """The number of elements."""
        return self.nbytes() // self._dtype.itemsize

    __len__ = size

    def tolist(self) -> list[Any]:
        """The elements, as Python numbers."""
        return self._as_tensor().tolist()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.tolist())

    def __getitem__(self, index: int | slice) -> Any:
        picked = self._as_tensor()[index]
        if not isinstance(index, slice):
            return picked.item()
        if index.step not in (None, 1):
            raise RuntimeError(f"a storage cannot be sliced with the step {index.step}; use 1")
        if picked.is_meta:
            return self._like(UntypedStorage._of(picked.clone()))
        if picked.is_cuda:
            raise NotImplementedError("a storage on cuda:0 cannot be sliced; slice its tensor")
        start = picked.storage_offset() * self._dtype.itemsize
        # Two roots on one memory are safe only while both count as lent.
        part = self.untyped()._bytes.numpy()[start : start + picked.nbytes]
        return self._like(UntypedStorage._of(as_tensor(part)))

    def __setitem__(self, index: int | slice, value: Any) -> None:
        self._as_tensor()[index] = value

    def fill_(self, value: Any) -> Self:
        """Set every element."""
        self._as_tensor().fill_(value)
        return self

    def copy_(self, source: _StorageBase, non_blocking: bool | None = None) -> Self:
        """Take the bytes of a storage that has as many."""
        if not isinstance(source, _StorageBase):
            raise TypeError(f"copy_: got a {type(source).__name__}; pass a storage")
        if source.nbytes() != self.nbytes():
            raise RuntimeError(
                f"copy_: the source has {source.nbytes()} bytes; pass one of {self.nbytes()}"
            )
        self.untyped()._bytes.copy_(source.untyped()._bytes)
        return self

    def clone(self) -> Self:
        """A copy on new memory."""
        return self._like(UntypedStorage._of(self.untyped()._bytes.clone()))

    __copy__ = clone

    def to(self, *, device: DeviceLike, non_blocking: bool = False) -> Self:
        """The storage itself if it is on this device, or else a copy there."""
        if as_device("to", device or self.device) is self.device:
            return self
        return self._like(UntypedStorage._of(self.untyped()._bytes.to(device)))

    def cpu(self) -> Self:
        """The storage, on the CPU."""
        return self.to(device=CPU)

    def is_pinned(self, device: DeviceLike = None) -> bool:
        """Always false: copies to the GPU are made from ordinary memory."""
        return False

    def is_shared(self) -> bool:
        """Whether other processes can map it."""
        return self.untyped()._bytes.is_shared()

    def share_memory_(self) -> Self:
        """Move it, with all its tensors, to memory that other processes can map."""
        self.untyped()._bytes.share_memory_()
        return self

    def resizable(self) -> bool:
        """Whether `resize_` can be called."""
        return is_writable(self.untyped()._bytes) and not (self.is_shared() or self.is_cuda)

    def resize_(self, size: int) -> Self:
        """Give it this many elements. A tensor keeps the old memory until it fits again."""
        if (count := size * self._dtype.itemsize) == self.nbytes():
            return self
        if size < 0 or not self.resizable():
            raise RuntimeError(
                f"resize_: cannot give {size} elements to a storage; pass 0 or more, and clone "
                "one that is shared or read-only; on the GPU, resize its tensor"
            )
        untyped = self.untyped()
        earlier = untyped._left_behind
        untyped._left_behind = tuple([x for x in (*earlier, untyped._bytes) if len(x) > count])
        if self.device is CPU and count:
            root = allocate((count,), _BYTE)
            for memory in earlier:
                shared_memory.move(memory, root)
            untyped._bytes = untyped._bytes[:0]
            shared_memory.move(untyped._bytes, root)
            untyped._bytes = _whole(untyped._bytes, dtypes.uint8)
        else:
            untyped._bytes = untyped._bytes.new_empty(count)
        return self

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, _StorageBase):
            return NotImplemented
        return (self._cdata, self._dtype) == (other._cdata, other._dtype)

    def __hash__(self) -> int:
        return self._cdata

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {self.nbytes()} bytes>"


class UntypedStorage(_StorageBase):
    """All the memory that a tensor shares with its views. Make one from a size, or from bytes."""

    _left_behind: tuple[Tensor, ...] = ()  # its larger memories, on which tensors may still be

    def __init__(self, *args: Any, device: DeviceLike = None) -> None:
        self._bytes = _new_memory("UntypedStorage", args, dtypes.uint8, device)

    @classmethod
    def _of(cls, tensor: Tensor) -> UntypedStorage:
        storage = object.__new__(cls)
        storage._bytes = _whole(tensor, dtypes.uint8)
        return storage

    @classmethod
    def _new_shared(cls, size: int, *, device: DeviceLike = "cpu") -> UntypedStorage:
        if as_device("_new_shared", device or CPU) is not CPU or size <= 0:
            return cls(size, device=device)
        return cls._of(wrap(shared_memory.new_root(Layout.dense(_BYTE, (size,)))))

    @classmethod
    def from_file(cls, filename: str, shared: bool = False, nbytes: int = 0) -> UntypedStorage:
        """The first bytes of a file. See `autobit.from_file`."""
        return cls._of(from_file(filename, shared, nbytes, dtype=dtypes.uint8, device=CPU))

    def untyped(self) -> UntypedStorage:
        """The storage itself."""
        return self

    def _like(self, untyped: UntypedStorage) -> Any:
        return untyped

    def new(self) -> UntypedStorage:
        """An empty storage on the same device."""
        return UntypedStorage(device=self.device)


class TypedStorage(_StorageBase):
    """A storage whose elements have a dtype. Make one from a size, values or `wrap_storage`."""

    def __init__(
        self,
        *args: Any,
        wrap_storage: UntypedStorage | None = None,
        dtype: dtypes.dtype | None = None,
        device: DeviceLike = None,
        _internal: bool = False,
    ) -> None:
        chosen = dtype or vars(type(self)).get("dtype") or dtypes.get_default_dtype()
        self.dtype = self._dtype = dtypes.as_dtype("TypedStorage", chosen)
        if wrap_storage is None:
            memory = _new_memory("TypedStorage", args, self._dtype, device)
            wrap_storage = UntypedStorage._of(memory)
        elif args or device is not None or not isinstance(wrap_storage, UntypedStorage):
            raise TypeError("TypedStorage: pass an UntypedStorage as wrap_storage, with only dtype")
        self._untyped_storage = wrap_storage

    def untyped(self) -> UntypedStorage:
        """The same memory, as bytes."""
        return self._untyped_storage

    def _like(self, untyped: UntypedStorage) -> Any:
        return TypedStorage(wrap_storage=untyped, dtype=self._dtype)

    def _new_shared(self, size: int, *, device: DeviceLike = "cpu") -> TypedStorage:
        return self._like(UntypedStorage._new_shared(size * self._dtype.itemsize, device=device))


class _OneDtype(type):
    """Makes a class stand for all storages of its `dtype` in `isinstance`."""

    dtype: dtypes.dtype

    def __instancecheck__(cls, instance: object) -> bool:
        return isinstance(instance, TypedStorage) and instance.dtype is cls.dtype


def _class_for(name: str, dtype: dtypes.dtype) -> Any:
    fields = {"dtype": dtype, "__doc__": f"A `TypedStorage` of {dtype}.", "__module__": __name__}
    return _OneDtype(f"{name}Storage", (TypedStorage,), fields)


BoolStorage = _class_for("Bool", dtypes.bool)
ByteStorage = _class_for("Byte", dtypes.uint8)
CharStorage = _class_for("Char", dtypes.int8)
ShortStorage = _class_for("Short", dtypes.int16)
IntStorage = _class_for("Int", dtypes.int32)
LongStorage = _class_for("Long", dtypes.int64)
BFloat16Storage = _class_for("BFloat16", dtypes.bfloat16)
HalfStorage = _class_for("Half", dtypes.float16)
Storage = FloatStorage = _class_for("Float", dtypes.float32)
DoubleStorage = _class_for("Double", dtypes.float64)
ComplexFloatStorage = _class_for("ComplexFloat", dtypes.complex64)
ComplexDoubleStorage = _class_for("ComplexDouble", dtypes.complex128)


def is_storage(obj: object, /) -> bool:
    """Whether `obj` is a storage."""
    return isinstance(obj, _StorageBase)
