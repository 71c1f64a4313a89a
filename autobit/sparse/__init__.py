"""Sparse tensors in the COO, CSR and CSC layouts, and the functions that are only for them."""

from autobit.core import dtypes as _dtypes

# These enter what they do in the table of the class.
from autobit.sparse import arithmetic, gradients, rearranging
from autobit.sparse.construction import (
    check_sparse_tensor_invariants,
    legacy_class as _legacy_class,
    spdiags,
)
from autobit.sparse.products import addmm, mm, sampled_addmm, spsolve
from autobit.sparse.reductions import log_softmax, softmax, sum
from autobit.tensor import Tensor

__all__ = [
    "BFloat16Tensor",
    "ByteTensor",
    "CharTensor",
    "DoubleTensor",
    "FloatTensor",
    "HalfTensor",
    "IntTensor",
    "LongTensor",
    "ShortTensor",
    "Tensor",
    "addmm",
    "check_sparse_tensor_invariants",
    "log_softmax",
    "mm",
    "sampled_addmm",
    "softmax",
    "spdiags",
    "spsolve",
    "sum",
]

ByteTensor = _legacy_class("ByteTensor", _dtypes.uint8)
CharTensor = _legacy_class("CharTensor", _dtypes.int8)
ShortTensor = _legacy_class("ShortTensor", _dtypes.int16)
IntTensor = _legacy_class("IntTensor", _dtypes.int32)
LongTensor = _legacy_class("LongTensor", _dtypes.int64)
BFloat16Tensor = _legacy_class("BFloat16Tensor", _dtypes.bfloat16)
HalfTensor = _legacy_class("HalfTensor", _dtypes.float16)
FloatTensor = _legacy_class("FloatTensor", _dtypes.float32)
DoubleTensor = _legacy_class("DoubleTensor", _dtypes.float64)
