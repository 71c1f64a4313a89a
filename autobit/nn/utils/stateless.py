"""The older home of `func.functional_call`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from autobit.core.loading import load_module
from autobit.nn.modules.module import Module
from autobit.tensor import Tensor

__all__ = ["functional_call"]


def functional_call(
    module: Module,
    parameters_and_buffers: Mapping[str, Tensor],
    args: Any = None,
    kwargs: dict[str, Any] | None = None,
    *,
    tie_weights: bool = True,
    strict: bool = False,
) -> Any:
    """`func.functional_call`, with one dict."""
    # `func` builds on this package.
    return load_module("autobit.func").functional_call(
        module, parameters_and_buffers, args, kwargs, tie_weights=tie_weights, strict=strict
    )


_functional_call = functional_call
