"""Autograd on NumPy and Numba, with PyTorch's API and lazy negation and conjugation bits."""

import typing as _typing
from math import e as e, inf as inf, nan as nan, pi as pi

from autobit.core.loading import collector_paused as _collector_paused, load_module as _load_module

# The module `autobit.tensor` loads first, so that the function of that name replaces it below.
with _collector_paused():
    from autobit.tensor import Tensor as Tensor

from autobit.compat import aliases as _aliases, finder as _finder
from autobit.core.device import (
    channels_last as channels_last,
    channels_last_3d as channels_last_3d,
    contiguous_format as contiguous_format,
    device as device,
    get_default_device as get_default_device,
    layout as layout,
    memory_format as memory_format,
    preserve_format as preserve_format,
    set_default_device as set_default_device,
    strided as strided,
)
from autobit.core.dtypes import (
    bfloat16 as bfloat16,
    bool as bool,
    complex64 as complex64,
    complex128 as complex128,
    dtype as dtype,
    finfo as finfo,
    float16 as float16,
    float32 as float32,
    float64 as float64,
    get_default_dtype as get_default_dtype,
    iinfo as iinfo,
    int8 as int8,
    int16 as int16,
    int32 as int32,
    int64 as int64,
    set_default_dtype as set_default_dtype,
    uint8 as uint8,
    uint16 as uint16,
    uint32 as uint32,
    uint64 as uint64,
)
from autobit.core.gates import overridable as _overridable
from autobit.core.grad_mode import *
from autobit.core.promotion import (
    can_cast as can_cast,
    promote_types as promote_types,
    result_type as result_type,
)
from autobit.core.shapes import Size as Size
from autobit.core.threads import (
    get_num_threads as get_num_threads,
    set_num_threads as set_num_threads,
)
from autobit.ops.copies.conversion import *
from autobit.ops.copies.joining import *
from autobit.ops.copies.padding import *
from autobit.ops.copies.rearranging import *
from autobit.ops.copies.view_copies import *
from autobit.ops.copies.writes import *
from autobit.ops.creation.filled import *
from autobit.ops.creation.from_data import *
from autobit.ops.creation.ranges import *
from autobit.ops.indexing.scatter import *
from autobit.ops.indexing.subscripts import *
from autobit.ops.layers.softmax import *
from autobit.ops.ordering.sorting import *
from autobit.ops.pointwise.activations import *
from autobit.ops.pointwise.arithmetic import *
from autobit.ops.pointwise.comparison import *
from autobit.ops.pointwise.elementary import *
from autobit.ops.pointwise.floats import *
from autobit.ops.pointwise.logic import *
from autobit.ops.pointwise.powers import *
from autobit.ops.pointwise.rounding import *
from autobit.ops.pointwise.selection import *
from autobit.ops.pointwise.trigonometry import *
from autobit.ops.products.matmul import *
from autobit.ops.random.from_shapes import *
from autobit.ops.random.from_tensors import *
from autobit.ops.random.generator import *
from autobit.ops.reductions.extrema import *
from autobit.ops.reductions.norms import *
from autobit.ops.reductions.scans import *
from autobit.ops.reductions.statistics import *
from autobit.ops.reductions.sums import *
from autobit.ops.views.bit_views import *
from autobit.ops.views.dimensions import *
from autobit.ops.views.reshaping import *
from autobit.ops.views.resizing import *
from autobit.ops.views.splitting import *
from autobit.ops.views.strided import *
from autobit.tensor import rare_ops as _rare_ops
from autobit.tensor.constructors import *
from autobit.tensor.dlpack import *
from autobit.tensor.metadata import *
from autobit.tensor.pickling import *
from autobit.tensor.printing import *
from autobit.tensor.values import *
from autobit.version import __version__ as __version__

short, int, long = int16, int32, int64
half, float, double = float16, float32, float64
cfloat, cdouble = complex64, complex128
newaxis = None
sparse_coo, sparse_csr, sparse_csc = layout.sparse_coo, layout.sparse_csr, layout.sparse_csc
sparse_bsr, sparse_bsc = layout.sparse_bsr, layout.sparse_bsc
jagged, _mkldnn = layout.jagged, layout._mkldnn
del globals()["ops"]  # the package of that name is internal, and `ops.aten` is what people mean

_overridable(globals(), [x for x in dir() if not x.startswith("_")])


