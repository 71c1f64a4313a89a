"""The older home of `torch.func`, a package that PyTorch installs beside itself."""

from typing import Any

from autobit.core.loading import load_module

_TRANSFORMS = "grad", "grad_and_value", "hessian", "jacfwd", "jacrev", "jvp", "vjp", "vmap"


def __getattr__(name: str) -> Any:
    if name.startswith("__"):
        raise AttributeError(f"module 'functorch' has no attribute {name!r}")
    home = "func" if name in _TRANSFORMS else "_functorch.make_functional"
    return getattr(load_module(f"autobit.{home}"), name)
