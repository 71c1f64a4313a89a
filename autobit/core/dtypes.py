"""The element types, and the default one.

Note [Storage type and compute type]
A dtype is stored as one of NumPy's, and computed in another of ours. The two differ only for the
narrow floats, float16 and bfloat16: an op widens them to float32, and rounds its result once.
NumPy knows little of bfloat16, whose `kind` is "V", so ask `kind_of`, `Layout.kind` or `limits_of`.
"""

from __future__ import annotations

import builtins
from types import SimpleNamespace
from typing import Any

import numpy as np

from autobit.core.loading import on_first_need

BOOL, INTEGER, FLOATING, COMPLEX = range(4)
_CATEGORY_OF_KIND = {"b": BOOL, "u": INTEGER, "i": INTEGER, "f": FLOATING, "c": COMPLEX}

# bfloat16 enters once a layout has it. For an array from outside, ask `of_numpy`.
FROM_NUMPY: dict[np.dtype[Any], dtype] = {}


class dtype:
    """The type of a tensor's elements. There is one object for each, so compare with `is`."""

    __module__ = "autobit"  # where pickles look for it
    __slots__ = (
        "_category",
        "_compute",
        "_is_narrow",
        "_kind",
        "_name",
        "_numpy",
        "is_complex",
        "is_floating_point",
        "is_signed",
        "itemsize",
    )

    def __init__(self, name: str, compute: dtype | None = None) -> None:
        self._numpy: np.dtype[Any] = np.dtype(name)
        self._describe(name, self._numpy.kind, self._numpy.itemsize, compute)
        FROM_NUMPY.setdefault(self._numpy, self)

    def _describe(self, name: str, kind: str, itemsize: int, compute: dtype | None) -> None:
        self._name, self._kind, self.itemsize = name, kind, itemsize
        self._compute, self._is_narrow = compute or self, compute is not None
        self._category = _CATEGORY_OF_KIND[kind]
        self.is_complex = self._category == COMPLEX
        self.is_floating_point = self._category == FLOATING
        self.is_signed = kind in "ifc"

    def __repr__(self) -> str:
        return f"{dtype.__module__}.{self._name}"

    def __reduce__(self) -> str:
        return self._name

    def to_real(self) -> dtype:
        """The dtype of one component of a complex dtype; any other dtype is returned as it is."""
        return {complex64: float32, complex128: float64}.get(self, self)

    def to_complex(self) -> dtype:
        """The narrowest complex dtype that holds this one."""
        return complex128 if self in (float64, complex128) else complex64


@on_first_need
def _ml_dtypes() -> Any:
    import ml_dtypes

    return ml_dtypes


class _Supplied(dtype):
    """A narrow float whose storage type comes from ml_dtypes, which loads when that is needed."""

    __module__ = "autobit"
    __slots__ = ()

    def __init__(self, name: str, itemsize: int) -> None:
        self._describe(name, "f", itemsize, float32)

    def __getattr__(self, name: str) -> Any:
        if name != "_numpy":
            raise AttributeError(f"{self} has no attribute {name!r}")
        stored = np.dtype(getattr(_ml_dtypes(), self._name))
        FROM_NUMPY[stored] = self
        self._numpy = stored
        return stored


bool = dtype("bool")
uint8 = dtype("uint8")
uint16 = dtype("uint16")
uint32 = dtype("uint32")
uint64 = dtype("uint64")
int8 = dtype("int8")
int16 = dtype("int16")
int32 = dtype("int32")
int64 = dtype("int64")
float32 = dtype("float32")
float64 = dtype("float64")
float16 = dtype("float16", compute=float32)
bfloat16 = _Supplied("bfloat16", itemsize=2)
complex64 = dtype("complex64")
complex128 = dtype("complex128")

_default = float32


def of_numpy(stored: np.dtype[Any]) -> dtype | None:
    """The dtype that has this storage type, if there is one."""
    if stored.kind == "V" and stored.type.__name__ == bfloat16._name and stored == bfloat16._numpy:
        return bfloat16
    return FROM_NUMPY.get(stored)


def kind_of(stored: np.dtype[Any]) -> str:
    """NumPy's letter for the kind of a storage type, but "f" for bfloat16."""
    return "f" if stored.kind == "V" and of_numpy(stored) else stored.kind


def is_narrow(stored: np.dtype[Any]) -> builtins.bool:
    return stored.itemsize == 2 and kind_of(stored) == "f"


def compute_type(stored: np.dtype[Any]) -> np.dtype[Any]:
    return float32._numpy if is_narrow(stored) else stored


def limits_of(stored: np.dtype[Any]) -> Any:
    """`np.finfo`, for every inexact storage type."""
    if stored.kind != "V":
        return np.finfo(stored)
    # Spelt out, since `compile` would take a call of `ml_dtypes.finfo` for the user's own code.
    largest = (2 - 2.0**-7) * 2.0**127
    digits = {"bits": 16, "nmant": 7, "precision": 2, "eps": 2.0**-7, "maxexp": 128}
    least = dict.fromkeys(("tiny", "smallest_normal"), 2.0**-126)
    return SimpleNamespace(dtype=stored, max=largest, min=-largest, **digits, **least)


def get_default_dtype() -> dtype:
    """The dtype that Python floats and the factories get."""
    return _default


def set_default_dtype(d: dtype) -> None:
    """Set the dtype that Python floats get. Python complex numbers get its complex partner."""
    global _default
    if not isinstance(d, dtype) or not d.is_floating_point:
        raise TypeError(f"set_default_dtype: got {d!r}; pass a floating-point dtype")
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
        if not (chosen.is_floating_point or chosen.is_complex):
            raise TypeError(f"finfo: {chosen} is not a floating-point dtype; use iinfo")
        is_absent = chosen._name.startswith("float8")
        limits = _ml_dtypes().finfo(chosen._name) if is_absent else limits_of(chosen._numpy)
        self.bits = limits.bits
        self.dtype = chosen.to_real()._name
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
