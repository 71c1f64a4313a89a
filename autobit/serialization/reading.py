"""What the zip format and the older one share when they are read."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import IO, Any

from autobit.core.base import wrap
from autobit.core.device import CPU, CUDA, META, DeviceLike, as_device, device
from autobit.core.dtypes import bfloat16
from autobit.core.gpu import why_unavailable
from autobit.core.layout import Array
from autobit.core.loaded_weights import mark_loaded
from autobit.nn import Module
from autobit.ops.creation.filled import empty, empty_like
from autobit.serialization.allowed import AllowList
from autobit.serialization.errors import CheckpointError, expect
from autobit.serialization.storages import StorageType
from autobit.serialization.unpickling import Unpickler
from autobit.tensor import Tensor

MapLocation = DeviceLike | Mapping[str, DeviceLike] | Callable[[Tensor, str], Tensor | None]
_PYTORCH_ONLY = "_is_full_backward_hook"
Fetch = Callable[[str, StorageType, int], Array]


def default_restore_location(storage: Tensor, location: str) -> Tensor:
    """The storage on a device, for a `map_location` that is a function."""
    return storage.to(device=location)


@dataclass(frozen=True)
class Reading:
    """The caller's choices for one `load`."""

    allowed: AllowList
    map_location: MapLocation
    pickle_options: dict[str, Any]
    built: list[Any] = field(default_factory=list)  # every object in the pickles so far
    # Storages on the GPU, and their values, which the older format reads after its pickle.
    unfilled: list[tuple[Tensor, Tensor]] = field(default_factory=list)

    def unpickle(self, file: IO[bytes], fetch: Fetch, *, can_skip: bool = True) -> Any:
        """The next pickle in a file. `fetch(key, kind, count)` is asked once for each storage.

        With `can_skip`, it is not asked for one that goes to the meta device.
        """
        opened: dict[str, tuple[StorageType, Tensor]] = {}

        def placed(key: str, kind: StorageType, count: int, location: str) -> Tensor:
            if (where := self.device_for(location)) is not META:
                values = mark_loaded(wrap(fetch(key, kind, count)))
                return (
                    values
                    if where is CPU
                    else self._standing_for(values, empty_like(values, device=where))
                )
            if not can_skip:
                fetch(key, kind, count)
            return empty(count, dtype=kind.dtype, device=META)

        def storage(pid: tuple[Any, ...]) -> Tensor:
            tag, kind, key, location, count, *view = expect(pid, tuple, "a storage's id")
            valid = tag == "storage" and isinstance(kind, StorageType) and not any(view)
            if not valid or type(key) is not str or type(count) is not int or count < 0:
                raise CheckpointError(f"it refers to {pid!r}, which is no storage")
            if not count:
                # PyTorch lets empty storages of different dtypes share a key.
                return placed(key, kind, 0, location)
            if key not in opened:
                opened[key] = kind, self._shown(placed(key, kind, count, location), location)
            if opened[key][0] is not kind:
                raise CheckpointError(f"it gives two dtypes to the storage {key!r}")
            return opened[key][1]

        unpickler: Any = Unpickler(file, self.allowed, storage, **self.pickle_options)
        result = unpickler.load()
        self.built.extend(unpickler.memo.values())
        return result

    def _standing_for(self, values: Tensor, storage: Tensor) -> Tensor:
        self.unfilled.append((storage, values))
        return storage

    def finish(self) -> None:
        """Call this once the storages are filled."""
        for storage, values in self.unfilled:
            storage.data.copy_(values)
        self._widen_pytorch_model()

    def _widen_pytorch_model(self) -> None:
        """Make bfloat16 float32 in a file with a whole module of PyTorch's, as release 0.1.0 did.

        Programs feed such a model float32.
        """
        modules = [vars(x) for x in self.built if isinstance(x, Module)]
        # Only PyTorch sets it. It goes, so that a model which is saved again counts as ours.
        if [state.pop(_PYTORCH_ONLY) for state in modules if _PYTORCH_ONLY in state]:
            for x in self.built:
                if isinstance(x, Tensor) and x._dtype is bfloat16:
                    x.data = x.detach().float()

    def device_for(self, location: str) -> device:
        """Where a storage goes that was saved on `location`."""
        chosen = self.map_location
        if isinstance(chosen, Mapping):
            chosen = chosen.get(location)
        if chosen is None and str(location).startswith("cuda") and not why_unavailable():
            return CUDA
        return CPU if chosen is None or callable(chosen) else as_device("load", chosen)

    def _shown(self, storage: Tensor, location: str) -> Tensor:
        """The storage, once a `map_location` that is a function has seen it."""
        if callable(self.map_location):
            placed = self.map_location(storage, location)
            if (
                isinstance(placed, Tensor)
                and placed.is_cuda
                and placed._layout.replace(device=CPU) is storage._layout
            ):
                return self._standing_for(storage, placed)
            if placed is not None and placed is not storage:
                raise TypeError(
                    "map_location must return the storage that it is given, its `cuda()`, or None"
                )
        return storage
