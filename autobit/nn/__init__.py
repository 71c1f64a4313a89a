"""Layers, losses and the `Module` that holds them."""

import typing as _typing

from autobit.core.loading import load_module as _load_module
from autobit.nn import functional, init, utils
from autobit.nn.modules.activation import *
from autobit.nn.modules.adaptive import *
from autobit.nn.modules.attention import *
from autobit.nn.modules.batchnorm import *
from autobit.nn.modules.blocks import *
from autobit.nn.modules.complex_layers import *
from autobit.nn.modules.container import *
from autobit.nn.modules.conv import *
from autobit.nn.modules.distance import *
from autobit.nn.modules.dropout import *
from autobit.nn.modules.flatten import *
from autobit.nn.modules.fractional_pooling import *
from autobit.nn.modules.instancenorm import *
from autobit.nn.modules.lazy_layers import *
from autobit.nn.modules.linear import *
from autobit.nn.modules.linear_loss import *
from autobit.nn.modules.loss import *
from autobit.nn.modules.margin_losses import *
from autobit.nn.modules.module import *
from autobit.nn.modules.normalization import *
from autobit.nn.modules.padding import *
from autobit.nn.modules.parameter_container import *
from autobit.nn.modules.pooling import *
from autobit.nn.modules.rectifiers import *
from autobit.nn.modules.rnn import *
from autobit.nn.modules.sparse import *
from autobit.nn.modules.transformer import *
from autobit.nn.modules.upsampling import *
from autobit.nn.parallel import DataParallel as DataParallel
from autobit.nn.parameter import *

__capture__ = "attributes"  # see Note [What a package reads]
_ON_NEED = ("attention", "common_types", "grad")

if _typing.TYPE_CHECKING:
    from autobit.nn import attention, common_types, grad


def factory_kwargs(kwargs: dict[str, _typing.Any] | None) -> dict[str, _typing.Any]:
    """A constructor's `device`, `dtype` and `memory_format`, joined with its `factory_kwargs`."""
    plain = dict(kwargs or {})
    nested = plain.pop("factory_kwargs", {})
    if wrong := [x for x in plain if x in nested or x not in ("device", "dtype", "memory_format")]:
        raise TypeError(
            f"factory_kwargs: {wrong} are unknown or given twice; "
            "pass device, dtype and memory_format, each at most once"
        )
    return {**nested, **plain}


def __getattr__(name: str) -> _typing.Any:
    if name in _ON_NEED:
        return _load_module(f"autobit.nn.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_ON_NEED})
