"""The layers as functions, which take their weights as arguments."""

import typing as _typing

from autobit.core.gates import overridable as _overridable
from autobit.core.loading import load_module as _load_module
from autobit.nn.functional.activation import *
from autobit.nn.functional.attention import *
from autobit.nn.functional.bags import *
from autobit.nn.functional.blocks import *
from autobit.nn.functional.class_losses import *
from autobit.nn.functional.complex_layers import *
from autobit.nn.functional.conv import *
from autobit.nn.functional.ctc import *
from autobit.nn.functional.dropping import *
from autobit.nn.functional.fractional import *
from autobit.nn.functional.grids import *
from autobit.nn.functional.grouped import *
from autobit.nn.functional.likelihood_losses import *
from autobit.nn.functional.lookup import *
from autobit.nn.functional.margin_losses import *
from autobit.nn.functional.multihead import *
from autobit.nn.functional.normalization import *
from autobit.nn.functional.pointwise_losses import *
from autobit.nn.functional.pooling import *
from autobit.nn.functional.products import *
from autobit.nn.functional.rectifiers import *
from autobit.nn.functional.resizing import *
from autobit.nn.functional.unpooling import *
from autobit.nn.functional.vectors import *
from autobit.ops.copies.padding import pad as pad
from autobit.ops.products.matmul import linear as linear
from autobit.tensor import Tensor as Tensor

_overridable(globals(), [x for x in dir() if not x.startswith("_")])

GRID_SAMPLE_INTERPOLATION_MODES = {"bilinear": 0, "nearest": 1, "bicubic": 2}
GRID_SAMPLE_PADDING_MODES = {"zeros": 0, "border": 1, "reflection": 2}

# What libraries import from here, but is private or lives elsewhere. It loads on first need.
_ELSEWHERE = {
    name: module
    for module, names in {
        "nn.functional.internals": """
            _canonical_mask _check_key_padding_mask _in_projection _in_projection_packed
            _mha_shape_check _none_or_dtype _Reduction _verify_batch_size _verify_spatial_size""",
        "nn.functional.toplevel": "conv_tbc native_channel_shuffle",
        "nn.modules.utils": "_pair _single _triple",
        "overrides": """
            handle_torch_function has_torch_function has_torch_function_unary
            has_torch_function_variadic""",
    }.items()
    for name in names.split()
}

if not _typing.TYPE_CHECKING:

    def __getattr__(name: str) -> _typing.Any:
        if name in _ELSEWHERE:
            return getattr(_load_module(f"autobit.{_ELSEWHERE[name]}"), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
