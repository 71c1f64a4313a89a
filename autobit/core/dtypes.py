"""The element types, and the default one."""

from __future__ import annotations

import builtins
from typing import Any

import numpy as np

BOOL, INTEGER, FLOATING, COMPLEX = range(4)
_CATEGORY_OF_KIND = {"b": BOOL, "u": INTEGER, "i": INTEGER, "f": FLOATING, "c": COMPLEX}

FROM_NUMPY: dict[np.dtype[Any], dtype] = {}


class dtype:
    """The type of a tensor's elements. There is one object for each, so compare with `is`."""

    __module__ = "autobit"  # where pickles look for it
    __slots__ = (
        "_category",
        "_name",
        "_numpy",
        "is_complex",
        "is_floating_point",
        "is_signed",
        "itemsize",
    )

    def __init__(self, name: str) -> None:
        self._name = name
        self._numpy: np.dtype[Any] = np.dtype(name)
        self._category = _CATEGORY_OF_KIND[self._numpy.kind]
        self.is_complex = self._category == COMPLEX
        self.is_floating_point = self._category == FLOATING
        self.is_signed = self._numpy.kind in "ifc"
        self.itemsize = self._numpy.itemsize
        FROM_NUMPY.setdefault(self._numpy, self)

    def __repr__(self) -> str:
        return f"autobit.{self._name}"

    def __reduce__(self) -> str:
        return self._name

    def to_real(self) -> dtype:
        """The dtype of one component of a complex dtype; any other dtype is returned as it is."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """The narrowest complex dtype that holds this one."""
        return complex128 if self in (float64, complex128) else complex64


bool = dtype("bool")
uint8 = dtype("uint8")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
float16 = dtype("float16")
float32 = dtype("float32")
float64 = dtype("float64")
complex64 = dtype("complex64")
complex128 = dtype("complex128")

_default = float32


def get_default_dtype() -> dtype:
    """The dtype that Python floats and the factories get."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Set the dtype that Python floats get. Python complex numbers get its complex partner."""
    global _default
    if not isinstance(d, dtype) or not d.is_floating_point:
        raise TypeError(f"set_default_dtype: got {d!r}; pass float16, float32 or float64")
    _default = d


def default_of(category: int) -> dtype:
    """The dtype that a Python number of this category gets."""
    return (bool, int64, _default, _default.to_complex())[category]


def is_inexact(d: dtype) -> builtins.bool:
    """Whether tensors of this dtype can have gradients."""
    return d._category >= FLOATING


def as_dtype(op: str, given: object) -> dtype:
    """Check a `dtype=` argument. Python's number types stand for their widest dtype."""
    if isinstance(given, dtype):
        return given
    if given in (builtins.bool, int, float, complex):
        return FROM_NUMPY[np.dtype(given)]
    raise TypeError(f"{op}: dtype is {given!r}; pass an autobit dtype, such as autobit.float32")


class finfo:
    """The limits of a floating-point dtype, or of one component of a complex dtype."""

    def __init__(self, type: dtype | None = None) -> None:
        chosen = _default if type is None else as_dtype("finfo", type)
        if not is_inexact(chosen):
            raise TypeError(f"finfo: {chosen} is not a floating-point dtype; use iinfo")
        limits = np.finfo(chosen._numpy)
        self.bits = limits.bits
        self.dtype = limits.dtype.name
        self.eps = float(limits.eps)
        self.max = float(limits.max)
        self.min = float(limits.min)
        self.resolution = 10.0**-limits.precision
        self.smallest_normal = self.tiny = float(limits.smallest_normal)

    def __repr__(self) -> str:
        return f"finfo(min={self.min:g}, max={self.max:g}, eps={self.eps:g}, dtype={self.dtype})"


class iinfo:
    """The limits of an integer dtype."""

    def __init__(self, type: dtype) -> None:
        chosen = as_dtype("iinfo", type)
        if chosen._category != INTEGER:
            raise TypeError(f"iinfo: {chosen} is not an integer dtype; use finfo for floats")
        limits = np.iinfo(chosen._numpy)
        self.bits, self.dtype = limits.bits, chosen._name
        self.min, self.max = limits.min, limits.max

    def __repr__(self) -> str:
        return f"iinfo(min={self.min}, max={self.max}, dtype={self.dtype})"