# Loaded when first asked for, which keeps `import autobit` quick.
_SUBMODULES = (
    "autograd",
    *_aliases.SUBMODULES,
    "compiler",
    "distributed",
    "distributions",
    "fft",
    "func",
    "library",
    "linalg",
    "nn",
    "optim",
    "profiler",
    "serialization",
    "signal",
    "sparse",
    "special",
    "testing",
    "utils",
    "viz",
)
# Python makes each imported package an attribute. These are no part of the API.
_INTERNALS = {"bits", "cli", "compat", "core", "demo", "dispatch", "display"}
_INTERNALS |= {"fallbacks", "ir", "ops", "programs", "stream", "tape", "targets", "transforms"}
_FROM_SUBMODULES = {"compile": "compiler", "vmap": "func"}
_FROM_SUBMODULES |= {"load": "serialization", "save": "serialization", **_aliases.TOP_LEVEL}
_LAYER_FUNCTIONS = """
    adaptive_avg_pool1d avg_pool1d celu channel_shuffle conv1d conv2d conv3d conv_transpose1d
    conv_transpose2d conv_transpose3d cosine_similarity group_norm hardshrink layer_norm max_pool1d
    max_pool2d max_pool3d pairwise_distance pdist pixel_shuffle pixel_unshuffle prelu rms_norm selu
    threshold
"""
_FROM_SUBMODULES |= dict.fromkeys(_LAYER_FUNCTIONS.split(), "nn.functional")
_FROM_SUBMODULES |= _rare_ops.FAMILY_OF
_SPARSE_CONSTRUCTORS = """
    _convert_indices_from_coo_to_csr _convert_indices_from_csr_to_coo sparse_compressed_tensor
    sparse_coo_tensor sparse_csc_tensor sparse_csr_tensor
"""
_FROM_SUBMODULES |= dict.fromkeys(_SPARSE_CONSTRUCTORS.split(), "sparse.construction")
_FROM_SUBMODULES |= dict.fromkeys(["dsmm", "spmm"], "sparse.products")

if _typing.TYPE_CHECKING:
    from autobit import (
        autograd as autograd,
        compiler as compiler,
        distributed as distributed,
        distributions as distributions,
        fft as fft,
        func as func,
        library as library,
        linalg as linalg,
        nn as nn,
        optim as optim,
        profiler as profiler,
        serialization as serialization,
        signal as signal,
        sparse as sparse,
        special as special,
        testing as testing,
        utils as utils,
        viz as viz,
    )
    from autobit.compat import amp as amp, backends as backends, cuda as cuda, jit as jit
    from autobit.compat.torch_name import install_as_torch as install_as_torch
    from autobit.compiler import compile as compile
    from autobit.func import vmap as vmap
    from autobit.linalg.toplevel import *
    from autobit.ops.indexing.index_sets import *
    from autobit.ops.indexing.scatter_reductions import *
    from autobit.ops.ordering.histograms import *
    from autobit.ops.ordering.quantiles import *
    from autobit.ops.ordering.searching import *
    from autobit.ops.pointwise.bessel import *
    from autobit.ops.pointwise.gamma import *
    from autobit.ops.products.convolution import *
    from autobit.ops.reductions.calculus import *
    from autobit.ops.signal.short_time import *
    from autobit.ops.signal.window_functions import *
    from autobit.serialization import load as load, save as save
    from autobit.sparse.construction import (
        sparse_compressed_tensor as sparse_compressed_tensor,
        sparse_coo_tensor as sparse_coo_tensor,
        sparse_csc_tensor as sparse_csc_tensor,
        sparse_csr_tensor as sparse_csr_tensor,
    )
    from autobit.sparse.products import dsmm as dsmm, spmm as spmm


def __getattr__(name: str) -> _typing.Any:
    if name in _SUBMODULES:
        return _load_module(f"autobit.{name}")
    if name in _rare_ops.FAMILY_OF:
        family = _load_module(f"autobit.{_rare_ops.FAMILY_OF[name]}")
        found = {"__name__": __name__, name: getattr(family, name)}
        _overridable(found, [name])
        return globals().setdefault(name, found[name])
    if name in _FROM_SUBMODULES:
        return getattr(_load_module(f"autobit.{_FROM_SUBMODULES[name]}"), name)
    if name == "__all__":
        # A star import leaves the built-in `range` alone.
        return [x for x in __dir__() if not x.startswith("_") and x not in (*_SUBMODULES, "range")]
    return _load_module("autobit.compat.placeholders").look_up(_load_module("autobit"), "", name)


def __dir__() -> list[str]:
    hidden = _INTERNALS | _load_module("autobit.compat.placeholders").top_level_names()
    return sorted({*globals(), *_FROM_SUBMODULES} - hidden | {*_SUBMODULES})
