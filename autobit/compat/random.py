"""The default generator's functions, under PyTorch's module name."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from autobit.ops.random.generator import (
    cuda_generator,
    default_generator,
    get_rng_state,
    initial_seed,
    manual_seed,
    seed,
    set_rng_state,
)

__all__ = [
    "default_generator",
    "fork_rng",
    "get_rng_state",
    "initial_seed",
    "manual_seed",
    "seed",
    "set_rng_state",
]


@contextmanager
def fork_rng(
    devices: object = None, enabled: bool = True, *, device_type: str = "cuda"
) -> Iterator[None]:
    """A block after which the default generators are back where they were."""
    generators = [default_generator, *[cuda_generator] * (devices is None or bool(devices))]
    states = [x.get_state() for x in generators]
    try:
        yield
    finally:
        for generator, state in zip(generators, states) if enabled else ():
            generator.set_state(state)
