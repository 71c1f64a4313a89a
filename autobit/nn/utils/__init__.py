"""Helpers for training loops."""

import typing as _typing

from autobit.core.loading import load_module as _load_module
from autobit.nn.utils import rnn
from autobit.nn.utils.clip_grad import *
from autobit.nn.utils.convert_parameters import *
from autobit.nn.utils.fusion import *
from autobit.nn.utils.init import *
from autobit.nn.utils.memory_format import *

# Each function takes the place of the module of its name, which a later import would put back.
from autobit.nn.utils.spectral_norm import remove_spectral_norm, spectral_norm
from autobit.nn.utils.weight_norm import remove_weight_norm, weight_norm

_ON_NEED = ("parametrizations", "parametrize", "prune", "stateless")

if _typing.TYPE_CHECKING:
    from autobit.nn.utils import parametrizations, parametrize, prune, stateless


def __getattr__(name: str) -> _typing.Any:
    if name in _ON_NEED:
        return _load_module(f"autobit.nn.utils.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted({*globals(), *_ON_NEED})
