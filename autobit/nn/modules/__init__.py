"""`Module` and the layers, one family a file. `autobit.nn` exports them, and so does this."""

import sys as _sys
import typing as _typing


def __getattr__(name: str) -> _typing.Any:
    exported = vars(_sys.modules["autobit.nn"])
    layers = [key for key, value in exported.items() if isinstance(value, type)]
    if name == "__all__":
        return layers
    if name in layers:
        return exported[name]
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
