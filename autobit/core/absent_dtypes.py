"""The dtypes that a script may name and compare with, but that no tensor can have."""

from __future__ import annotations

from typing import Any

from autobit.core import dtypes

ABSENT: list[dtypes.dtype] = []


class _Absent(dtypes.dtype):
    """It has no NumPy dtype, so whatever would make a tensor of it raises."""

    __module__ = "autobit"  # where pickles look for its instances
    __slots__ = ("_wider",)

    def __init__(self, name: str, wider: dtypes.dtype, itemsize: int) -> None:
        self._name, self._wider = name, wider
        self.is_complex, self.is_floating_point = wider.is_complex, wider.is_floating_point
        self.is_signed, self.itemsize = not name.startswith(("qu", "u", "bits")), itemsize
        ABSENT.append(self)

    def __getattr__(self, name: str) -> Any:
        if name in dtypes.dtype.__slots__:
            raise NotImplementedError(f"autobit has no {self._name} tensors; use {self._wider}")
        raise AttributeError(f"{self} has no attribute {name!r}")


bfloat16 = dtypes.bfloat16  # once absent, so pickles may look for it here
complex32 = chalf = _Absent("complex32", dtypes.complex64, 4)
float4_e2m1fn_x2, float8_e8m0fnu, float8_e4m3fn, float8_e4m3fnuz, float8_e5m2, float8_e5m2fnuz = (
    _Absent(f"float{name}", dtypes.bfloat16, 1)
    for name in ("4_e2m1fn_x2", "8_e8m0fnu", "8_e4m3fn", "8_e4m3fnuz", "8_e5m2", "8_e5m2fnuz")
)
qint8, quint2x4, quint4x2, quint8 = (
    _Absent(name, dtypes.int8, 1) for name in ("qint8", "quint2x4", "quint4x2", "quint8")
)
qint32 = _Absent("qint32", dtypes.int32, 4)
bits1x8, bits2x4, bits4x2, bits8 = (
    _Absent(f"bits{name}", dtypes.uint8, 1) for name in ("1x8", "2x4", "4x2", "8")
)
bits16 = _Absent("bits16", dtypes.int16, 2)
int1, int2, int3, int4, int5, int6, int7 = (_Absent(f"int{n}", dtypes.int8, 1) for n in range(1, 8))
uint1, uint2, uint3, uint4, uint5, uint6, uint7 = (
    _Absent(f"uint{n}", dtypes.uint8, 1) for n in range(1, 8)
)
