"""Autograd on NumPy and Numba, with PyTorch's API and lazy negation and conjugation bits."""

from math import e, inf, nan, pi

# The module `autobit.tensor` loads first, so that the function of that name replaces it below.
from autobit.tensor import Tensor

# isort: split
from autobit import autograd, fft
from autobit import nn
from autobit import cuda
from autobit.autograd.grad_mode import *
from autobit.core.device import (
    channels_last,
    channels_last_3d,
    contiguous_format,
    device,
    layout,
    memory_format,
    preserve_format,
    strided,
)
from autobit.core.dtypes import (
    bool,
    complex64,
    complex128,
    dtype,
    finfo,
    float16,
    float32,
    float64,
    get_default_dtype,
    iinfo,
    int8,
    int16,
    int32,
    int64,
    set_default_dtype,
    uint8,
)
from autobit.core.promotion import can_cast, promote_types, result_type
from autobit.core.shapes import Size
from autobit.core.threads import get_num_threads, set_num_threads
from autobit.ops.activations import *
from autobit.ops.arithmetic import *
from autobit.ops.bit_views import *
from autobit.ops.classes import *
from autobit.ops.comparison import *
from autobit.ops.constructors import *
from autobit.ops.conversion import *
from autobit.ops.dlpack import *
from autobit.ops.elementary import *
from autobit.ops.extrema import *
from autobit.ops.factories import *
from autobit.ops.generator import *
from autobit.ops.indexing import *
from autobit.ops.interop import *
from autobit.ops.joining import *
from autobit.ops.logic import *
from autobit.ops.matmul import *
from autobit.ops.metadata import *
from autobit.ops.powers import *
from autobit.ops.pickling import *
from autobit.ops.printing import *
from autobit.ops.random import *
from autobit.ops.ranges import *
from autobit.ops.rearranging import *
from autobit.ops.reductions import *
from autobit.ops.reshaping import *
from autobit.ops.rounding import *
from autobit.ops.sampling import *
from autobit.ops.scans import *
from autobit.ops.scatter import *
from autobit.ops.selection import *
from autobit.ops.softmax import *
from autobit.ops.sorting import *
from autobit.ops.splitting import *
from autobit.ops.statistics import *
from autobit.ops.trigonometry import *
from autobit.ops.views import *
from autobit.ops.windows import *
from autobit.ops.writes import *
from autobit import optim
from autobit.version import __version__

short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
cfloat, cdouble = complex64, complex128
newaxis = None
