"""What a loader tells the steps of a data pipe. Any other dataset has no steps."""

from __future__ import annotations

from typing import Any

from autobit.core.events import warn
from autobit.ops.random.from_shapes import new_seed
from autobit.ops.random.generator import Generator
from autobit.utils.data.datapipes.datapipe import IterDataPipe, MapDataPipe

__all__ = ["apply_random_seed", "apply_sharding", "apply_shuffle_settings"]

_PIPES = IterDataPipe, MapDataPipe


def _steps_with(method: str, last: Any) -> list[Any]:
    """Those that have this method, each once, from the last step to the sources."""
    steps: dict[int, Any] = {}

    def visit(value: Any) -> None:
        if isinstance(value, _PIPES) and id(value) not in steps:
            steps[id(value)] = value
            for member in vars(value).values():
                for part in member if isinstance(member, (list, tuple)) else [member]:
                    visit(part)

    visit(last)
    return [step for step in steps.values() if hasattr(step, method)]


def apply_sharding(datapipe: Any, num_of_instances: int, instance_id: int) -> Any:
    """Have the steps that can keep a share keep this one."""
    steps = _steps_with("apply_sharding", datapipe)
    if any(len(_steps_with("apply_sharding", step)) > 1 for step in steps):
        raise RuntimeError("apply_sharding: a share of a share would lose items; keep one filter")
    for step in steps:
        step.apply_sharding(num_of_instances, instance_id)
    return datapipe


def apply_shuffle_settings(datapipe: Any, shuffle: bool | None = None) -> Any:
    """Switch the steps that shuffle on or off, or with None leave them as they are."""
    steps = [] if shuffle is None else _steps_with("set_shuffle", datapipe)
    if shuffle and not steps:
        warn("DataLoader: the pipe has no step that shuffles, so one is added at its end")
        return datapipe.shuffle()
    for step in steps:
        step.set_shuffle(shuffle)
    return datapipe


def apply_random_seed(datapipe: Any, rng: Generator) -> Any:
    """Give each random step a seed from `rng`."""
    for step in _steps_with("set_seed", datapipe):
        step.set_seed(new_seed("apply_random_seed", rng))
    return datapipe
