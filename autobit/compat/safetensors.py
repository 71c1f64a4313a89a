"""The PyTorch side of the safetensors library, redone for autobit's tensors."""

from __future__ import annotations

import functools
from types import ModuleType
from typing import Any, NamedTuple, Self

from autobit.core.device import DeviceLike, with_values
from autobit.serialization import safetensors
from autobit.serialization.files import Path
from autobit.tensor import Tensor


class _Slice(NamedTuple):
    tensor: Tensor
    header: Any

    def __getattr__(self, name: str) -> Any:
        return getattr(self.header, name)

    def __getitem__(self, key: Any) -> Tensor:  # type: ignore[override]
        return self.tensor[key].clone()


class _OpenFile:
    """The library's handle answers for the header, and autobit reads the tensors."""

    def __init__(self, handle: Any, filename: Path, device: DeviceLike) -> None:
        self._handle, self._filename, self._device = handle, filename, device

    def __getattr__(self, name: str) -> Any:
        return getattr(self._handle, name)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._handle.__exit__(*exception)
        vars(self).pop("_tensors", None)

    @functools.cached_property
    def _tensors(self) -> dict[str, Tensor]:
        return safetensors.load_file(self._filename, self._device)

    def get_slice(self, name: str) -> _Slice:
        header = self._handle.get_slice(name)
        return _Slice(self._tensors[name], header)

    def get_tensor(self, name: str) -> Tensor:
        return self.get_slice(name)[...]

    def get_tensors(self) -> dict[str, Tensor]:
        return safetensors.load_file(self._filename, self._device)


def adapt(library: ModuleType) -> None:
    """Replace what `safetensors` or `safetensors.torch` does through PyTorch's storages."""
    if library.__name__ == "safetensors.torch":
        for name in "load", "load_file", "save", "save_file":
            setattr(library, name, getattr(safetensors, name))
        return
    original = library.safe_open

    def safe_open(filename: Path, framework: str, device: DeviceLike = "cpu", **more: Any) -> Any:
        if framework not in ("pt", "torch", "pytorch"):
            return original(filename, framework, device, **more)
        where = with_values("safe_open", device)
        return _OpenFile(original(filename, "numpy", **more), filename, where)

    vars(library)["safe_open"] = safe_open
