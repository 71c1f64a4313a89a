"""The OpInfos, one family a file. Each file lists its own in `OPINFOS`."""

from __future__ import annotations

import pkgutil

from autobit.core.loading import load_module
from autobit.testing.opinfo import OpInfo


def families() -> list[str]:
    """The names of the files in this package."""
    return [module.name for module in pkgutil.iter_modules(__path__)]


def opinfos(*chosen: str) -> list[OpInfo]:
    """The OpInfos of these families, or of all."""
    modules = [load_module(f"{__name__}.{name}") for name in chosen or families()]
    return [info for module in modules for info in getattr(module, "OPINFOS", ())]
