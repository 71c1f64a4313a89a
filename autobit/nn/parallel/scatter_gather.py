"""The steps of `DataParallel`, for programs that take them one by one."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from autobit.core.device import CPU, DeviceLike, as_device, device
from autobit.nn.modules.module import Module
from autobit.ops.copies.joining import cat
from autobit.tensor import Tensor

__all__ = ["gather", "parallel_apply", "replicate", "scatter"]


def _rebuilt(like: Any, parts: Any) -> Any:
    if isinstance(like, Mapping):
        return type(like)(zip(like, parts))  # type: ignore[call-arg]
    return getattr(like, "_make", type(like))(parts)


def scatter(inputs: Any, target_gpus: Sequence[DeviceLike], dim: int = 0) -> list[Any]:
    """A share of `inputs` for each device: a chunk of each tensor, and all the other values."""
    if isinstance(inputs, Tensor):
        return [x.to(place) for x, place in zip(inputs.chunk(len(target_gpus), dim), target_gpus)]
    if not (isinstance(inputs, (tuple, list, dict)) and inputs):
        return [inputs] * len(target_gpus)
    values = inputs.values() if isinstance(inputs, dict) else inputs
    return [_rebuilt(inputs, x) for x in zip(*(scatter(x, target_gpus, dim) for x in values))]


def gather(outputs: Sequence[Any], target_device: DeviceLike, dim: int = 0) -> Any:
    """Results of one structure as one, with their tensors joined."""
    first = outputs[0]
    if first is None:
        return None
    if isinstance(first, Tensor):
        place = CPU if target_device == -1 else target_device
        return cat([(x if x.ndim else x[None]).to(place) for x in outputs], dim)
    if any(len(x) != len(first) for x in outputs):
        raise ValueError(f"gather: got lengths {[len(x) for x in outputs]}; pass one structure")
    keys = first if isinstance(first, Mapping) else range(len(first))
    return _rebuilt(first, [gather([x[key] for x in outputs], target_device, dim) for key in keys])


def replicate(network: Module, devices: Sequence[device | str | int]) -> list[Module]:
    """The module once for each device, all of which must be the CPU."""
    if any(as_device("replicate", place) is not CPU for place in devices):
        raise RuntimeError(f"replicate: got the devices {list(devices)}; pass only the CPU")
    return [network] * len(devices)


def parallel_apply(
    modules: Sequence[Module],
    inputs: Sequence[Any],
    kwargs_tup: Sequence[dict[str, Any]] | None = None,
    devices: Sequence[DeviceLike] | None = None,
) -> list[Any]:
    """Call each module on its inputs, in turn. Each runs where its tensors are."""
    keywords = [{}] * len(modules) if kwargs_tup is None else kwargs_tup
    if not len(modules) == len(inputs) == len(keywords):
        raise AssertionError(
            f"parallel_apply: got {len(modules)} modules, {len(inputs)} inputs and "
            f"{len(keywords)} dicts of keywords; pass as many of each"
        )
    return [
        module(*(args if isinstance(args, (tuple, list)) else (args,)), **kwargs)
        for module, args, kwargs in zip(modules, inputs, keywords)
    ]
