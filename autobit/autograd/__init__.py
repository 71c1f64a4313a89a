"""Gradients: computing them, defining them by hand, and checking them."""

import typing as _typing

from autobit.autograd import (
    anomaly as _anomaly,
    forward_ad,
    functional,
    grad_mode as grad_mode,
    graph,
)
from autobit.autograd.anomaly import detect_anomaly, set_detect_anomaly
from autobit.autograd.batched import grad
from autobit.autograd.function import Function
from autobit.autograd.grad_mode import is_multithreading_enabled, set_multithreading_enabled
from autobit.autograd.gradcheck import GradcheckError, GradcheckReport, gradcheck, gradgradcheck
from autobit.autograd.variable import Variable
from autobit.core.gates import overridable as _overridable
from autobit.core.grad_mode import enable_grad, inference_mode, no_grad, set_grad_enabled
from autobit.core.loading import load_module as _load_module
from autobit.tape.backward import backward

__all__ = [
    "Function",
    "GradcheckError",
    "GradcheckReport",
    "Variable",
    "backward",
    "detect_anomaly",
    "enable_grad",
    "forward_ad",
    "functional",
    "grad",
    "gradcheck",
    "gradgradcheck",
    "graph",
    "inference_mode",
    "is_multithreading_enabled",
    "no_grad",
    "set_detect_anomaly",
    "set_grad_enabled",
    "set_multithreading_enabled",
]

anomaly_mode = _anomaly
_OF_THE_PROFILER = (
    "ProfilerActivity",
    "_disable_profiler",
    "_profiler_enabled",
    "kineto_available",
)

_overridable(globals(), ["backward", "grad"])


def __getattr__(name: str) -> _typing.Any:
    # Loaded when first asked for, which keeps `import autobit` quick.
    if name == "profiler":
        return _load_module("autobit.autograd.profiler")
    if name in _OF_THE_PROFILER:
        return getattr(_load_module("autobit.autograd.profiler"), name)
    raise AttributeError(f"module 'autobit.autograd' has no attribute {name!r}")
